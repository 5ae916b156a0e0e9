import CTLS
import Primitives

/// The files of a certificate chain and its key.
package struct TLSIdentity: Equatable, Sendable {
    package let certificatePath: String
    package let keyPath: String

    package init(certificatePath: String, keyPath: String) {
        self.certificatePath = certificatePath
        self.keyPath = keyPath
    }
}

/// OpenSSL's settings for many connections. Threads share it once it is set up.
private final class TLSContext: @unchecked Sendable {
    let handle: OpaquePointer

    init(method: OpaquePointer?, identity: TLSIdentity?) throws {
        guard let handle = SSL_CTX_new(method) else { throw OperatorError("cannot set up TLS: \(takeTLSError())") }
        self.handle = handle
        shim_configure(handle)

        guard let identity else { return }
        guard PEMFile.useChain(at: identity.certificatePath, in: handle) else {
            throw OperatorError(
                "cannot use the certificate \(identity.certificatePath): \(takeTLSError()); give a PEM chain, leaf first"
            )
        }
        guard PEMFile.useKey(at: identity.keyPath, in: handle)
        else {
            throw OperatorError(
                "cannot use the key \(identity.keyPath): \(takeTLSError()); give the certificate's unencrypted PEM key")
        }
    }

    deinit { SSL_CTX_free(handle) }
}

/// Certificates to serve. The first is the default, and SNI chooses among them.
package final class TLSServer: Sendable {
    private let contexts: [TLSContext]

    /// One set for the process, so that a session resumes on any loop and after a reload.
    private static let ticketKeys: Bytes = .random(80)
    private static let protocols: StaticString = "\u{2}h2\u{8}http/1.1\u{8}http/1.0"

    /// With `requestsClientCertificate` the handshake asks for one, and accepts any or none.
    package init(_ first: TLSIdentity, others: [TLSIdentity] = [], requestsClientCertificate: Bool = false) throws {
        contexts = try ([first] + others).map { try TLSContext(method: TLS_server_method(), identity: $0) }
        for context in contexts.map(\.handle) {
            SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20")
            SSL_CTX_set_ciphersuites(
                context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256")
            shim_set_ticket_keys(context, Self.ticketKeys, Self.ticketKeys.count)
            SSL_CTX_set_alpn_select_cb(context, Self.chooseProtocol, nil)
            shim_on_server_name(context, Self.chooseCertificate, Unmanaged.passUnretained(self).toOpaque())
            if requestsClientCertificate { ClientCertificate.request(in: context) }
        }
    }

    package func session() throws -> TLSSession {
        let session = try TLSSession(context: contexts[0].handle, keeping: self)
        SSL_set_accept_state(session.handle)
        return session
    }

    nonisolated(unsafe) private static let chooseProtocol: SSL_CTX_alpn_select_cb_func = {
        _, chosen, length, offered, count, _ in
        var match: UnsafeMutablePointer<UInt8>?
        let ours = TLSServer.protocols
        guard count > 0,
            SSL_select_next_proto(&match, length, ours.utf8Start, UInt32(ours.utf8CodeUnitCount), offered, count)
                == OPENSSL_NPN_NEGOTIATED
        else {
            // RFC 7301: a client that means to speak something else must not be taken for one that speaks HTTP.
            return SSL_TLSEXT_ERR_ALERT_FATAL
        }
        chosen?.pointee = UnsafePointer(match)
        return SSL_TLSEXT_ERR_OK
    }

    nonisolated(unsafe) private static let chooseCertificate:
        @convention(c) (OpaquePointer?, UnsafeMutablePointer<Int32>?, UnsafeMutableRawPointer?) -> Int32 = {
            connection, _, server in
            guard let server, let name = SSL_get_servername(connection, TLSEXT_NAMETYPE_host_name) else {
                return SSL_TLSEXT_ERR_OK
            }
            let match = Unmanaged<TLSServer>.fromOpaque(server).takeUnretainedValue().contexts.first {
                X509_check_host(SSL_CTX_get0_certificate($0.handle), name, 0, 0, nil) == 1
            }
            if let match { SSL_set_SSL_CTX(connection, match.handle) }
            return SSL_TLSEXT_ERR_OK
        }
}

/// How to reach a TLS server. Its certificate and name are always verified.
package final class TLSClient: Sendable {
    private let context: TLSContext
    private let serverName: String?

    /// With no `authorityPath` the system's authorities are trusted; with one, only it is.
    package init(
        authorityPath: String? = nil, identity: TLSIdentity? = nil, serverName: String? = nil, http2: Bool = false
    ) throws {
        context = try TLSContext(method: TLS_client_method(), identity: identity)
        self.serverName = serverName
        SSL_CTX_set_verify(context.handle, SSL_VERIFY_PEER, nil)
        if http2 { SSL_CTX_set_alpn_protos(context.handle, "\u{2}h2".bytes, 3) }
        let loaded =
            authorityPath.map { PEMFile.trustAuthorities(at: $0, in: context.handle) }
            ?? (SSL_CTX_set_default_verify_paths(context.handle) == 1)
        guard loaded else {
            throw OperatorError(
                "cannot use the authority \(authorityPath ?? "store"): \(takeTLSError()); give a PEM certificate")
        }
    }

    func session(host: String) throws -> TLSSession {
        let session = try TLSSession(context: context.handle, keeping: self)
        let name = serverName ?? host
        SSL_set_connect_state(session.handle)
        let isPinned =
            IPAddress(name) == nil
            ? shim_set_server_name(session.handle, name) == 1 && SSL_set1_host(session.handle, name) == 1
            : X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session.handle), name) == 1
        guard isPinned else { throw SocketError.failed("TLS cannot verify the name \(name): \(takeTLSError())") }
        return session
    }
}

/// The cause of this thread's last OpenSSL failure. The queue is left empty.
func takeTLSError() -> String {
    defer { ERR_clear_error() }
    return ERR_reason_error_string(ERR_get_error()).map { String(cString: $0) } ?? "it cannot be read"
}
