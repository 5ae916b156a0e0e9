import CCurl
import Gateway
import Net
import Primitives
import Synchronization

/// Calls vendors and webhooks through libcurl, on one thread of its own. It honours `HTTPS_PROXY`.
package struct CurlClient: VendorClient {
    package init() {}

    package func send(_ request: VendorRequest) async throws(SocketError) -> VendorReply {
        guard let thread = CurlThread.shared else { throw .failed("libcurl cannot start") }
        return try await withCheckedContinuation { thread.submit(Transfer(request, $0)) }.get()
    }
}

private final class CurlThread: @unchecked Sendable {
    /// Started at the first call, so that a gateway that needs none does not pay for it.
    static let shared: CurlThread? = try? CurlThread()
    /// As many as there can be calls at once, so that a burst finds the last one's connections.
    private static let keptConnections: Int = 256

    private let multi: UnsafeMutableRawPointer?
    private let submitted: Mutex<[Transfer]> = Mutex([])

    private init() throws {
        shim_global_init()
        multi = curl_multi_init()
        shim_keep_connections(multi, Self.keptConnections)
        try startThread { [self] in run() }
    }

    func submit(_ transfer: Transfer) {
        submitted.withLock { $0.append(transfer) }
        curl_multi_wakeup(multi)
    }

    private func run() {
        var active: [UnsafeMutableRawPointer?: Transfer] = [:]
        var count: Int32 = 0
        while true {
            let arrived = submitted.withLock { list in
                defer { list = [] }
                return list
            }
            for transfer in arrived {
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
}

/// Touched only by libcurl's thread once it is submitted.
private final class Transfer: @unchecked Sendable {
    typealias Continuation = CheckedContinuation<Result<VendorReply, SocketError>, Never>

    private(set) var easy: UnsafeMutableRawPointer?
    private let request: VendorRequest
    private let continuation: Continuation
    private var headers: UnsafeMutablePointer<curl_slist>?
    private var body: Bytes = []
    private var replyHeaders: ReplyHeaders = ReplyHeaders()

    init(_ request: VendorRequest, _ continuation: Continuation) {
        self.request = request
        self.continuation = continuation
    }

    func prepare() {
        easy = curl_easy_init()
        for line in request.headers.map({ "\($0.name): \($0.value)" }) + ["Expect:"] {
            headers = curl_slist_append(headers, line)
        }
        shim_set_pointer(easy, CURLOPT_HTTPHEADER, headers)
        shim_set_text(easy, CURLOPT_URL, request.url)
        shim_set_text(easy, CURLOPT_USERAGENT, "attestgate/\(attestgateVersion)")
        shim_set_number(easy, CURLOPT_NOSIGNAL, 1)
        shim_set_number(easy, CURLOPT_TIMEOUT_MS, request.timeout.milliseconds)
        shim_abandon_slow_lookups(easy)
        // With a directory of authorities beside the bundle, libcurl parses the bundle anew for each connection.
        shim_set_pointer(easy, CURLOPT_CAPATH, nil)
        if let bundle = environmentVariable("SSL_CERT_FILE") { shim_set_text(easy, CURLOPT_CAINFO, bundle) }
        // After a timeout libcurl closes an HTTP/1.1 connection, but goes on using a dead HTTP/2 one.
        shim_set_number(easy, CURLOPT_HTTP_VERSION, Int(CURL_HTTP_VERSION_1_1))
        // No proxy can reach this machine's own loopback or metadata service.
        if request.isDirect || HTTPURL(request.url)?.endpoint.isLoopback == true {
            shim_set_text(easy, CURLOPT_PROXY, "")
        }
        if let bytes = request.body {
            shim_set_number(easy, CURLOPT_POSTFIELDSIZE, bytes.count)
            shim_set_pointer(easy, CURLOPT_COPYPOSTFIELDS, bytes + [0])
        }
        shim_set_pointer(easy, CURLOPT_WRITEDATA, Unmanaged.passUnretained(self).toOpaque())
        shim_set_sink(easy, CURLOPT_WRITEFUNCTION) { start, size, count, user in
            let transfer = Unmanaged<Transfer>.fromOpaque(user.unsafelyUnwrapped).takeUnretainedValue()
            guard transfer.body.count + size * count <= transfer.request.maximumSize else { return 0 }
            transfer.body.append(contentsOf: UnsafeRawBufferPointer(start: start, count: size * count))
            return size * count
        }
        // `curl_easy_header` would do this, but Ubuntu 22.04's libcurl lacks it.
        shim_set_pointer(easy, CURLOPT_HEADERDATA, Unmanaged.passUnretained(self).toOpaque())
        shim_set_sink(easy, CURLOPT_HEADERFUNCTION) { start, size, count, user in
            let transfer = Unmanaged<Transfer>.fromOpaque(user.unsafelyUnwrapped).takeUnretainedValue()
            let line = Bytes(UnsafeRawBufferPointer(start: start, count: size * count))
            return transfer.replyHeaders.add(line) ? line.count : 0
        }
    }

    func finish(_ result: CURLcode) {
        defer {
            curl_easy_cleanup(easy)
            curl_slist_free_all(headers)
        }
        guard result == CURLE_OK else {
            let cause =
                result == CURLE_WRITE_ERROR ? "the reply is too large" : String(cString: curl_easy_strerror(result))
            return continuation.resume(returning: .failure(SocketError(diagnosing: cause)))
        }
        let reply = VendorReply(status: shim_status(easy), body: body) { replyHeaders[$0] }
        continuation.resume(returning: .success(reply))
    }
}
