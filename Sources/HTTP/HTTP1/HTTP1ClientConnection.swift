import Net
import Primitives

/// An HTTP/1.1 connection to a server, as the call for one request at a time.
final class HTTP1ClientConnection: HTTP1Channel, ClientStream {
    static let maximumHeadSize: Int = 64 << 10

    let openedAt: Deadline
    var idleSince: Deadline
    /// Takes the connection back; the flag says whether it can serve another request.
    var onRelease: ((HTTP1ClientConnection, Bool) -> Void)?

    private var parser: HeadParser = HeadParser(limit: HTTP1ClientConnection.maximumHeadSize)
    private var method: String = ""
    private var isWebSocket: Bool = false
    private var keepsAlive: Bool = false
    private var heldBytes: Int = 0
    private var charge: Charge = Charge()

    override init(_ connection: Connection, sendTimeout: TimeSpan) {
        openedAt = connection.loop.now
        idleSince = connection.loop.now
        super.init(connection, sendTimeout: sendTimeout)
        connection.onHeldChange = { [self] in hold($0) }
    }

    private func hold(_ change: Int) {
        heldBytes += change
        guard !charge.set(to: heldBytes), let payer = charge.payer else { return }
        // A busy loop reads many sockets before the task that would free this gets to run.
        payer.abort()
        abort()
        connection.input = .nothing
    }

    /// Bytes that nobody asked for would be taken for the next request's answer.
    var isQuiet: Bool { connection.endCause == nil && connection.input.isEmpty }

    func begin(_ head: RequestHead, for client: (any Exchange)?) {
        charge.begin(for: client)
        method = head.method
        isWebSocket = head.isWebSocket
        keepsAlive = false
        writer = MessageWriter(head, into: output)
    }

    func response(until deadline: Deadline) async throws -> ResponseHead? {
        while true {
            if !connection.input.isEmpty, let head = try parser.response(from: &connection.input, answering: method) {
                try adopt(head)
                return head
            }
            guard try await connection.awaitInput(until: deadline) else { return nil }
        }
    }

    private func adopt(_ head: borrowing ResponseHead) throws {
        connection.heldByProtocol = head.headers.footprint
        guard head.status != 101 else {
            guard isWebSocket, head.headers.lists(.upgrade, "websocket") else {
                throw HTTPFault.malformed("the server switched to a protocol that was not asked for")
            }
            decoder = .untilClose
            writer = MessageWriter()
            return
        }
        decoder = .body(of: head)
        keepsAlive = !head.isInterim && !head.isHTTP10 && !head.headers.lists(.connection, "close")
    }

    var bufferedInput: Int { connection.input.count }

    func awaitShortBody(length: Int, until deadline: Deadline) async throws {
        while bufferedInput < length, try await connection.awaitInput(until: deadline) {}
    }

    func release() {
        charge.end()
        connection.heldByProtocol = 0
        if heldBytes > 0 { connection.reportHeld() }
        // An idle connection must notice a close, or bytes that nobody asked for.
        connection.keepReading()
        let isSpent = writer?.isComplete != true || writer?.hasEnded != true || connection.queuedBytes > 0
        onRelease?(self, keepsAlive && decoder.isDone && !isSpent && isQuiet)
    }
}
