import Policy
import Primitives

/// Turns the files that a policy names into keys and roots. Each failure is noted at its place in the policy.
package struct FileLoader {
    private static let keyInPlaceOfPath: String = "this looks like a key, not a path; save it in a file, and name that"

    package private(set) var errors: PolicyError
    private let readFile: (String) throws -> Bytes

    /// No failure is noted at the places in `ignored`.
    package init(ignoring ignored: Set<Position> = [], reading readFile: @escaping (String) throws -> Bytes) {
        errors = PolicyError(ignoring: ignored)
        self.readFile = readFile
    }

    package mutating func attempt<Value>(at position: Position?, _ load: () throws -> Value) -> Value? {
        do { return try load() } catch {
            errors.add("\(error)", at: position ?? .nowhere)
            return nil
        }
    }

    package mutating func read<Value>(_ file: FileReference, fix: String, _ parse: (Bytes) throws -> Value?) -> Value? {
        attempt(at: file.position) { [readFile] in
            let bytes: Bytes
            do { bytes = try readFile(file.path) } catch {
                throw OperatorError(file.looksLikeSecret ? Self.keyInPlaceOfPath : "\(error); \(fix)")
            }
            guard let value = try parse(bytes) else { throw OperatorError("\(file.path) holds something else; \(fix)") }
            return value
        }
    }

    /// For files that a library opens by their paths, and whose names its errors would repeat.
    package mutating func areReadable(_ files: [FileReference?]) -> Bool {
        files.compactMap { $0 }.map { read($0, fix: "give a file in PEM") { _ in true } }.allSatisfy { $0 == true }
    }

    package mutating func p256Key(_ file: FileReference) -> PrivateKey? {
        read(file, fix: "give a P-256 private key in PEM, such as a .p8 file or one from `attestgate keygen`") {
            (try? PrivateKey(pem: $0)).flatMap { $0.p256 == nil ? nil : $0 }
        }
    }

    /// Nil when the policy names none.
    package mutating func roots(_ files: [FileReference]) -> [Certificate]? {
        guard !files.isEmpty else { return nil }
        return files.flatMap { file in
            read(file, fix: "give certificates in PEM") {
                (try? Certificate.all(inPEM: $0.text)).flatMap { $0.isEmpty ? nil : $0 }
            } ?? []
        }
    }
}
