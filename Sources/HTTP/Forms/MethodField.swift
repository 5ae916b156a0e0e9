import Primitives

/// The methods that a body names in `_method` fields, which Rails, Laravel and others run in place of a POST.
package struct BodyMethods: Equatable, Sendable {
    private static let maximumCount: Int = 4

    /// In upper case.
    package private(set) var named: [String] = []
    /// Servers could find a method in it that was not found here.
    package var isUnknown: Bool = false

    package init() {}

    package var isEmpty: Bool { named.isEmpty && !isUnknown }

    mutating func add(_ value: some ByteSource) {
        let method = value.slice.trimmed
        guard !method.isEmpty, !named.contains(method.text.uppercased()) else { return }
        guard named.count < Self.maximumCount, method.count <= 32, method.isToken else {
            isUnknown = true
            return
        }
        named.append(method.text.uppercased())
    }
}

package enum MethodField {
    /// Rack drops brackets around a name, PHP drops leading spaces and turns `.` and `[` into `_`, Express takes the
    /// first of a list, and Slim writes `_METHOD`.
    package static func isName(_ name: ByteSlice) -> Bool {
        let name = name.prefix { $0 != 0 }
        let stem = withoutPadding(name)
        if stem.startsIgnoringCase(with: "_method") || stem.startsIgnoringCase(with: ".method") {
            return stem.dropFirst(7).first.map { $0.is("[") || $0.is("]") } ?? true
        }
        return name.trimmed.equalsIgnoringCase("[method")
    }

    static func withoutPadding(_ name: ByteSlice) -> ByteSlice { name.drop { $0.isBlank || $0.is("[") || $0.is("]") } }
}
