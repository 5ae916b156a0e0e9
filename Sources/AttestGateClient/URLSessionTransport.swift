/// URLSession, with redirects handed back so that each hop can be signed afresh.
public final class URLSessionTransport: HTTPTransport {
    private let session: URLSession

    /// Makes a session of its own with this configuration.
    public init(configuration: URLSessionConfiguration = .default) {
        session = URLSession(configuration: configuration, delegate: RedirectStopper(), delegateQueue: nil)
    }

    deinit { session.finishTasksAndInvalidate() }

    /// Gives the whole reply, whatever its status.
    public func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        let (data, response) = try await session.data(for: request)
        guard let response = response as? HTTPURLResponse else { throw URLError(.badServerResponse) }
        return (data, response)
    }
}

private final class RedirectStopper: NSObject, URLSessionTaskDelegate, Sendable {
    func urlSession(
        _ session: URLSession, task: URLSessionTask, willPerformHTTPRedirection response: HTTPURLResponse,
        newRequest request: URLRequest, completionHandler: @escaping @Sendable (URLRequest?) -> Void
    ) { completionHandler(nil) }
}
