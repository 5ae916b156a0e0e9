import Policy
import Primitives

/// The members of an endpoint's JSON body. One of the wrong type is refused, never taken for absent.
package struct RequestFields {
    /// Enough for the longest chain beside the longest integrity token.
    private static let maximumSize: Int = 128 << 10

    private let json: JSON

    package init(of context: RequestContext, using bodies: BodyReader) async throws(Failure) {
        let body = try await bodies.wholeBody(of: context, limit: Self.maximumSize)
        do { json = try JSON(parsing: body) } catch {
            throw Failure(.requestMalformed, "body", "expected a JSON body: \(error)")
        }
        guard json.members != nil else { throw Failure(.requestMalformed, "body", "expected a JSON object") }
    }

    package var device: StatedDevice { StatedDevice(json["device"]) }

    package func text(_ name: String) throws(Failure) -> String {
        guard let text = try optionalText(name) else { throw Self.malformed(name, "text") }
        return text
    }

    package func optionalText(_ name: String) throws(Failure) -> String? {
        guard json[name] == .null || json[name].string != nil else { throw Self.malformed(name, "text") }
        return (json[name].string?.trimmed).flatMap { $0.isEmpty ? nil : $0 }
    }

    func optionalCount(_ name: String) throws(Failure) -> Int? {
        guard json[name] == .null || json[name].int ?? 0 > 0 else {
            throw Self.malformed(name, "a positive whole number")
        }
        return json[name].int.map { min($0, 1 << 31) }
    }

    func optionalNumber(_ name: String, in range: ClosedRange<Int>) throws(Failure) -> Int? {
        guard json[name] == .null || json[name].int.map(range.contains) == true else {
            throw Self.malformed(name, "a whole number from \(range.lowerBound) to \(range.upperBound)")
        }
        return json[name].int
    }

    package func optionalTexts(_ name: String) throws(Failure) -> [String] {
        guard json[name] == .null || json[name].array?.count == json[name].strings.count else {
            throw Self.malformed(name, "a list of texts")
        }
        return json[name].strings
    }

    private static func malformed(_ name: String, _ kind: String) -> Failure {
        Failure(.requestMalformed, "body", "expected \(kind) in `\(name)`")
    }
}
