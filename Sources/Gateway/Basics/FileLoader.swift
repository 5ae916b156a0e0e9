import Policy
import Primitives

/// Turns the files that a policy names into keys and roots. Each failure is noted at its place in the policy.
package struct FileLoader {
    private static let keyInPlaceOfPath: String = "this looks like a key, not a path; save it in a file, and name that"

    package private(set) var errors: PolicyError
    private let readFile: (String) throws -> Bytes
    /// Damage in the files that a library is about to open. It is told only if the library refuses them.
    private var suspected: [(file: FileReference, mistake: FileMistake)] = []

    /// No failure is noted at the places in `ignored`.
    package init(ignoring ignored: Set<Position> = [], reading readFile: @escaping (String) throws -> Bytes) {
        errors = PolicyError(ignoring: ignored)
        self.readFile = readFile
    }

    package mutating func attempt<Value>(at position: Position?, _ load: () throws -> Value) -> Value? {
        defer { suspected = [] }
        do { return try load() } catch {
            if suspected.isEmpty { errors.add("\(error)", at: position ?? .nowhere) }
            for (file, mistake) in suspected {
                errors.add(mistake.text, at: Position(file: file.path, line: mistake.line, column: mistake.column))
            }
            return nil
        }
    }

    /// A `FileMistake` that `parse` throws is noted at its place in that file.
    package mutating func read<Value>(_ file: FileReference, fix: String, _ parse: (Bytes) throws -> Value?) -> Value? {
        suspected = []
        let bytes = attempt(at: file.position) { [readFile] in
            do { return try readFile(file.path) } catch {
                throw OperatorError(file.looksLikeSecret ? Self.keyInPlaceOfPath : "\(error); \(fix)")
            }
        }
        guard let bytes else { return nil }
        var failure: any Error = OperatorError("\(file.path) holds something else; \(fix)")
        do {
            if let value = try parse(bytes) { return value }
            failure = PEM.mistake(in: bytes) ?? failure
        } catch { failure = error }
        if let mistake = failure as? FileMistake { suspected = [(file, mistake)] }
        return attempt(at: file.position) { () throws -> Value in throw failure }
    }

    /// For files that a library opens by their paths, and whose names its errors would repeat.
    package mutating func areReadable(_ files: [FileReference?]) -> Bool {
        let named = files.compactMap { $0 }
        let contents = named.compactMap { read($0, fix: "give a file in PEM") { $0 } }
        guard contents.count == named.count else { return false }
        suspected = zip(named, contents).compactMap { file, bytes in PEM.mistake(in: bytes).map { (file, $0) } }
        return true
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

    /// For `extra_roots`. A certificate from further down a chain would make every chain that holds it fail.
    package mutating func extraRoots(_ files: [FileReference]) -> [Certificate] {
        files.flatMap { file in
            let found = roots([file]) ?? []
            let checked = attempt(at: file.position) {
                for root in found {
                    guard root.subject.encoded == root.issuer.encoded else {
                        throw OperatorError("\(file.path) holds a certificate that is no root; keep the roots alone")
                    }
                    guard PublicKey.decode(root.publicKeyInfo) != nil else {
                        throw OperatorError("\(file.path) holds a kind of key that this version cannot check; upgrade")
                    }
                }
                return found
            }
            return checked ?? []
        }
    }
}
