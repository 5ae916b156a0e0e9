import CNghttp2
import Primitives

/// What nghttp2 reports while it reads and writes frames.
protocol NGHTTP2Delegate: AnyObject {
    /// Returns false to end the connection.
    func frameBegan(_ type: NGHTTP2.FrameType) -> Bool
    func headersBegan(on stream: Int32)
    /// Returns false to end the connection.
    func header(name: Span<UInt8>, value: Span<UInt8>) -> Bool
    func headersEnded(on stream: Int32, endsStream: Bool)
    func data(_ bytes: UnsafeRawBufferPointer, on stream: Int32)
    func dataEnded(on stream: Int32)
    /// This side has sent its last frame on the stream.
    func sentEnd(on stream: Int32)
    /// This side has reset a stream, or with stream 0 the connection.
    func sentError(on stream: Int32, code: UInt32)
    func closed(_ stream: Int32, code: UInt32)
    /// Up to `limit` bytes to send; nil when there are none yet.
    func outgoing(on stream: Int32, limit: Int) -> (bytes: ByteSlice, isLast: Bool, trailers: Headers?)?
}

/// An nghttp2 session behind a safe surface. It validates frames and a server's responses, and never touches a socket.
final class NGHTTP2 {
    enum FrameType { case reset, headers, continuation, other }

    enum Code: UInt32 {
        case none = 0
        case protocolError = 1
        case internalError = 2
        case refusedStream = 7
        case cancel = 8
        case enhanceYourCalm = 11
    }

    /// What HTTP/2 gives each stream at first, and what it is widened to.
    private static let initialWindow: Int = 65535
    private static let streamWindow: Int = 128 << 10

    /// A peer that provokes answers and reads none would otherwise queue them without end.
    static let maximumQueuedFrames: Int = 10000

    /// What the header tables of an ordinary connection take, which is part of its fixed cost.
    private static let usualTables: Int = 8 << 10
    /// Longer DATA goes past nghttp2's frame buffer, which saves a copy and leaves that buffer's pages untouched.
    private static let longestCopiedData: Int = 2 << 10

    private var session: OpaquePointer?
    /// How much nghttp2 has allocated, less a session's fixed cost.
    private let allocated: UnsafeMutablePointer<Int> = .allocate(capacity: 1)
    /// The DATA frame that `produce` is to append itself.
    private var bulkHeader: Bytes?
    private var bulkData: ByteSlice?

    /// It must be set before any frame is read or written, and must outlive this object.
    unowned(unsafe) var delegate: (any NGHTTP2Delegate)?

    init(isServer: Bool, maximumStreams: Int, maximumHeadSize: Int) {
        var option: OpaquePointer?
        nghttp2_option_new(&option)
        defer { nghttp2_option_del(option) }
        // A stream's window opens only as its body is read, which is what carries back-pressure to the sender.
        nghttp2_option_set_no_auto_window_update(option, 1)
        nghttp2_option_set_no_closed_streams(option, 1)
        nghttp2_option_set_max_send_header_block_length(option, 256 << 10)
        // nghttp2 would reset a malformed request without an answer, so `HeaderBlock` and the streams check requests.
        nghttp2_option_set_no_http_messaging(option, isServer ? 1 : 0)
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1)
        // `HTTP2Connection` has the limits on these, and nghttp2's own would be met first.
        nghttp2_option_set_max_continuations(option, HTTP2Connection.maximumContinuations)
        let resets = UInt64(HTTP2Connection.maximumResets)
        nghttp2_option_set_stream_reset_rate_limit(option, resets * 3, resets)
        let make = isServer ? nghttp2_session_server_new3 : nghttp2_session_client_new3
        allocated.initialize(to: 0)
        var allocator = shim_counting_allocator(allocated)
        _ = make(&session, Self.callbacks, Unmanaged.passUnretained(self).toOpaque(), option, &allocator)
        allocated.pointee = -Self.usualTables
        let ofSide =
            isServer
            ? [(NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, maximumStreams)]
            : [(NGHTTP2_SETTINGS_ENABLE_PUSH, 0), (NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, Self.streamWindow)]
        let settings = (ofSide + [(NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, maximumHeadSize)]).map {
            nghttp2_settings_entry(settings_id: Int32($0.rawValue), value: UInt32($1))
        }
        nghttp2_submit_settings(session, 0, settings, settings.count)
        nghttp2_session_set_local_window_size(session, 0, 0, 1 << 20)
    }

    deinit {
        nghttp2_session_del(session)
        allocated.deallocate()
    }

    /// What nghttp2 holds beyond an idle session: streams, frames that wait, and a header that is still arriving.
    var heldBytes: Int { max(0, allocated.pointee) }

    var isAlive: Bool { nghttp2_session_want_read(session) != 0 || hasOutput }
    var hasOutput: Bool { nghttp2_session_want_write(session) != 0 }
    var acceptsRequests: Bool { nghttp2_session_check_request_allowed(session) != 0 }
    var peerStreamLimit: Int {
        Int(nghttp2_session_get_remote_settings(session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS))
    }

    private var queuedFrames: Int { nghttp2_session_get_outbound_queue_size(session) }

    /// Nil unless the peer broke the protocol past repair.
    func receive(_ bytes: ByteSlice) -> ConnectionFault? {
        let status = bytes.withUnsafeBufferPointer { nghttp2_session_mem_recv(session, $0.baseAddress, $0.count) }
        guard status < 0 else { return queuedFrames <= Self.maximumQueuedFrames ? nil : .http2Limit }
        // Once the preface is right, nghttp2 answers a breach with GOAWAY, and fails only at a limit.
        return status == NGHTTP2_ERR_BAD_CLIENT_MAGIC.rawValue ? .http2Protocol : .http2Limit
    }

    /// Appends the next frame, if one is ready.
    func produce(into out: OutputBuffer) -> Bool {
        var data: UnsafePointer<UInt8>?
        let count = nghttp2_session_mem_send(session, &data)
        if count > 0 {
            out.add(unsafe: UnsafeRawBufferPointer(start: data, count: count))
            return true
        }
        guard let header = bulkHeader.take(), let bytes = bulkData.take() else { return false }
        out.add(bytes: header[...])
        out.add(bytes: bytes)
        return true
    }

    /// The new stream's number, or a negative one.
    func request(_ fields: Fields, hasBody: Bool) -> Int32 {
        fields.withList { list, count in
            Self.withProvider(hasBody) { nghttp2_submit_request(session, nil, list, count, $0, nil) }
        }
    }

    func respond(_ fields: Fields, on stream: Int32, hasBody: Bool) {
        _ = fields.withList { list, count in
            Self.withProvider(hasBody) { nghttp2_submit_response(session, stream, list, count, $0) }
        }
    }

    func inform(_ fields: Fields, on stream: Int32) {
        _ = fields.withList { nghttp2_submit_headers(session, 0, stream, nil, $0, $1, nil) }
    }

    /// A server widens each stream's window by itself. Older OkHttp uses a window from SETTINGS before it has
    /// acknowledged them, which nghttp2 answers with a reset.
    func widenWindow(of stream: Int32, forBodyOf length: Int?) {
        guard length ?? .max > Self.initialWindow else { return }
        nghttp2_session_set_local_window_size(session, 0, stream, Int32(Self.streamWindow))
    }

    func resume(_ stream: Int32) { nghttp2_session_resume_data(session, stream) }
    func consumed(_ count: Int, on stream: Int32) { nghttp2_session_consume_stream(session, stream, count) }
    func reset(_ stream: Int32, code: Code) { nghttp2_submit_rst_stream(session, 0, stream, code.rawValue) }
    func terminate(code: Code) { nghttp2_session_terminate_session(session, code.rawValue) }

    /// Asks the peer to start no more streams; those already on their way are still taken.
    func announceShutdown() { nghttp2_submit_shutdown_notice(session) }

    func goAway() {
        nghttp2_submit_goaway(session, 0, nghttp2_session_get_last_proc_stream_id(session), 0, nil, 0)
    }

    private static func withProvider(_ hasBody: Bool, _ submit: (UnsafePointer<nghttp2_data_provider>?) -> Int32)
        -> Int32
    {
        guard hasBody else { return submit(nil) }
        var provider = nghttp2_data_provider()
        provider.read_callback = { session, stream, buffer, limit, flags, _, user in
            guard let next = NGHTTP2.delegate(user).outgoing(on: stream, limit: limit) else {
                return Int(NGHTTP2_ERR_DEFERRED.rawValue)
            }
            if next.bytes.count > NGHTTP2.longestCopiedData {
                flags?.pointee |= NGHTTP2_DATA_FLAG_NO_COPY.rawValue
                NGHTTP2.withOwner(user) { $0.bulkData = next.bytes }
            } else {
                UnsafeMutableRawBufferPointer(start: buffer, count: limit).copyBytes(from: next.bytes)
            }
            if next.isLast { flags?.pointee |= NGHTTP2_DATA_FLAG_EOF.rawValue }
            if next.isLast, let trailers = next.trailers {
                flags?.pointee |= NGHTTP2_DATA_FLAG_NO_END_STREAM.rawValue
                _ = Fields(trailers).withList { nghttp2_submit_trailer(session, stream, $0, $1) }
            }
            return next.bytes.count
        }
        return withUnsafePointer(to: provider, submit)
    }

    private static func delegate(_ user: UnsafeMutableRawPointer?) -> any NGHTTP2Delegate {
        withOwner(user) { $0.delegate.unsafelyUnwrapped }
    }

    private static func withOwner<Value>(_ user: UnsafeMutableRawPointer?, _ body: (NGHTTP2) -> Value) -> Value {
        Unmanaged<NGHTTP2>.fromOpaque(user.unsafelyUnwrapped)._withUnsafeGuaranteedRef(body)
    }

    nonisolated(unsafe) private static let callbacks: OpaquePointer? = {
        var table: OpaquePointer?
        nghttp2_session_callbacks_new(&table)
        nghttp2_session_callbacks_set_on_begin_frame_callback(table) { _, header, user in
            NGHTTP2.delegate(user).frameBegan(header?.pointee.kind ?? .other)
                ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE.rawValue
        }
        nghttp2_session_callbacks_set_on_begin_headers_callback(table) { _, frame, user in
            NGHTTP2.delegate(user).headersBegan(on: frame?.pointee.hd.stream_id ?? 0)
            return 0
        }
        nghttp2_session_callbacks_set_on_header_callback(table) {
            _, _, name, nameCount, value, valueCount, _, user in
            let name = UnsafeBufferPointer(start: name, count: nameCount)
            let value = UnsafeBufferPointer(start: value, count: valueCount)
            let goesOn = NGHTTP2.delegate(user).header(name: name.span, value: value.span)
            return goesOn ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE.rawValue
        }
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table) { session, _, stream, data, count, user in
            // The connection's window opens at once, so that one slow stream does not stall the others.
            nghttp2_session_consume_connection(session, count)
            NGHTTP2.delegate(user).data(UnsafeRawBufferPointer(start: data, count: count), on: stream)
            return 0
        }
        nghttp2_session_callbacks_set_on_frame_recv_callback(table) { _, frame, user in
            guard let header = frame?.pointee.hd else { return 0 }
            if header.kind == .headers {
                NGHTTP2.delegate(user).headersEnded(on: header.stream_id, endsStream: header.endsStream)
            } else if header.endsStream {
                NGHTTP2.delegate(user).dataEnded(on: header.stream_id)
            }
            return 0
        }
        nghttp2_session_callbacks_set_on_frame_send_callback(table) { _, frame, user in
            guard let frame, case let header = frame.pointee.hd else { return 0 }
            if header.endsStream {
                NGHTTP2.delegate(user).sentEnd(on: header.stream_id)
            } else if header.kind == .reset {
                NGHTTP2.delegate(user).sentError(on: header.stream_id, code: frame.pointee.rst_stream.error_code)
            } else if UInt32(header.type) == NGHTTP2_GOAWAY.rawValue {
                NGHTTP2.delegate(user).sentError(on: 0, code: frame.pointee.goaway.error_code)
            }
            return 0
        }
        nghttp2_session_callbacks_set_send_data_callback(table) { _, _, header, _, _, user in
            NGHTTP2.withOwner(user) { $0.bulkHeader = Bytes(UnsafeBufferPointer(start: header, count: 9)) }
            // The frame counts as sent, and nghttp2 returns before it makes another.
            return NGHTTP2_ERR_PAUSE.rawValue
        }
        nghttp2_session_callbacks_set_on_stream_close_callback(table) { _, stream, code, user in
            NGHTTP2.delegate(user).closed(stream, code: code)
            return 0
        }
        return table
    }()

    /// A header list to send. nghttp2 copies it, and lowers the case of names.
    struct Fields {
        private var storage: Bytes
        private var ranges: [(name: Range<Int>, value: Range<Int>)] = []

        /// `pseudo` adds the fields that must come first.
        init(_ headers: Headers, length: Int? = nil, pseudo: (inout Fields) -> Void = { _ in }) {
            storage = []
            storage.reserveCapacity(headers.length + 96)
            storage += headers.lines
            ranges.reserveCapacity(headers.fields.count + 5)
            pseudo(&self)
            for field in headers.fields where field.kind == .other || field.kind == .te || field.kind == .expect {
                ranges.append((field.name, field.value))
            }
            if let length { add("content-length") { $0.add(decimal: length) } }
        }

        mutating func add(_ name: StaticString, value: (inout Bytes) -> Void) {
            let start = storage.count
            storage.add(name)
            let middle = storage.count
            value(&storage)
            ranges.append((start..<middle, middle..<storage.count))
        }

        fileprivate func withList(_ submit: (UnsafePointer<nghttp2_nv>?, Int) -> Int32) -> Int32 {
            storage.withUnsafeBufferPointer { bytes in
                let base = UnsafeMutablePointer(mutating: bytes.baseAddress)
                return withUnsafeTemporaryAllocation(of: nghttp2_nv.self, capacity: ranges.count) { list in
                    for (index, field) in ranges.enumerated() {
                        // No id comes twice, and a table full of them would be searched for each response.
                        let isUnique = bytes.span.extracting(field.name).equalsIgnoringCase("x-request-id")
                        let flags = isUnique ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE
                        list[index] = nghttp2_nv(
                            name: base?.advanced(by: field.name.lowerBound),
                            value: base?.advanced(by: field.value.lowerBound), namelen: field.name.count,
                            valuelen: field.value.count, flags: UInt8(flags.rawValue))
                    }
                    return submit(list.baseAddress, list.count)
                }
            }
        }
    }
}

extension nghttp2_frame_hd {
    fileprivate var kind: NGHTTP2.FrameType {
        switch UInt32(type) {
        case NGHTTP2_RST_STREAM.rawValue: .reset
        case NGHTTP2_HEADERS.rawValue: .headers
        case NGHTTP2_CONTINUATION.rawValue: .continuation
        default: .other
        }
    }

    /// The same bit means something else on frames other than DATA and HEADERS.
    fileprivate var endsStream: Bool {
        UInt32(type) <= NGHTTP2_HEADERS.rawValue && UInt32(flags) & NGHTTP2_FLAG_END_STREAM.rawValue != 0
    }
}
