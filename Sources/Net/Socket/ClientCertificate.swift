import CTLS
import Primitives

/// The authorities that may certify clients. Threads share it.
package final class ClientAuthority: Sendable {
    nonisolated(unsafe) fileprivate let store: OpaquePointer?

    /// Every certificate in the PEM file is trusted, whether it is a root or not.
    package init(path: String) throws {
        store = X509_STORE_new()
        guard PEMFile.forEachCertificate(at: path, { [store] in X509_STORE_add_cert(store, $1) == 1 }) else {
            throw OperatorError("cannot use the authority \(path): \(takeTLSError()); give a PEM certificate")
        }
    }

    deinit { X509_STORE_free(store) }
}

/// The chain that a client presented, having proved that it holds the leaf's key. It belongs to its connection's loop.
package final class ClientCertificate {
    private struct Verdict {
        let authority: ClientAuthority
        let holdsDuring: Range<Timestamp>
        let result: Result<[String], Malformed>
    }

    /// A session ticket must have room for the chain.
    private static let maximumChainSize: Int = 32 << 10
    private static let maximumIntermediates: Int32 = 6
    private static let maximumVerdicts: Int = 8
    /// A failure is remembered too, or every request could cost a chain's signatures.
    private static let failureLifetime: TimeSpan = .seconds(10)

    private let leaf: OpaquePointer
    /// In DER, one after another.
    private let intermediates: Bytes
    private var verdicts: [Verdict] = []

    /// Makes a server ask for a certificate, and leave judging it for later.
    static func request(in context: OpaquePointer) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nil)
        SSL_CTX_ctrl(context, SSL_CTRL_SET_MAX_CERT_LIST, maximumChainSize, nil)
        // Sessions that began without the question are not resumed.
        let label = "client certificate".bytes
        SSL_CTX_set_session_id_context(context, label, UInt32(label.count))
        SSL_CTX_set_cert_verify_callback(context, { check, _ in ClientCertificate.keepIntermediates(of: check) }, nil)
    }

    /// A resumed session has only the leaf, so the rest of the chain travels in its ticket.
    private static func keepIntermediates(of check: OpaquePointer?) -> Int32 {
        let connection = OpaquePointer(X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()))
        var encoded = Bytes()
        for certificate in members(of: X509_STORE_CTX_get0_untrusted(check)).dropFirst() {
            var start: UnsafeMutablePointer<UInt8>?
            let count = i2d_X509(OpaquePointer(certificate), &start)
            encoded += UnsafeBufferPointer(start: start, count: max(0, Int(count)))
            CRYPTO_free(start, nil, 0)
        }
        return SSL_SESSION_set1_ticket_appdata(SSL_get_session(connection), encoded, encoded.count)
    }

    init?(presentedIn connection: OpaquePointer) {
        guard SSL_is_server(connection) == 1, let leaf = SSL_get1_peer_certificate(connection) else { return nil }
        var start: UnsafeMutableRawPointer?
        var count = 0
        SSL_SESSION_get0_ticket_appdata(SSL_get_session(connection), &start, &count)
        self.leaf = leaf
        intermediates = Bytes(UnsafeRawBufferPointer(start: start, count: count))
    }

    deinit { X509_free(leaf) }

    /// Checks the chain for client authentication, and gives the leaf's DNS, URI and email names. The common name
    /// stands in only where the leaf has no alternative name of any kind. Success is remembered until the chain expires.
    package func verify(against authority: ClientAuthority, at now: Timestamp) -> Result<[String], Malformed> {
        for known in verdicts where known.authority === authority && known.holdsDuring.contains(now) {
            return known.result
        }
        let verdict = judge(against: authority, at: now)
        verdicts = verdicts.filter { $0.authority !== authority }.suffix(Self.maximumVerdicts - 1) + [verdict]
        return verdict.result
    }

    private func judge(against authority: ClientAuthority, at now: Timestamp) -> Verdict {
        let untrusted = decodeIntermediates()
        let check = X509_STORE_CTX_new()
        defer {
            X509_STORE_CTX_free(check)
            OPENSSL_sk_pop_free(untrusted) { X509_free(OpaquePointer($0)) }
            ERR_clear_error()
        }
        func failure(_ why: String) -> Verdict {
            Verdict(
                authority: authority, holdsDuring: now..<now + Self.failureLifetime, result: .failure(Malformed(why)))
        }
        guard check != nil, X509_STORE_CTX_init(check, authority.store, leaf, untrusted) == 1,
            X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_CLIENT) == 1
        else { return failure(takeTLSError()) }
        let rules = X509_STORE_CTX_get0_param(check)
        X509_VERIFY_PARAM_set_flags(rules, UInt(X509_V_FLAG_PARTIAL_CHAIN))
        X509_VERIFY_PARAM_set_time(rules, now.seconds)
        X509_VERIFY_PARAM_set_depth(rules, Self.maximumIntermediates)
        // No SHA-1, and no RSA key under 2,048 bits.
        X509_VERIFY_PARAM_set_auth_level(rules, 2)
        guard X509_verify_cert(check) == 1 else {
            return failure(String(cString: X509_verify_cert_error_string(Int(X509_STORE_CTX_get_error(check)))))
        }
        let expiry = Self.members(of: X509_STORE_CTX_get0_chain(check)).map { Self.expiry(of: OpaquePointer($0)) }.min()
        return Verdict(authority: authority, holdsDuring: now..<max(now, expiry ?? now), result: .success(names))
    }

    private func decodeIntermediates() -> OpaquePointer? {
        let stack = OPENSSL_sk_new_null()
        intermediates.withUnsafeBufferPointer { bytes in
            var next = bytes.baseAddress
            guard let end = next?.advanced(by: bytes.count) else { return }
            while let start = next, start < end, let certificate = d2i_X509(nil, &next, end - start) {
                OPENSSL_sk_push(stack, UnsafeRawPointer(certificate))
            }
        }
        return stack
    }

    private var names: [String] {
        guard X509_get_ext_by_NID(leaf, NID_subject_alt_name, -1) >= 0 else {
            let subject = X509_get_subject_name(leaf)
            let entry = X509_NAME_get_entry(subject, X509_NAME_get_index_by_NID(subject, NID_commonName, -1))
            return entry.flatMap { Self.text(of: X509_NAME_ENTRY_get_data($0)) }.map { [$0] } ?? []
        }
        let list = OpaquePointer(X509_get_ext_d2i(leaf, NID_subject_alt_name, nil, nil))
        defer { GENERAL_NAMES_free(list) }
        return Self.members(of: list).compactMap { name in
            var kind: Int32 = 0
            let value = GENERAL_NAME_get0_value(name.assumingMemoryBound(to: GENERAL_NAME.self), &kind)
            guard [GEN_DNS, GEN_URI, GEN_EMAIL].contains(kind) else { return nil }
            return Self.text(of: value?.assumingMemoryBound(to: ASN1_STRING.self))
        }
    }

    /// Nil for a name that is empty or holds a control character, which could pass for another.
    private static func text(of string: UnsafePointer<ASN1_STRING>?) -> String? {
        var start: UnsafeMutablePointer<UInt8>?
        let count = ASN1_STRING_to_UTF8(&start, string)
        defer { CRYPTO_free(start, nil, 0) }
        let bytes = Bytes(UnsafeBufferPointer(start: start, count: max(0, Int(count))))
        return !bytes.isEmpty && bytes.allSatisfy { $0 >= 0x20 && $0 != 0x7f } ? bytes.text : nil
    }

    private static func expiry(of certificate: OpaquePointer?) -> Timestamp {
        var parts = tm()
        guard ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts) == 1 else { return .distantPast }
        return Timestamp(seconds: timegm(&parts))
    }

    private static func members(of stack: OpaquePointer?) -> [UnsafeMutableRawPointer] {
        (0..<max(0, OPENSSL_sk_num(stack))).compactMap { OPENSSL_sk_value(stack, $0) }
    }
}
