import Gateway
import Net
import Platforms
import Policy
import Primitives
import Synchronization

/// Signs with a key in an HSM or a KMS. Its helper and its thread end when no configuration uses it any more.
final class DeviceSigner: TokenSigner {
    private let supervisor: Supervisor

    /// It blocks until the device has signed once.
    init(_ uri: PKCS11URI) throws {
        let (process, publicKey) = try SigningHelper.start(uri, pin: uri.pin?.read())
        let supervisor = Supervisor(uri, publicKey: publicKey, channel: process.channel)
        do { try startThread { supervisor.run(process) } } catch {
            process.end()
            throw error
        }
        self.supervisor = supervisor
    }

    deinit { supervisor.state.withLock { $0.isStopped = true } }

    var publicKey: P256PublicKey { supervisor.publicKey }
    var outage: Failure? { supervisor.state.withLock(\.outage) }

    /// Whether a reload can keep it, and so need not reach the device.
    func serves(_ uri: PKCS11URI) -> Bool { uri == supervisor.uri && !supervisor.state.withLock(\.needsReload) }

    func sign(_ message: String) async throws(Failure) -> Bytes {
        try await withCheckedContinuation { supervisor.submit(Job(digest: message.sha256, waiter: $0)) }.get()
    }
}

private struct Job: Sendable {
    let digest: Bytes
    let waiter: CheckedContinuation<Result<Bytes, Failure>, Never>

    func fail(_ failure: Failure) { waiter.resume(returning: .failure(failure)) }
}

/// Passes jobs to the helper and answers back, and replaces a helper that has failed.
private final class Supervisor: Sendable {
    struct State {
        var channel: HelperChannel
        var queue: SigningQueue<Job> = SigningQueue()
        var outage: Failure?
        /// Trying again cannot help, until an operator has changed something.
        var needsReload: Bool = false
        var isStopped: Bool = false

        mutating func startJobs() {
            while let (id, job) = queue.start(at: monotonicMicroseconds()) {
                channel.send(SigningHelper.request(id, digest: job.digest))
            }
        }
    }

    /// One error may be a KMS that throttles. So many in a row mean that the session with the device is lost.
    private static let toleratedErrors: Int = 3
    private static let busy: Failure = Failure(
        .overloaded, "signer", "tokens are asked for faster than the session key's device signs them")

    let uri: PKCS11URI
    let publicKey: P256PublicKey
    let state: Mutex<State>

    init(_ uri: PKCS11URI, publicKey: P256PublicKey, channel: HelperChannel) {
        self.uri = uri
        self.publicKey = publicKey
        state = Mutex(State(channel: channel))
    }

    func submit(_ job: Job) {
        state.withLock { state in
            if let outage = state.outage { return job.fail(outage) }
            guard state.queue.add(job, at: monotonicMicroseconds()) else { return job.fail(Self.busy) }
            state.startJobs()
        }
    }

    func run(_ first: HelperProcess) {
        var next: HelperProcess? = first
        while let process = next {
            do { try relayAnswers(from: process.channel) } catch { noteOutage(error) }
            process.end()
            next = restart()
        }
    }

    private var isStopped: Bool { state.withLock(\.isStopped) }

    private func relayAnswers(from channel: HelperChannel) throws {
        var errors = 0
        while !isStopped {
            if let reply = try channel.receive(within: .milliseconds(100)) {
                let result = Result { try SigningHelper.result(in: reply) }
                let job = state.withLock { $0.queue.finish(reply["id"].int ?? 0) }
                job?.waiter.resume(returning: result.mapError(Self.outage))
                if case .failure(let error) = result {
                    errors += 1
                    guard errors < Self.toleratedErrors else { throw error }
                } else {
                    errors = 0
                }
            }
            try state.withLock { state in
                let now = monotonicMicroseconds()
                guard !state.queue.isStalled(at: now) else {
                    throw OperatorError("the device did not answer within \(SigningQueue<Job>.timeout)")
                }
                for job in state.queue.removeOverdue(at: now) { job.fail(Self.busy) }
                state.startJobs()
            }
        }
    }

    /// Tries until the same key signs again. Nil once it is no longer wanted.
    private func restart() -> HelperProcess? {
        var failures = 0
        var refusedPIN: String?
        while !isStopped {
            sleepThread(TimeSpan.milliseconds(100).backedOff(failures: failures, limit: .seconds(5)))
            failures += 1
            var pin: String?
            do {
                pin = try uri.pin?.read()
                // A device locks its user out after a few wrong PINs.
                guard !isStopped, pin == nil || pin != refusedPIN else { continue }
                let (process, found) = try SigningHelper.start(uri, pin: pin)
                guard found == publicKey else {
                    process.end()
                    noteOutage(OperatorError("the URI now names another key; reload to use it"), needsReload: true)
                    continue
                }
                state.withLock { ($0.channel, $0.outage, $0.needsReload) = (process.channel, nil, false) }
                return process
            } catch {
                let isAboutPIN = pin != nil && "\(error)".contains("PIN")
                if isAboutPIN { refusedPIN = pin }
                noteOutage(error, needsReload: isAboutPIN)
            }
        }
        return nil
    }

    private func noteOutage(_ cause: any Error, needsReload: Bool = false) {
        let outage = Self.outage(cause)
        state.withLock { state in
            state.outage = outage
            state.needsReload = state.needsReload || needsReload
            for job in state.queue.removeAll() { job.fail(outage) }
        }
    }

    private static func outage(_ cause: any Error) -> Failure {
        .vendorOutage("signer", "the session key cannot sign: \(cause)")
    }
}

extension PKCS11URI.PIN {
    /// A file is read anew for each login, so that the PIN can change without a reload.
    fileprivate func read() throws -> String {
        switch self {
        case .value(let pin): return pin
        case .file(let path):
            let pin = String(try File.readText(path, limit: 4096).prefix { !$0.isNewline })
            guard !pin.isEmpty else { throw OperatorError("\(path) is empty") }
            return pin
        }
    }
}
