import AttestGateKit
import Testing

struct RandomFaultTests {
    /// In a process of its own, where a crash fails the test and simulated time can take over every task.
    @Test func tenThousandLaunchesKeepEveryPromise() async {
        let result = await #expect(processExitsWith: .success, observing: [\.standardErrorContent]) {
            let outcome = Outcome()
            let hasEnded = SimulatedTime.shared.run {
                do { outcome.text = try await launchPhones(1000, times: 10) } catch { outcome.text = "\(error)" }
            }
            #expect(hasEnded, "a launch hangs")
            #expect(outcome.text.hasPrefix("10000 launches"), "\(outcome.text)")
            FileHandle.standardError.write(Data(outcome.text.utf8))
        }
        print(String(decoding: result?.standardErrorContent ?? [], as: UTF8.self))
    }
}

private final class Outcome: @unchecked Sendable { var text = "" }

private func launchPhones(_ count: Int, times: Int) async throws -> String {
    var injected: [FaultyPhone.Fault] = []
    var slowest: TimeInterval = 0
    var launches = 0
    var fallbacks = 0
    for seed in 0..<count {
        let phone = FaultyPhone(seed: UInt64(seed))
        // Half of the gateways offer installs without evidence, and half of their phones get App Attest only later.
        phone.gateway.offersUnattested = seed % 4 < 2
        for number in 0..<times {
            phone.hasAppAttest = seed % 4 != 0 || number >= times / 2
            phone.gateway.admitsUnattested = !phone.hasAppAttest
            do { slowest = max(slowest, try await Launch(phone, number: number).run()) } catch {
                throw Violation(
                    description: "phone \(seed), launch \(number), \(phone.faults) at \(phone.likelihood): \(error)")
            }
            launches += 1
        }
        injected += phone.injected
        guard seed % 4 != 0, phone.gateway.unattestedEnrolments > 0 else { continue }
        fallbacks += 1
        try require(
            phone.injected.contains { [.enclaveFails, .appAttestFails].contains($0) },
            "phone \(seed) did without evidence, though its keys never failed")
    }
    try require(fallbacks > 0, "no phone with failing keys did without evidence")
    try require(Set(injected).count == FaultyPhone.Fault.allCases.count, "a kind of fault was never injected")
    return "\(launches) launches, \(injected.count) faults, slowest recovery \(Int(slowest)) s"
}

private final class Launch {
    private static let configuration = AttestGateConfiguration(gatewayURL: URL(string: "https://api.test")!)

    private let phone: FaultyPhone
    private let number: Int
    private let process: FaultyProcess
    private let gate: AttestGate
    private let time = SimulatedTime.shared
    private var requests = 0

    init(_ phone: FaultyPhone, number: Int) {
        self.phone = phone
        self.number = number
        process = FaultyProcess(phone)
        var platform = AttestGatePlatform(
            appAttest: process, keys: process, storage: process, http: process, time: process)
        platform.softwareKeys = SoundKeys(phone: phone)
        gate = AttestGate(Self.configuration, platform: platform)
    }

    /// Gives how long after its last fault the phone was verified again, leaving out waits that the gateway asked for.
    func run() async throws -> TimeInterval {
        try await time.sleep(phone.any([5, 300, 3600, 80000]))
        phone.faults = Set((0..<phone.any([0, 1, 2, 3])).map { _ in phone.any(FaultyPhone.Fault.allCases) })
        phone.likelihood = phone.any([0.3, 1])
        phone.faultsEnd = time.now + (phone.faults.isEmpty ? 0 : phone.number(1...180))
        phone.strike()
        await gate.start()
        var isKilledEarly = false
        for _ in 0..<phone.any([1, 2]) where !isKilledEarly {
            try await send(phone.any(["observed", "enforced", "attested"]))
            try await time.sleep(phone.number(0...20))
            phone.strike()
            isKilledEarly = phone.number(0...1) < 0.05
        }
        let recovery = isKilledEarly ? 0 : try await recover()
        process.isKilled = true
        await gate.setEnabled(false)
        return recovery
    }

    private func recover() async throws -> TimeInterval {
        // The app goes on asking until the faults end, which keeps the back-off at its longest.
        while time.now < phone.faultsEnd {
            try await send("enforced")
            try await time.sleep(min(phone.number(5...90), phone.faultsEnd - time.now + 0.001))
        }
        let start = time.now
        while try await !send("enforced") {
            try require(
                time.now <= max(phone.faultsEnd + 60, phone.retryAfterEnd + 1),
                "still not verified \(time.now - phone.faultsEnd) s after the last fault")
            // Sooner would only be slower: nothing can pass before the gateway's `Retry-After` ends.
            try await time.sleep(max(3, phone.retryAfterEnd - time.now + 0.001))
        }
        // A request that starts in time may take a round of enrolment to end.
        try require(
            time.now <= max(phone.faultsEnd + 60, max(phone.retryAfterEnd, start) + 10),
            "verified only \(time.now - phone.faultsEnd) s after the last fault")
        return phone.retryAfterEnd > phone.faultsEnd ? 0 : time.now - start
    }

    /// Sends one request and checks what became of it. True if the API answered.
    @discardableResult private func send(_ route: String) async throws -> Bool {
        requests += 1
        let path = "/\(route)/\(number)/\(requests)"
        let method = phone.any(["GET", "POST", "PUT"])
        let text = method == "GET" ? "" : "body of \(path)"
        var request = URLRequest(url: URL(string: "https://api.test" + path)!)
        request.httpMethod = method
        if method != "GET", phone.number(0...1) < 0.1 {
            request.httpBodyStream = InputStream(data: Data(text.utf8))
        } else {
            request.httpBody = Data(text.utf8)
        }
        let start = time.now
        let isAnswered =
            (try? await gate.data(for: request, attested: route != "enforced" && phone.number(0...1) < 0.25))?.1
            .statusCode == 200

        if let violation = phone.violation { throw violation }
        let arrivals = phone.gateway.arrivals.removeValue(forKey: path) ?? []
        try require(time.now - start <= 45, "\(path) took \(time.now - start) s")
        try require(arrivals.allSatisfy { $0 == "\(method) \(text)" }, "\(path) was changed")
        try require(method != "POST" || arrivals.count <= 1, "\(path) was repeated")
        try require(!isAnswered || !arrivals.isEmpty, "\(path) has an answer but never arrived")
        guard route == "observed" else { return isAnswered }
        try require(isAnswered || phone.disturbed.contains(path), "\(path) was lost")
        try require(phone.firstSent[path] ?? .infinity <= start + 3.001, "\(path) was held too long")
        return isAnswered
    }
}
