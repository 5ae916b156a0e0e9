import CTLS
import Primitives

/// One TLS connection as a filter over bytes; it never touches a socket.
package final class TLSSession {
    /// About what OpenSSL's buffers take until a handshake is over.
    package static let handshakeSize: Int = 48 << 10
    private static let recordSize: Int = 16 << 10
    private static let recordHeaderSize: Int = 5
    /// What a client sends in a handshake, with room for a post-quantum key and a usual chain.
    private static let usualHandshake: Int = 8 << 10

    let handle: OpaquePointer
    private let pipe: TLSPipe = TLSPipe()
    /// OpenSSL's callbacks point at it, and a reload may drop every other reference.
    private let settings: AnyObject
    private(set) var hasFailed: Bool = false
    /// About what OpenSSL holds beyond an idle session, as of the last `decrypt`.
    private(set) var heldBytes: Int = 0
    /// How much a client has sent in its handshake.
    private var handshakeBytes: Int = 0
    /// To be read only after the handshake.
    private(set) lazy var clientCertificate: ClientCertificate? = ClientCertificate(presentedIn: handle)

    init(context: OpaquePointer, keeping settings: AnyObject) throws {
        guard let handle = SSL_new(context) else { throw SocketError.failed("TLS: \(takeTLSError())") }
        self.handle = handle
        self.settings = settings
        let bio = pipe.makeBIO()
        SSL_set_bio(handle, bio, bio)
    }

    deinit { SSL_free(handle) }

    var hasReceivedCloseNotify: Bool { SSL_get_shutdown(handle) & SSL_RECEIVED_SHUTDOWN != 0 }
    var isServer: Bool { SSL_is_server(handle) == 1 }
    var isEstablished: Bool { SSL_is_init_finished(handle) == 1 }

    /// Feeds the handshake or decrypts. The result is why the session is over, if it is.
    func decrypt(_ ciphertext: UnsafeRawBufferPointer, into plain: inout ByteSlice) -> SocketError? {
        let status = pipe.lend(ciphertext) { shakeHands() ?? read(into: &plain) }
        if status == SSL_ERROR_NONE || status == SSL_ERROR_WANT_READ {
            // OpenSSL keeps the parts of a hello and of a chain, as they came and parsed.
            let kept = handshakeBytes > Self.usualHandshake ? 3 * handshakeBytes : 0
            heldBytes = kept + (status == SSL_ERROR_NONE ? 0 : settleBuffers())
            return nil
        }
        if status == SSL_ERROR_ZERO_RETURN { return .closed }
        hasFailed = true
        let verdict = SSL_get_verify_result(handle)
        let cause = takeTLSError()
        return .failed(
            "TLS: " + (verdict == X509_V_OK ? cause : String(cString: X509_verify_cert_error_string(verdict))))
    }

    /// Nil once the handshake is over, and otherwise why it stopped.
    private func shakeHands() -> Int32? {
        guard SSL_in_init(handle) == 1 else { return nil }
        let before = pipe.unread
        let result = SSL_do_handshake(handle)
        if isServer { handshakeBytes += before - pipe.unread }
        return result == 1 ? nil : SSL_get_error(handle, result)
    }

    /// `SSL_ERROR_NONE` when the input ended with a whole record of data.
    private func read(into plain: inout ByteSlice) -> Int32 {
        withUnsafeTemporaryAllocation(byteCount: Self.recordSize, alignment: 1) { record in
            while true {
                let count = SSL_read(handle, record.baseAddress, Int32(record.count))
                guard count > 0 else { return SSL_get_error(handle, count) }
                plain.add(UnsafeRawBufferPointer(rebasing: record[..<Int(count)]))
                // A read that finds nothing costs about as much as one that decrypts.
                if pipe.unread == 0, SSL_has_pending(handle) == 0 { return SSL_ERROR_NONE }
            }
        }
    }

    /// Frees the buffers that OpenSSL has no use for while it waits for input, and gives the size of the others.
    private func settleBuffers() -> Int {
        guard isEstablished else { return Self.handshakeSize }
        let isBetweenRecords =
            pipe.wanted == Self.recordHeaderSize && String(cString: SSL_rstate_string(handle)) == "RH"
        guard isBetweenRecords else { return Self.recordSize }
        // SSL_MODE_RELEASE_BUFFERS keeps the handshake's write buffer until data has been sent.
        SSL_free_buffers(handle)
        return 0
    }

    /// The result waits for `takeCiphertext`.
    func encrypt(_ plain: UnsafeRawBufferPointer) {
        // A record adds at most 29 bytes.
        pipe.output.reserve(plain.count + 32 * (plain.count / Self.recordSize + 1))
        if !hasFailed, SSL_write(handle, plain.baseAddress, Int32(plain.count)) <= 0 { ERR_clear_error() }
    }

    /// The alert waits for `takeCiphertext`.
    func closeNotify() { if !hasFailed, SSL_shutdown(handle) < 0 { ERR_clear_error() } }

    /// Hands over what OpenSSL wants sent. `send` must not use this session.
    @inline(__always) func takeCiphertext(_ send: (UnsafeRawBufferPointer) -> Void) {
        guard !pipe.output.isEmpty else { return }
        pipe.output.withUnsafeBytes(send)
        pipe.output.removeAll(keepingCapacityUpTo: 512)
    }
}
