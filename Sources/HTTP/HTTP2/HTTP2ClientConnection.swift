import Net
import Primitives

/// An HTTP/2 connection to a server, shared by many calls.
final class HTTP2ClientConnection: HTTP2Connection {
    /// How much may wait in nghttp2 for a server that does not read. The head of a cancelled call waits on, and no
    /// client answers for it any more.
    private static let maximumBacklog: Int = 256 << 10

    let openedAt: Deadline
    fileprivate let isSecure: Bool
    private var calls: Int = 0
    private var idleSince: Deadline
    private let idleTimeout: TimeSpan
    private var isRetired: Bool = false

    init(_ connection: Connection, idleTimeout: TimeSpan) {
        openedAt = connection.loop.now
        idleSince = connection.loop.now
        isSecure = connection.isSecure
        self.idleTimeout = idleTimeout
        super.init(connection, maximumStreams: nil, maximumHeadSize: HTTP1ClientConnection.maximumHeadSize)
        connection.loop.spawn { [self] in await run() }
    }

    override var idleDeadline: Deadline {
        calls > 0 ? connection.loop.now + idleTimeout : isRetired ? .longAgo : idleSince + idleTimeout
    }

    var isUsable: Bool { !isOver && !isRetired && connection.endCause == nil && frames.acceptsRequests }
    var hasRoom: Bool {
        calls < min(frames.peerStreamLimit, 256)
            && (frames.heldBytes < Self.maximumBacklog || connection.queuedBytes == 0)
    }

    /// Closes once the calls in flight are done.
    func retire() {
        isRetired = true
        connection.interrupt()
    }

    func call(sendTimeout: TimeSpan, onRelease: @escaping () -> Void) -> any ClientStream {
        calls += 1
        return HTTP2ClientStream(of: self, sendTimeout: sendTimeout) { [self] in
            calls = calls - 1
            idleSince = connection.loop.now
            if isRetired { connection.interrupt() }
            onRelease()
        }
    }
}

/// The server says that it did not begin to process the request, so any request may be sent again.
struct StreamRefused: Error {}

private final class HTTP2ClientStream: HTTP2Stream, ClientStream {
    private static let maximumWaitingHeads: Int = 16

    private let isSecure: Bool
    private let onRelease: () -> Void
    private var heads: [ResponseHead] = []
    private var hasFinalHead: Bool = false
    private var method: String = ""
    private var charge: Charge = Charge()
    /// The response's head is kept until its body has been passed on.
    private var headSize: Int = 0

    init(of owner: HTTP2ClientConnection, sendTimeout: TimeSpan, onRelease: @escaping () -> Void) {
        isSecure = owner.isSecure
        self.onRelease = onRelease
        super.init(id: 0, of: owner, sendTimeout: sendTimeout)
    }

    override func holds(_ bytes: Int, after before: Int) {
        guard !charge.set(to: bytes + headSize), let payer = charge.payer else { return }
        // A busy loop reads many frames before the task that would free this gets to run.
        payer.abort()
        charge.end()
        finish(code: .cancel)
    }

    func begin(_ head: RequestHead, for client: (any Exchange)?) {
        charge.begin(for: client)
        method = head.method
        let fields = NGHTTP2.Fields(head.headers, length: head.contentLength) { fields in
            fields.add(":method") { $0.add(text: head.method) }
            fields.add(":scheme") { $0.add(isSecure ? "https" : "http") }
            fields.add(":authority") { $0 += head.host }
            fields.add(":path") { $0 += head.target }
        }
        id = owner.isOver ? -1 : owner.frames.request(fields, hasBody: head.hasBody)
        guard id > 0 else { return closed(code: NGHTTP2.Code.refusedStream.rawValue) }
        owner.streams[id] = self
    }

    override func receivedBlock(endsStream: Bool) {
        guard !hasFinalHead else { return super.receivedBlock(endsStream: endsStream) }
        defer { block = HeaderBlock() }
        guard let status = block.status, status != 101, !block.isTooLarge, heads.count < Self.maximumWaitingHeads
        else { return abort() }
        var head = ResponseHead(status: status, headers: block.headers)
        let allowsBody = ResponseHead.allowsBody(status: head.status, answering: method)
        head.contentLength = (try? head.headers.contentLength()) ?? (endsStream && allowsBody ? 0 : nil)
        head.hasBody = allowsBody && !endsStream
        hasFinalHead = !head.isInterim
        headSize = block.size
        heads.append(head)
        if headSize >= Connection.heldStep { holds(bufferedInput + bufferedOutput, after: 0) }
        if endsStream { receivedEnd(trailers: nil) } else { wakeReader() }
    }

    func response(until deadline: Deadline) async throws -> ResponseHead? {
        while heads.isEmpty {
            if closeCode == NGHTTP2.Code.refusedStream.rawValue { throw StreamRefused() }
            guard try await awaitBody(until: deadline) else { return nil }
        }
        return heads.removeFirst()
    }

    func awaitShortBody(length: Int, until deadline: Deadline) async throws {
        while !hasReceivedEnd, bufferedInput < length, try await awaitBody(until: deadline) {}
    }

    func release() {
        charge.end()
        finish(code: .cancel)
        onRelease()
    }
}
