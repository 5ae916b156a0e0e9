import Primitives

/// A key with its certificate, which can certify other keys.
package struct Issuer: Sendable {
    /// What a new certificate says.
    package struct Template {
        package var subject: [(ObjectID, String)]
        package var isAuthority: Bool = false
        package var notBefore: Timestamp = Timestamp(seconds: 1_577_836_800)
        package var notAfter: Timestamp = Timestamp(seconds: 2_524_607_999)
        package var serial: Int = .random(in: 1 << 32...Int.max)
        package var extensions: [(ObjectID, Bytes)] = []

        package init(name: String, isAuthority: Bool = false) {
            subject = [("2.5.4.3", name)]
            self.isAuthority = isAuthority
        }

        fileprivate var encodedSubject: Bytes {
            DER.sequence(
                subject.map {
                    DER.set([DER.sequence(DER.identifier($0), DER.element([$0 == "2.5.4.5" ? 19 : 12], $1.bytes))])
                })
        }
    }

    package let key: PrivateKey
    package let certificate: Certificate

    package init(key: PrivateKey, certificate: Certificate) {
        self.key = key
        self.certificate = certificate
    }

    package init(root name: String, kind: PrivateKey.Kind = .p384) throws {
        let key = try PrivateKey(generating: kind)
        let template = Template(name: name, isAuthority: true)
        self.init(
            key: key,
            certificate: try Self.sign(template, publicKey: key.publicDER, issuer: template.encodedSubject, with: key))
    }

    package func certify(_ publicKey: Bytes, _ template: Template) throws -> Certificate {
        try Self.sign(template, publicKey: publicKey, issuer: Bytes(certificate.subject.encoded), with: key)
    }

    package func issue(_ template: Template, kind: PrivateKey.Kind = .p256) throws -> Issuer {
        let key = try PrivateKey(generating: kind)
        return Issuer(key: key, certificate: try certify(key.publicDER, template))
    }

    private static func sign(_ template: Template, publicKey: Bytes, issuer: Bytes, with key: PrivateKey) throws
        -> Certificate
    {
        let algorithm =
            key.isRSA
            ? DER.sequence(DER.identifier("1.2.840.113549.1.1.11"), [5, 0])
            : DER.sequence(DER.identifier("1.2.840.10045.4.3.2"))
        let constraints = DER.sequence(
            DER.identifier("2.5.29.19"), DER.boolean(true),
            DER.octets(DER.sequence(template.isAuthority ? [DER.boolean(true)] : [])))
        let extensions = [constraints] + template.extensions.map { DER.sequence(DER.identifier($0), DER.octets($1)) }
        let body = DER.sequence(
            DER.explicit(0, DER.integer(2)), DER.integer(template.serial), algorithm, issuer,
            DER.sequence(DER.time(template.notBefore), DER.time(template.notAfter)), template.encodedSubject, publicKey,
            DER.explicit(3, DER.sequence(extensions)))
        return try Certificate(der: DER.sequence(body, algorithm, DER.element([3], [0] + key.sign(body))))
    }
}
