@_exported import Primitives
@_exported import Simulator

/// A parser, some sound inputs for it, and what must hold for any input.
package struct FuzzTarget {
    /// Something that must hold and did not. A parser's own refusal is no finding.
    package struct Finding: Error, CustomStringConvertible {
        package let description: String
    }

    package let name: String
    package let seeds: [Bytes]
    /// Says whether the parser took the input.
    package let accepts: (Bytes) throws -> Bool

    /// Evidence is made and verified at this time, so that a corpus stays good.
    static let now: Timestamp = Timestamp(seconds: 1_780_000_000)

    package static func all(in simulation: Simulation) throws -> [FuzzTarget] {
        let evidence = try SeedEvidence(simulation)
        return [
            .request(evidence), .response, .chunked, .cbor(evidence), .ber(evidence), .json(evidence),
            try .jose(evidence), try .attestation(evidence), .keyDescription(evidence), try .path,
            .includedFile, try .cases, .openAPI,
            .policy(simulation), try .importFile(evidence), .text(evidence), try .graphQL, .methodFields, .countedValue,
            .stats, .installIDs, .traceParent, .pkcs11URI, try .credentials(simulation), .vendorReplies,
            try .settings, .provisioningRecord, .abuse,
        ]
    }
}

func require(_ holds: Bool, _ what: @autoclosure () -> String) throws {
    guard holds else { throw FuzzTarget.Finding(description: what()) }
}

extension Array where Element == UInt8 {
    /// The bytes as a network might deliver them, cut where their own values say.
    var inPieces: [ByteSlice] {
        var pieces = [ByteSlice]()
        var rest = slice
        while let first = rest.first {
            let length = 1 + (Int(first) + count) % (7 + count / 32)
            pieces.append(rest.prefix(length))
            rest = rest.dropFirst(length)
        }
        return pieces
    }
}
