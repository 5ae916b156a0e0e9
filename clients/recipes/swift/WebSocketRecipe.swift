import AttestGateKit

extension URLSession {
    /// Opens a WebSocket with a signed handshake. Give its URL as `https`, and have the session follow no redirect.
    public func webSocket(to url: URL, signedBy gate: AttestGate) async throws -> URLSessionWebSocketTask {
        var address = URLComponents(url: url, resolvingAgainstBaseURL: true)
        address?.scheme = url.scheme == "http" ? "ws" : "wss"
        guard let socketURL = address?.url else { throw URLError(.badURL) }
        let opened = try await gate.perform(AttestGateRequest(method: "GET", url: url)) { headers in
            var handshake = URLRequest(url: socketURL)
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

extension URLSessionWebSocketTask {
    /// A ping is answered, or fails, only once the handshake is over. Its handler may be called twice.
    fileprivate func pingError() async -> (any Error)? {
        let (results, sink) = AsyncStream.makeStream(of: (any Error)?.self)
        sendPing { sink.yield($0) }
        for await result in results { return result }
        cancel()
        return CancellationError()
    }
}
