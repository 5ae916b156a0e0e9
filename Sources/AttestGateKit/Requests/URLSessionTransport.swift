/// URLSession, with redirects handed back so that each hop can be signed afresh.
public final class AttestGateURLSessionTransport: AttestGateTransport {
    /// From the session's `httpAdditionalHeaders`.
    public let defaultAuthorization: String?
    private let session: URLSession
    private let ownsSession: Bool

    /// Makes a session of its own with this configuration.
    public init(configuration: URLSessionConfiguration = .default) {
        session = URLSession(configuration: configuration, delegate: RedirectStopper(), delegateQueue: nil)
        ownsSession = true
        defaultAuthorization = session.defaultAuthorization
    }

    /// Sends through the app's session, whose delegate still answers authentication challenges, as for pinning.
    /// It must not be a background session.
    @available(iOS 15, macOS 12, tvOS 15, watchOS 8, *)
    public init(session: URLSession) {
        self.session = session
        ownsSession = false
        defaultAuthorization = session.defaultAuthorization
    }

    deinit { if ownsSession { session.finishTasksAndInvalidate() } }

    /// Gives the whole reply, whatever its status.
    public func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        try await run { session.dataTask(with: request, completionHandler: $0) }
    }

    /// The same, with the file as the request's body.
    public func upload(_ request: URLRequest, fromFile file: URL) async throws -> (Data, HTTPURLResponse) {
        try await run { session.uploadTask(with: request, fromFile: file, completionHandler: $0) }
    }

    private typealias Completion = @Sendable (Data?, URLResponse?, (any Error)?) -> Void

    /// Not `data(for:delegate:)`, which on Linux follows redirects without asking that delegate.
    private func run(_ makeTask: (@escaping Completion) -> URLSessionTask) async throws -> (Data, HTTPURLResponse) {
        guard !Task.isCancelled else { throw URLError(.cancelled) }
        let (replies, sink) = AsyncThrowingStream.makeStream(of: (Data, HTTPURLResponse).self)
        let task = makeTask { data, response, error in
            guard error == nil, let response = response as? HTTPURLResponse else {
                return sink.finish(throwing: error ?? URLError(.badServerResponse))
            }
            sink.yield((data ?? Data(), response))
        }
        if !ownsSession, #available(iOS 15, macOS 12, tvOS 15, watchOS 8, *) { task.delegate = RedirectStopper() }
        task.resume()
        for try await reply in replies { return reply }
        task.cancel()
        throw URLError(.cancelled)
    }
}

extension URLSession {
    /// What it sends as `Authorization` with a request that has none.
    var defaultAuthorization: String? {
        configuration.httpAdditionalHeaders?.first { ($0.key as? String)?.lowercased() == "authorization" }?.value
            as? String
    }
}

private final class RedirectStopper: NSObject, URLSessionTaskDelegate, Sendable {
    func urlSession(
        _ session: URLSession, task: URLSessionTask, willPerformHTTPRedirection response: HTTPURLResponse,
        newRequest request: URLRequest, completionHandler: @escaping @Sendable (URLRequest?) -> Void
    ) { completionHandler(nil) }
}
