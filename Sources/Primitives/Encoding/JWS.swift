/// A compact JSON Web Signature, split but not yet believed.
package struct JWS: Sendable {
    package let headerSegment: ByteSlice
    private let payloadSegment: ByteSlice
    package let signingInput: ByteSlice
    package let signature: Bytes

    package init(_ compact: some ByteSource) throws {
        let text = compact.slice
        guard let first = text.indexOf(UInt8(ascii: ".")), let last = text[(first + 1)...].indexOf(UInt8(ascii: ".")),
            let signature = text[(last + 1)...].strictBase64URLDecoded
        else { throw Malformed("not a compact JWS") }
        headerSegment = text[..<first]
        payloadSegment = text[(first + 1)..<last]
        signingInput = text[..<last]
        self.signature = signature
    }

    /// For a signer that pads each segment with `=`, and signs them so.
    package init(padded compact: ByteSlice) throws {
        let bare = try JWS(compact.filter { !$0.is("=") })
        headerSegment = bare.headerSegment
        payloadSegment = bare.payloadSegment
        signingInput = compact[..<(compact.lastIndex { $0.is(".") } ?? compact.startIndex)]
        signature = bare.signature
    }

    /// The header, which must name `algorithm` and ask for no extension.
    package func header(algorithm: String = "ES256") throws -> JSON {
        let header = try uncheckedHeader()
        guard header["alg"].string == algorithm else { throw Malformed("the algorithm is not \(algorithm)") }
        return header
    }

    /// The header, whatever algorithm it names. It must ask for no extension.
    package func uncheckedHeader() throws -> JSON {
        let header = try Self.object(in: headerSegment)
        guard header["crit"] == .null else { throw Malformed("the header names a critical extension") }
        return header
    }

    package func payload() throws -> JSON { try Self.object(in: payloadSegment) }

    package func isSigned(by key: P256Verifier) -> Bool { key.verifies(raw: signature, over: signingInput) }

    package static func object(in segment: ByteSlice) throws -> JSON {
        guard let bytes = segment.strictBase64URLDecoded else { throw Malformed("a segment is not base64url") }
        let json = try JSON(parsing: bytes)
        guard json.members != nil else { throw Malformed("a segment is not a JSON object") }
        return json
    }

    /// Signs with ES256 or RS256, whichever fits the key; `header` must name the same.
    package static func sign(header: JSON, payload: JSON, with key: PrivateKey) throws -> String {
        let input = header.encoded.base64URL + "." + payload.encoded.base64URL
        let signature = try key.sign(input)
        return input + "." + (key.p256 == nil ? signature : try ECDSASignature.raw(fromDER: signature)).base64URL
    }
}
