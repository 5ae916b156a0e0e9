import Synchronization

/// An X.509 certificate. Only its outline is read; an extension is parsed when someone asks for it, because
/// genuine phones carry broken ones. OpenSSL checks the signatures, over the bytes as they were written.
public struct Certificate: Sendable {
    package static let maximumSize: Int = 16 << 10

    /// The whole certificate, as it was given.
    public let der: Bytes
    /// The DER SubjectPublicKeyInfo.
    public let publicKeyInfo: Bytes
    package let serial: ByteSlice
    package let issuer: BER
    package let subject: BER
    private let validity: BER
    private let signed: ByteSlice
    private let algorithm: ObjectID
    private let signature: Bytes
    private let extensions: [ObjectID: Bytes]

    /// Reads a certificate of at most 16 KiB, or throws `Malformed`. Nothing is verified.
    public init(der: Bytes) throws {
        guard der.count <= Self.maximumSize else { throw Malformed("a certificate is larger than 16 KiB") }
        let whole = try BER(decoding: der)
        let top = try whole.children(atLeast: 3)
        let fields = Array(try top[0].children().drop { $0.contextTag == 0 })
        guard whole.is(.sequence), top.count == 3, top[1].is(.sequence), fields.count >= 6
        else { throw Malformed("not a certificate") }
        self.der = der
        serial = fields[0].content
        issuer = fields[2]
        validity = fields[3]
        subject = fields[4]
        publicKeyInfo = Bytes(fields[5].encoded)
        signed = top[0].encoded
        signature = Bytes(try top[2].bits())
        algorithm = try top[1].inner().objectIdentifier()
        guard try algorithm == fields[1].inner().objectIdentifier() else {
            throw Malformed("a certificate names two signature algorithms")
        }
        var found: [ObjectID: Bytes] = [:]
        for entry in try fields.first(where: { $0.contextTag == 3 })?.inner().children() ?? [] {
            let parts = try entry.children(atLeast: 2)
            guard try found.updateValue(parts[parts.count - 1].octets(), forKey: parts[0].objectIdentifier()) == nil
            else { throw Malformed("a certificate repeats an extension") }
        }
        extensions = found
    }

    /// Every certificate in PEM text, in order.
    public static func all(inPEM text: String) throws -> [Certificate] {
        try PEM.blocks("CERTIFICATE", in: text).map(Certificate.init(der:))
    }

    package var pem: String { PEM.block("CERTIFICATE", der) }
    package var p256Key: P256PublicKey? { P256PublicKey(der: publicKeyInfo) }

    /// Lower-case hex without leading zeros, as Google's revocation list writes it.
    public var serialNumber: String { String(serial.hex.drop { $0 == "0" }) }

    /// The dates as written; the end may come before the start.
    package func dates() throws -> (notBefore: Timestamp, notAfter: Timestamp) {
        let pair = try validity.children(atLeast: 2)
        return (try pair[0].time(), try pair[1].time())
    }

    /// The dates, each moved outwards by the allowance for clock skew.
    package func datesWithSkew() throws -> (notBefore: Timestamp, notAfter: Timestamp) {
        let written = try dates()
        return (written.notBefore - .clockSkew, written.notAfter + .clockSkew)
    }

    package func extensionValue(_ id: ObjectID) -> Bytes? { extensions[id] }

    package var isAuthority: Bool {
        guard let value = extensions["2.5.29.19"] else { return false }
        return (try? BER(decoding: value).inner().boolean()) == true
    }

    /// The subject's attributes in order.
    package var subjectAttributes: [(type: ObjectID, value: String)] {
        let attributes = try? subject.children().flatMap { try $0.children() }.map { try $0.children(atLeast: 2) }
        return (attributes ?? []).compactMap { try? ($0[0].objectIdentifier(), $0[1].content.text) }
    }

    private static let algorithms: [ObjectID: (isRSA: Bool, hash: HashAlgorithm)] = [
        "1.2.840.113549.1.1.11": (true, .sha256), "1.2.840.113549.1.1.12": (true, .sha384),
        "1.2.840.113549.1.1.13": (true, .sha512), "1.2.840.10045.4.3.2": (false, .sha256),
        "1.2.840.10045.4.3.3": (false, .sha384), "1.2.840.10045.4.3.4": (false, .sha512),
    ]

    /// The identifier of the algorithm that it is signed with, if that is none of those above.
    package var unknownAlgorithm: String? { Self.algorithms[algorithm] == nil ? algorithm.dotted : nil }

    fileprivate func isSigned(by key: PublicKey) -> Bool {
        guard let scheme = Self.algorithms[algorithm], scheme.isRSA == key.isRSA else { return false }
        return key.verifies(signature, over: signed, hash: scheme.hash)
    }
}

/// Checks one link of a chain, and remembers the links between authorities, which every phone sends again.
package final class LinkChecker: Sendable {
    private let links: Mutex<BoundedCache<Fingerprint, Bool>> = Mutex(BoundedCache(capacity: 2048))
    private let keys: Mutex<BoundedCache<Bytes, PublicKey>> = Mutex(BoundedCache(capacity: 512))

    package init() {}

    /// Whether `issuer`'s key signed `certificate`. Names and dates are the caller's to check.
    package func isSigned(_ certificate: Certificate, by issuer: Certificate, remember: Bool) -> Bool {
        let link = Fingerprint(of: (certificate.der + issuer.publicKeyInfo).slice)
        if links.withLock({ $0.value(for: link) }) != nil { return true }
        let info = issuer.publicKeyInfo
        guard let key = keys.withLock({ $0.value(for: info) }) ?? PublicKey.decode(info), certificate.isSigned(by: key)
        else { return false }
        keys.withLock { $0.insert(key, for: info) }
        if remember { links.withLock { $0.insert(true, for: link) } }
        return true
    }
}

/// Where an Android chain has the certificate of its attestation key.
package func attestationIndex(inChainOf count: Int, isRemote: Bool) -> Int { max(1, count - (isRemote ? 4 : 3)) }
