import Net
import Primitives

package enum BodyPart {
    case data(ByteSlice)
    case end(trailers: Headers?)
}

/// A body that arrives in parts.
package protocol BodySource: AnyObject {
    /// The next part if it is here already. After the end, the end again.
    func poll() throws -> BodyPart?
    /// Waits until `poll` is worth calling again. False when the deadline came first.
    /// What has come may not be counted until `poll`, so no other wait may lie between them.
    func awaitBody(until deadline: Deadline) async throws -> Bool
}

/// One request and its response, over either version of HTTP. Writes gather until `flush`.
package protocol Channel: BodySource {
    func write(_ bytes: ByteSlice)
    func end(trailers: Headers?)
    /// Sends what has gathered, and waits until the peer has room for more.
    func flush() async throws
    /// The same where it takes no waiting; false if `flush` is needed.
    func flushSoon() -> Bool
    /// Gives up in a way that the peer cannot take for a complete message.
    func abort()
}

/// A channel as a server sees it.
package protocol Exchange: Channel {
    var request: RequestHead { get }
    /// Reading `request` from another module copies all of it.
    var hasRequestBody: Bool { get }
    var peer: IPAddress { get }
    var isSecure: Bool { get }
    /// What the client presented in the TLS handshake, if it was asked. It is not verified yet.
    var clientCertificate: ClientCertificate? { get }
    /// No answer can reach the client any more, so work for it is wasted.
    var isAbandoned: Bool { get }
    /// Called if the client goes away before the response is complete, or at once by `abort`.
    var onHangUp: (() -> Void)? { get set }
    /// Starts the response, or sends a 1xx one ahead of it.
    func begin(_ head: ResponseHead)
    /// Ends a wait in `awaitBody` early.
    func interruptRead()
    /// Counts a change in the memory that is held for this request against the client's share of the server's buffers.
    /// All must be given back before the handler returns. False once the client has lost its connection.
    @discardableResult func charge(_ change: Int) -> Bool
    /// Leaves the rest of an ended response to the server, so that the handler need not wait for the client.
    /// False if `flush` is needed.
    func flushLater() -> Bool
}

/// A channel as a client sees it.
protocol ClientStream: Channel {
    /// Until `release`, what the call holds is charged to `client`.
    func begin(_ head: RequestHead, for client: (any Exchange)?)
    /// The next response head, 1xx ones included. Nil when the deadline came first.
    func response(until deadline: Deadline) async throws -> ResponseHead?
    /// How much of the body has arrived and is unread.
    var bufferedInput: Int { get }
    /// Throws if the connection is lost before a short body has arrived; does not wait past the deadline.
    func awaitShortBody(length: Int, until deadline: Deadline) async throws
    /// Ends the call. The connection is used again only if both messages were complete.
    func release()
}

extension BodySource {
    /// Reads the whole body.
    package func collect(limit: Int, until deadline: Deadline) async throws -> Bytes {
        var body = Bytes()
        while true {
            switch try poll() {
            case .data(let bytes):
                guard body.count + bytes.count <= limit else { throw HTTPFault.bodyTooLarge }
                body += bytes
            case .end: return body
            case nil: guard try await awaitBody(until: deadline) else { throw HTTPFault.tooSlow }
            }
        }
    }
}

extension Exchange {
    package var hasRequestBody: Bool { request.hasBody }
    package var clientCertificate: ClientCertificate? { nil }
    package var isAbandoned: Bool { false }
    @discardableResult package func charge(_ change: Int) -> Bool { true }
    package func flushLater() -> Bool { false }

    /// Reads the request's body, first telling a client that waits for `100 Continue` to send it.
    package func readBody(limit: Int, until deadline: Deadline) async throws -> Bytes {
        guard request.hasBody else { return [] }
        guard request.contentLength ?? 0 <= limit else { throw HTTPFault.bodyTooLarge }
        if request.expectsContinue { begin(ResponseHead(status: 100)) }
        return try await collect(limit: limit, until: deadline)
    }

    /// Answers with a whole response. A client that has gone is no error: nobody is left to tell.
    package func send(_ response: Response) async {
        write(whole: response)
        do { if !flushSoon(), !flushLater() { try await flush() } } catch { abort() }
    }

    /// For a body of megabytes, which would hold up the loop if it were copied at once.
    package func sendInPieces(_ response: Response) async {
        var rest = begin(response) ? response.body[...] : []
        do {
            while rest.count > 64 << 10 {
                write(rest.prefix(64 << 10))
                rest = rest.dropFirst(64 << 10)
                try await flush()
                await Task.yield()
            }
            if !rest.isEmpty { write(rest) }
            end(trailers: nil)
            try await flush()
        } catch { abort() }
    }

    func write(whole response: Response) {
        if begin(response) { write(response.body[...]) }
        end(trailers: nil)
    }

    /// True if the body is to follow.
    private func begin(_ response: Response) -> Bool {
        var head = ResponseHead(status: response.status, headers: response.headers)
        head.contentLength = response.status == 204 || response.status == 304 ? nil : response.body.count
        head.hasBody = !response.body.isEmpty && ResponseHead.allowsBody(status: head.status, answering: request.method)
        begin(head)
        return head.hasBody
    }
}
