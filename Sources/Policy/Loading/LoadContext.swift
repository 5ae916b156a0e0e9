import Primitives

/// What reading one policy shares.
final class LoadContext {
    let inputs: PolicyInputs
    var errors: PolicyError = PolicyError()
    /// Kept only when a test asks for it.
    var vocabulary: PolicyVocabulary?
    /// By path. Each is read once, so that all its uses agree.
    var secretFiles: [String: String] = [:]
    /// Of the included files' texts, in order.
    var includedDigest: Bytes = []
    private(set) var unchecked: [Position: UncheckedValue] = [:]
    private var isReadingRules: Bool = false

    init(_ inputs: PolicyInputs) { self.inputs = inputs }

    var excusesAbsence: Bool { !inputs.needsSecrets && !isReadingRules }

    /// For values that decide a request, which even a pipeline must supply.
    func readingRules<Result>(_ read: () -> Result) -> Result {
        let before = isReadingRules
        isReadingRules = true
        defer { isReadingRules = before }
        return read()
    }

    /// For values that say where the store is and what it keeps.
    func readingStore<Result>(_ read: () -> Result) -> Result { inputs.needsStore ? readingRules(read) : read() }

    /// Reports a variable or file that is absent. True if it is excused, and then nothing more is told of that value.
    func noteAbsence(_ cause: String, fix: String, at position: Position) -> Bool {
        guard excusesAbsence else {
            errors.ignored.remove(position)
            errors.add(
                "\(cause); \(inputs.needsSecrets || inputs.needsStore ? fix : "supply it, since it decides requests")",
                at: position)
            return false
        }
        errors.ignored.insert(position)
        if unchecked[position] == nil { unchecked[position] = UncheckedValue(position: position, cause: cause) }
        return true
    }
}

/// The keys that the loader looks for and the words that it accepts, which a test holds the JSON Schema to.
package struct PolicyVocabulary {
    /// Such as `routes.cors.origins`. A name of the operator's choosing is `*`, and lists do not show.
    package internal(set) var keyPaths: Set<String> = []
    /// By key path.
    package internal(set) var choices: [String: Set<String>] = [:]
}
