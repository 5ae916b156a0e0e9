import COpenSSL

/// A hash function. Each is fetched once, because OpenSSL 3 otherwise looks it up by name on every call.
package struct HashAlgorithm: @unchecked Sendable {
    let handle: OpaquePointer?

    package static let sha256: HashAlgorithm = HashAlgorithm(handle: EVP_MD_fetch(nil, "SHA256", nil))
    package static let sha384: HashAlgorithm = HashAlgorithm(handle: EVP_MD_fetch(nil, "SHA384", nil))
    package static let sha512: HashAlgorithm = HashAlgorithm(handle: EVP_MD_fetch(nil, "SHA512", nil))
}

/// SHA-256 over data that arrives in pieces.
package final class SHA256 {
    private let context: OpaquePointer? = EVP_MD_CTX_new()

    package init() { require(EVP_DigestInit_ex(context, HashAlgorithm.sha256.handle, nil)) }

    deinit { EVP_MD_CTX_free(context) }

    package func add(_ bytes: some ByteSource) {
        require(bytes.slice.withUnsafeBytes { EVP_DigestUpdate(context, $0.baseAddress, $0.count) })
    }

    package func finish() -> Bytes {
        var digest = Bytes(repeating: 0, count: 32)
        require(EVP_DigestFinal_ex(context, &digest, nil))
        return digest
    }
}

/// A SHA-256 value held inline, which takes no allocation, and keys a cache without keeping what was hashed.
@usableFromInline package struct Fingerprint: Hashable, Sendable {
    /// Takes what is to be hashed, piece by piece.
    package struct Input: ~Copyable {
        fileprivate var state: SHA256_CTX = SHA256_CTX()

        package mutating func add(_ piece: Span<UInt8>) {
            require(piece.withUnsafeBytes { shim_sha256_add(&state, $0.baseAddress, $0.count) })
        }

        package mutating func add(bytes piece: borrowing ByteSlice) { piece.withSpan { add($0) } }
        package mutating func add(text: borrowing String) { text.withSpan { add($0) } }
    }

    @usableFromInline var words: (UInt64, UInt64, UInt64, UInt64) = (0, 0, 0, 0)

    package init(of bytes: borrowing ByteSlice) {
        withUnsafeMutableBytes(of: &words) { digest in
            require(bytes.withUnsafeBytes { shim_sha256($0.baseAddress, $0.count, digest.baseAddress) })
        }
    }

    package init(ofPieces feed: (inout Input) -> Void) {
        var input = Input()
        require(shim_sha256_begin(&input.state))
        feed(&input)
        withUnsafeMutableBytes(of: &words) { require(shim_sha256_end(&input.state, $0.baseAddress)) }
    }

    @inlinable package func withSpan<Value>(_ body: (Span<UInt8>) -> Value) -> Value {
        withUnsafeBytes(of: words) { body($0.assumingMemoryBound(to: UInt8.self).span) }
    }

    package var bytes: Bytes { withSpan { Bytes(copying: $0) } }

    /// Whether `text` is this value in base64, in either alphabet, padded or not.
    package func isSpelled(inBase64 text: String) -> Bool {
        withSpan { own in text.withSpan { $0.isBase64(of: own) } }
    }

    @inlinable package static func == (left: Fingerprint, right: Fingerprint) -> Bool { left.words == right.words }
    @inlinable package func hash(into hasher: inout Hasher) { hasher.combine(words.0) }
}

extension ByteSource {
    package var sha256: Bytes {
        var digest = Bytes(zeros: 32)
        require(slice.withUnsafeBytes { shim_sha256($0.baseAddress, $0.count, &digest) })
        return digest
    }

    /// Redis names a script by this. It protects nothing.
    package var sha1: Bytes {
        var digest = Bytes(repeating: 0, count: 20)
        require(slice.withUnsafeBytes { EVP_Digest($0.baseAddress, $0.count, &digest, nil, EVP_sha1(), nil) })
        return digest
    }

    package func hmacSHA256(key: Bytes) -> Bytes {
        var code = Bytes(repeating: 0, count: 32)
        var message = Bytes(slice)
        let made = HMAC(HashAlgorithm.sha256.handle, key, Int32(key.count), &message, message.count, &code, nil)
        require(made == nil ? 0 : 1)
        return code
    }

    /// Compares in a time that does not depend on where the two differ.
    package func equalsSecret(_ other: some ByteSource) -> Bool { CRYPTO_memcmp(sha256, other.sha256, 32) == 0 }
}

extension Array where Element == UInt8 {
    package static func random(_ count: Int) -> Bytes {
        var bytes = Bytes(repeating: 0, count: count)
        require(RAND_bytes(&bytes, Int32(count)))
        return bytes
    }
}

/// Hashing and drawing random bytes fail only when OpenSSL itself is broken; going on would mean using zeros.
private func require(_ status: Int32) { precondition(status == 1, "OpenSSL cannot hash or draw random bytes") }

/// Whether a call succeeded. A failure's entry is cleared, or it would be blamed on this thread's next TLS call.
func succeeded(_ status: Int32) -> Bool {
    if status != 1 { ERR_clear_error() }
    return status == 1
}
