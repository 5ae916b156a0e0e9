import Net
import Primitives

/// Carries one request to an upstream and its response back, streaming both ways. `finish` must follow.
package final class Relay {
    package enum Body {
        /// In the pieces in which it came.
        case held([ByteSlice])
        case streamed(any BodySource)
    }

    /// Bodies up to this size are kept whole where that lets a failed request be sent again.
    package static let shortBody: Int = 64 << 10
    private static let maximumInterimResponses: Int = 16

    /// How long both directions may be silent.
    package var timeout: TimeSpan
    /// Removes from trailers, in both directions, what may not pass.
    package var filterTrailers: ((inout Headers) -> Void)?
    var mayResend: Bool = true
    package private(set) var hasBegun: Bool = false

    private let upstream: Upstream
    private let loop: EventLoop
    private let only: Backend?
    private var call: (any ClientStream)?
    /// The connection that is being opened for this request alone.
    private var opening: Connection?
    private var lastActivity: Deadline = .longAgo
    private var isCancelled: Bool = false
    private var upload: Upload = .none

    private enum Upload {
        case none
        case running(finished: Waiter, isWaitingForClient: Bool)
        /// The client's body was broken or refused.
        case failed(any Error)
    }

    package convenience init(to upstream: Upstream, timeout: TimeSpan) {
        self.init(to: upstream, timeout: timeout, only: nil)
    }

    init(to upstream: Upstream, timeout: TimeSpan, only: Backend?) {
        self.upstream = upstream
        self.timeout = timeout
        self.only = only
        loop = upstream.loop
    }

    // MARK: The request

    /// Sends the request, and gives the final response's head. 1xx responses go to `client`.
    /// Throws `UpstreamError`, `HTTPFault.overloaded` for want of descriptors, or whatever was wrong with the client's body.
    package func send(_ head: RequestHead, body: Body, for client: (any Exchange)?) async throws -> ResponseHead {
        client?.onHangUp = { [self] in cancel() }
        if upstream.addressCount == 0 { try await upstream.resolve() }
        var tried = [Backend]()
        var cause = "no address"
        while tried.count <= min(upstream.addressCount, 3), let backend = only ?? upstream.choose(avoiding: tried) {
            let isRepeat = tried.contains { $0 === backend }
            let pooled = isRepeat ? nil : backend.reuse(http1: head.isWebSocket)
            do {
                call = if let pooled { pooled } else { try await dial(backend, http1: head.isWebSocket, for: client) }
            } catch SocketError.exhausted {
                throw HTTPFault.overloaded
            } catch {
                if isCancelled { throw SocketError.closed }
                backend.failed(connecting: true)
                tried = tried + [backend]
                cause = "cannot connect to \(backend.url.endpoint): \(error)"
                if only != nil || tried.count >= upstream.addressCount { break }
                continue
            }
            do {
                let response = try await attempt(head, body: body, authority: backend.url.authority, for: client)
                backend.succeeded()
                return consume response
            } catch {
                if case .failed(let clientFault) = upload { throw clientFault }
                if isCancelled { throw SocketError.closed }
                if error as? HTTPFault == .tooSlow { throw error }
                // A pooled connection may simply have been closed as it was used.
                if pooled == nil || error is UpstreamError { backend.failed(connecting: false) }
                if error is UpstreamError { throw error }
                tried = tried + [backend]
                cause = "\(backend.url.endpoint): \(error)"
                guard case .held = body, !(error is HTTPFault),
                    error is StreamRefused || head.isIdempotent && mayResend,
                    pooled != nil || upstream.addressCount > 1
                else { break }
                call.take()?.release()
            }
        }
        throw UpstreamError.unavailable(cause)
    }

    /// The client answers for the buffers of a handshake that is made for it alone.
    private func dial(_ backend: Backend, http1: Bool, for client: (any Exchange)?) async throws -> any ClientStream {
        var charged = 0
        defer {
            opening = nil
            if charged > 0 { client?.charge(-charged) }
        }
        return try await backend.dial(http1: http1) { connection in
            opening = connection
            guard backend.url.isSecure else { return }
            charged = TLSSession.handshakeSize
            client?.charge(charged)
        }
    }

    @inline(__always)
    private func attempt(
        _ head: RequestHead, body: Body, authority: @autoclosure () -> String, for client: (any Exchange)?
    ) async throws -> ResponseHead {
        guard let call, !isCancelled else { throw SocketError.closed }
        hasBegun = true
        if !head.hasHost {
            var named = head
            named.headers.remove("host")
            named.headers.add("Host", authority())
            call.begin(named, for: client)
        } else {
            call.begin(head, for: client)
        }
        switch body {
        case .held(let pieces) where pieces.reduce(0, { $0 + $1.count }) > Self.shortBody:
            // A server may answer, and stop reading, before a long body is all sent.
            startUpload(of: body, to: call)
        case .held(let pieces):
            for piece in pieces where !piece.isEmpty { call.write(piece) }
            call.end(trailers: nil)
            if !call.flushSoon() { try? await call.flush() }
        case .streamed:
            startUpload(of: body, to: call)
        }
        lastActivity = loop.now
        for _ in 0...Self.maximumInterimResponses {
            var response = try await nextResponse(on: call)
            response.headers.removeHopByHop()
            guard response.isInterim else {
                // Waiting a moment lets a server that dies after its head be replaced by another.
                if response.hasBody, let length = response.contentLength, length <= Self.shortBody,
                    call.bufferedInput < length
                {
                    try await call.awaitShortBody(length: length, until: loop.now + .milliseconds(20))
                }
                return response
            }
            client?.begin(response)
        }
        throw HTTPFault.malformed("too many 1xx responses")
    }

    @inline(__always)
    private func nextResponse(on call: any ClientStream) async throws -> ResponseHead {
        repeat {
            if let response = try await call.response(until: lastActivity + timeout) { return response }
        } while loop.now < lastActivity + timeout
        guard case .running(_, isWaitingForClient: true) = upload else { throw UpstreamError.timedOut(after: timeout) }
        throw HTTPFault.tooSlow
    }

    private func startUpload(of body: Body, to call: any ClientStream) {
        let finished = Waiter(on: loop)
        upload = .running(finished: finished, isWaitingForClient: false)
        loop.spawn { [self] in
            defer { finished.fire() }
            do {
                switch body {
                case .streamed(let source): try await copy(from: source, to: call, isUpload: true)
                case .held(let pieces): try await send(pieces, to: call)
                }
                upload = .none
            } catch is WriteFailure {
                upload = .none
            } catch {
                upload = isCancelled ? .none : .failed(error)
                call.abort()
            }
        }
    }

    /// Sends a piece at a time, since the connection copies what the server does not take at once.
    private func send(_ pieces: [ByteSlice], to call: any ClientStream) async throws {
        var left = pieces.reduce(0) { $0 + $1.count }
        for piece in pieces {
            for start in stride(from: piece.startIndex, to: piece.endIndex, by: Self.shortBody) {
                let part = piece[start...].prefix(Self.shortBody)
                left -= part.count
                call.write(part)
                if left == 0 { call.end(trailers: nil) }
                try await flush(call)
            }
        }
    }

    // MARK: The response

    /// Sends the response on. After a failure the client's connection has been cut.
    package func deliver(_ head: ResponseHead, to client: any Exchange) async throws {
        guard let call else { throw SocketError.closed }
        client.begin(head)
        lastActivity = loop.now
        if head.status == 101 { startUpload(of: .streamed(client), to: call) }
        do { try await copy(from: call, to: client, isUpload: false) } catch {
            client.abort()
            throw error
        }
    }

    private struct WriteFailure: Error, CustomStringConvertible {
        let description: String
    }

    /// Reads no faster than `sink` takes, and flushes whenever the source pauses.
    private func copy(from source: any BodySource, to sink: any Channel, isUpload: Bool) async throws {
        var needsFlush = true
        while !isCancelled {
            let part = try source.poll()
            if case .data(let bytes) = part {
                sink.write(bytes)
                lastActivity = loop.now
                needsFlush = true
                continue
            }
            if case .end(var trailers) = part {
                trailers?.removeHopByHop()
                if var kept = trailers.take() {
                    filterTrailers?(&kept)
                    trailers = kept
                }
                sink.end(trailers: trailers)
                return sink.flushSoon() ? () : try await flush(sink)
            }
            // More may arrive during a flush, so the source is polled again before any wait.
            if needsFlush {
                needsFlush = false
                try await flush(sink)
                lastActivity = loop.now
                continue
            }
            // The task that waits for the response enforces the timeout for both directions.
            if isUpload { setWaitingForClient(true) }
            let isInTime = try await source.awaitBody(until: isUpload ? .never : lastActivity + timeout)
            if isUpload { setWaitingForClient(false) }
            guard isInTime || isUpload || loop.now < lastActivity + timeout else { throw SocketError.timedOut }
        }
        throw SocketError.closed
    }

    private func flush(_ sink: any Channel) async throws {
        do { try await sink.flush() } catch { throw WriteFailure(description: "the receiver is gone: \(error)") }
    }

    private func setWaitingForClient(_ isWaiting: Bool) {
        if case .running(let finished, _) = upload {
            upload = .running(finished: finished, isWaitingForClient: isWaiting)
        }
    }

    // MARK: Ending

    /// Stops both directions, as when the client has gone or its install is revoked.
    package func cancel() {
        isCancelled = true
        opening?.close()
        call?.abort()
    }

    /// Gives the connection back, once nothing reads from the client on this request's behalf.
    package func finish(for client: (any Exchange)?) async {
        while !finishSoon(for: client), case .running(let finished, _) = upload {
            cancel()
            client?.interruptRead()
            _ = await finished.wait(until: loop.now + .seconds(1))
        }
    }

    /// The same where it takes no waiting; false if `finish` is needed.
    package func finishSoon(for client: (any Exchange)?) -> Bool {
        client?.onHangUp = nil
        if case .running = upload { return false }
        call.take()?.release()
        return true
    }

    func fetch(_ head: RequestHead, body: Bytes, limit: Int) async throws -> Response {
        var head = head
        head.hasBody = !body.isEmpty
        head.contentLength = body.isEmpty && head.isIdempotent ? nil : body.count
        do {
            let response = try await send(head, body: .held([body[...]]), for: nil)
            let bytes = try await call?.collect(limit: limit, until: loop.now + timeout) ?? []
            await finish(for: nil)
            return Response(status: response.status, headers: response.headers, body: bytes)
        } catch {
            await finish(for: nil)
            throw error
        }
    }
}
