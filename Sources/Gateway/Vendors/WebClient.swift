import CCurl
import HTTP
import Net
import Primitives
import Synchronization

/// Calls Apple, Google and webhooks through libcurl, on one thread of its own. It honours `HTTPS_PROXY`,
/// and follows no redirect.
final class WebClient: @unchecked Sendable {
    struct Request: Sendable {
        let url: String
        var headers: [String] = []
        /// With a body the method is POST.
        var body: Bytes?
        var timeout: TimeSpan = .seconds(5)
        var maximumSize: Int = 256 << 10
        var isDirect: Bool = false
    }

    struct Reply: Sendable {
        let status: Int
        let body: Bytes
        fileprivate let head: Bytes

        var json: JSON { (try? JSON(parsing: body)) ?? .null }

        func header(_ name: String) -> String? {
            head.split { $0 == 10 || $0 == 13 }.compactMap { $0.text.cut(at: ":") }.last {
                $0.before.lowercased() == name
            }?.after.trimmed
        }
    }

    /// Started at the first call, so that a gateway that needs none does not pay for it.
    private static let shared: WebClient? = try? WebClient()

    private let multi: UnsafeMutableRawPointer?
    private let submitted: Mutex<[Transfer]> = Mutex([])

    private init() throws {
        shim_global_init()
        multi = curl_multi_init()
        try startThread { [self] in run() }
    }

    /// Throws `SocketError` when no reply came.
    static func send(_ request: Request) async throws -> Reply {
        guard let client = shared else { throw SocketError.failed("libcurl cannot start") }
        return try await withCheckedThrowingContinuation { continuation in
            client.submitted.withLock { $0.append(Transfer(request, continuation)) }
            curl_multi_wakeup(client.multi)
        }
    }

    private func run() {
        var active: [UnsafeMutableRawPointer?: Transfer] = [:]
        var count: Int32 = 0
        while true {
            for transfer in submitted.withLock({ list in
                defer { list = [] }
                return list
            }) {
                transfer.prepare()
                if curl_multi_add_handle(multi, transfer.easy) == CURLM_OK {
                    active[transfer.easy] = transfer
                } else {
                    transfer.finish(CURLE_FAILED_INIT)
                }
            }
            curl_multi_perform(multi, &count)
            while let message = curl_multi_info_read(multi, &count)?.pointee {
                curl_multi_remove_handle(multi, message.easy_handle)
                active.removeValue(forKey: message.easy_handle)?.finish(message.data.result)
            }
            curl_multi_poll(multi, nil, 0, 60000, nil)
        }
    }

    /// Touched only by libcurl's thread once it is submitted.
    private final class Transfer: @unchecked Sendable {
        private(set) var easy: UnsafeMutableRawPointer?
        private let request: Request
        private let continuation: CheckedContinuation<Reply, any Error>
        private var list: UnsafeMutablePointer<curl_slist>?
        private let head: Sink = Sink(limit: 64 << 10)
        private let body: Sink

        init(_ request: Request, _ continuation: CheckedContinuation<Reply, any Error>) {
            self.request = request
            self.continuation = continuation
            body = Sink(limit: request.maximumSize)
        }

        func prepare() {
            easy = curl_easy_init()
            for header in request.headers + ["Expect:"] { list = curl_slist_append(list, header) }
            shim_set_pointer(easy, CURLOPT_HTTPHEADER, list)
            shim_set_text(easy, CURLOPT_URL, request.url)
            shim_set_text(easy, CURLOPT_USERAGENT, "attestgate/\(attestgateVersion)")
            shim_set_number(easy, CURLOPT_NOSIGNAL, 1)
            shim_set_number(easy, CURLOPT_TIMEOUT_MS, request.timeout.milliseconds)
            shim_abandon_slow_lookups(easy)
            // After a timeout libcurl closes an HTTP/1.1 connection, but goes on using a dead HTTP/2 one.
            shim_set_number(easy, CURLOPT_HTTP_VERSION, Int(CURL_HTTP_VERSION_1_1))
            // No proxy can reach this machine's own loopback or metadata service.
            let host = HTTPURL(request.url)?.endpoint.host ?? ""
            if request.isDirect || host == "localhost" || IPAddress(host)?.isLoopback == true {
                shim_set_text(easy, CURLOPT_PROXY, "")
            }
            if let bytes = request.body {
                shim_set_number(easy, CURLOPT_POSTFIELDSIZE, bytes.count)
                shim_set_pointer(easy, CURLOPT_COPYPOSTFIELDS, bytes + [0])
            }
            head.attach(to: easy, CURLOPT_HEADERFUNCTION, CURLOPT_HEADERDATA)
            body.attach(to: easy, CURLOPT_WRITEFUNCTION, CURLOPT_WRITEDATA)
        }

        func finish(_ result: CURLcode) {
            let reply = Reply(status: easy == nil ? 0 : shim_status(easy), body: body.bytes, head: head.bytes)
            curl_easy_cleanup(easy)
            curl_slist_free_all(list)
            let cause =
                result == CURLE_WRITE_ERROR ? "the reply is too large" : String(cString: curl_easy_strerror(result))
            continuation.resume(with: result == CURLE_OK ? .success(reply) : .failure(SocketError.failed(cause)))
        }
    }

    private final class Sink {
        private(set) var bytes: Bytes = []
        private let limit: Int

        init(limit: Int) { self.limit = limit }

        func attach(to easy: UnsafeMutableRawPointer?, _ function: CURLoption, _ data: CURLoption) {
            shim_set_pointer(easy, data, Unmanaged.passUnretained(self).toOpaque())
            shim_set_sink(easy, function) { start, size, count, user in
                let sink = Unmanaged<Sink>.fromOpaque(user.unsafelyUnwrapped).takeUnretainedValue()
                guard sink.bytes.count + size * count <= sink.limit else { return 0 }
                sink.bytes.append(contentsOf: UnsafeRawBufferPointer(start: start, count: size * count))
                return size * count
            }
        }
    }
}
