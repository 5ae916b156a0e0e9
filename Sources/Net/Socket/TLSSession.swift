import CTLS
import Primitives

/// One TLS connection as a filter over bytes; it never touches a socket.
package final class TLSSession {
    let handle: OpaquePointer
    private let incoming: OpaquePointer?
    private let outgoing: OpaquePointer?
    /// OpenSSL's callbacks point at it, and a reload may drop every other reference.
    private let settings: AnyObject
    private(set) var hasFailed: Bool = false
    /// To be read only after the handshake.
    private(set) lazy var clientCertificate: ClientCertificate? = ClientCertificate(presentedIn: handle)

    init(context: OpaquePointer, keeping settings: AnyObject) throws {
        guard let handle = SSL_new(context) else { throw SocketError.failed("TLS: \(takeTLSError())") }
        self.handle = handle
        self.settings = settings
        incoming = BIO_new(BIO_s_mem())
        outgoing = BIO_new(BIO_s_mem())
        SSL_set_bio(handle, incoming, outgoing)
    }

    deinit { SSL_free(handle) }

    var hasReceivedCloseNotify: Bool { SSL_get_shutdown(handle) & SSL_RECEIVED_SHUTDOWN != 0 }
    var isEstablished: Bool { SSL_is_init_finished(handle) == 1 }

    /// Feeds the handshake or decrypts. The result is why the session is over, if it is.
    func decrypt(_ ciphertext: UnsafeRawBufferPointer, into plain: inout ByteSlice) -> SocketError? {
        if !ciphertext.isEmpty { BIO_write(incoming, ciphertext.baseAddress, Int32(ciphertext.count)) }
        let status = withUnsafeTemporaryAllocation(byteCount: 16384, alignment: 1) { record in
            while true {
                let count = SSL_read(handle, record.baseAddress, Int32(record.count))
                guard count > 0 else { return SSL_get_error(handle, count) }
                plain.add(UnsafeRawBufferPointer(rebasing: record[..<Int(count)]))
                // A read that finds nothing costs about as much as one that decrypts.
                if BIO_ctrl_pending(incoming) == 0, SSL_has_pending(handle) == 0 { return SSL_ERROR_WANT_READ }
            }
        }
        if status == SSL_ERROR_WANT_READ { return nil }
        if status == SSL_ERROR_ZERO_RETURN { return .closed }
        hasFailed = true
        let verdict = SSL_get_verify_result(handle)
        let cause = takeTLSError()
        return .failed(
            "TLS: " + (verdict == X509_V_OK ? cause : String(cString: X509_verify_cert_error_string(verdict))))
    }

    func encrypt(_ plain: UnsafeRawBufferPointer) -> Bytes {
        if !hasFailed, SSL_write(handle, plain.baseAddress, Int32(plain.count)) <= 0 { ERR_clear_error() }
        return takeCiphertext()
    }

    package func closeNotify() -> Bytes {
        if !hasFailed, SSL_shutdown(handle) < 0 { ERR_clear_error() }
        return takeCiphertext()
    }

    /// What OpenSSL wants sent.
    func takeCiphertext() -> Bytes {
        let pending = BIO_ctrl_pending(outgoing)
        guard pending > 0 else { return [] }
        return Bytes(unsafeUninitializedCapacity: pending) { buffer, count in
            count = max(0, Int(BIO_read(outgoing, buffer.baseAddress, Int32(pending))))
        }
    }
}
