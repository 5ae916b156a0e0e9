import AttestGateKit

nonisolated extension URLSession {
    /// Opens a WebSocket with a signed handshake, which has these `headers` too. Have the session follow no redirect.
    public func webSocket(to url: URL, headers own: [String: String] = [:], signedBy gate: AttestGate) async throws
        -> URLSessionWebSocketTask
    {
        let isPlain = ["http", "ws"].contains(url.scheme?.lowercased())
        var address = URLComponents(url: url, resolvingAgainstBaseURL: true)
        var request = URLRequest(url: url)
        for (name, value) in own { request.setValue(value, forHTTPHeaderField: name) }
        address?.scheme = isPlain ? "http" : "https"
        request.url = address?.url
        guard let outgoing = AttestGateRequest(request, session: self) else { throw URLError(.badURL) }
        address?.scheme = isPlain ? "ws" : "wss"
        request.url = address?.url
        let opened = try await gate.perform(outgoing) { headers in
            var handshake = request
            for (name, value) in headers { handshake.setValue(value, forHTTPHeaderField: name) }
            let task = webSocketTask(with: handshake)
            task.resume()
            return (task: task, error: await task.pingError())
        } refusal: { opened in
            (opened.task.response as? HTTPURLResponse).flatMap { AttestGateRefusal($0) }
        }
        if let error = opened.error { throw error }
        return opened.task
    }
}

nonisolated extension URLSessionWebSocketTask {
    /// A ping is answered, or fails, only once the handshake is over. Its handler may be called twice.
    fileprivate func pingError() async -> (any Error)? {
        let (results, sink) = AsyncStream.makeStream(of: (any Error)?.self)
        sendPing { sink.yield($0) }
        for await result in results { return result }
        cancel()
        return CancellationError()
    }
}
