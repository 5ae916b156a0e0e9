import Primitives

/// The normalizations that an upstream may take with a path. Each server takes its own mixture of them.
struct PathNormalization: OptionSet, Hashable, Sendable {
    let rawValue: UInt8

    static let foldCase: PathNormalization = PathNormalization(rawValue: 1)
    static let mergeSlashes: PathNormalization = PathNormalization(rawValue: 2)
    static let dropTrailingSlash: PathNormalization = PathNormalization(rawValue: 4)
    static let dropParameters: PathNormalization = PathNormalization(rawValue: 8)
    /// Within each segment, after splitting.
    static let decodeSegments: PathNormalization = PathNormalization(rawValue: 16)
    /// Before splitting, so that `%2F` and `%3B` take effect. With the above, the path is decoded twice.
    static let decodeWhole: PathNormalization = PathNormalization(rawValue: 32)
    /// Parameters go before the whole is decoded, as in servlet containers.
    static let dropParametersFirst: PathNormalization = PathNormalization(rawValue: 64)

    /// Spring trims each segment, and a pattern that ends in `$` lets a final line feed pass.
    static let trimBlanks: PathNormalization = PathNormalization(rawValue: 128)
    static let all: PathNormalization = PathNormalization(rawValue: 255)

    init(rawValue: UInt8) { self.rawValue = rawValue }

    /// The normalizations that could make a difference to this path.
    init(affecting path: ByteSlice) {
        var found: PathNormalization = []
        var previous: UInt8 = 0
        for byte in path {
            if byte.is("/"), previous.is("/") { found.insert(.mergeSlashes) }
            if byte != byte.lowercased || byte >= 0x80 { found.insert(.foldCase) }
            if byte.is(";") { found.formUnion([.dropParameters, .mergeSlashes, .dropTrailingSlash]) }
            if byte.is("%") { found.insert(.decodeSegments) }
            if byte <= 0x20 { found.insert(.trimBlanks) }
            previous = byte
        }
        if previous.is("/") { found.insert(.dropTrailingSlash) }
        if found.contains(.decodeSegments), case let decoded = path.percentDecoded, decoded.count < path.count {
            let isStructure = { (byte: UInt8) in byte.is("/") || byte.is(";") }
            // Each level of decoding is shorter than the last, and `hasUnsafeSegments` has bounded their number.
            let inner = PathNormalization(affecting: decoded[...])
            found.formUnion(inner)
            if inner.contains(.decodeSegments) || decoded.count(where: isStructure) != path.count(where: isStructure) {
                found.formUnion(found.contains(.dropParameters) ? [.decodeWhole, .dropParametersFirst] : .decodeWhole)
            }
        }
        self = found
    }

    /// Every mixture of these normalizations, none included.
    var mixtures: [PathNormalization] {
        (0...rawValue).filter { $0 & ~rawValue == 0 }.map(PathNormalization.init(rawValue:))
    }

    /// The segments of `path`, which starts with a slash.
    func segments(of path: ByteSlice) -> [ByteSlice] {
        func split(_ path: ByteSlice) -> [ByteSlice] {
            var segments = [ByteSlice]()
            var rest = path.dropFirst()
            segments.reserveCapacity(4)
            while let slash = rest.indexOf(UInt8(ascii: "/")) {
                segments.append(rest[..<slash])
                rest = rest[(slash + 1)...]
            }
            segments.append(rest)
            return segments
        }
        func bare(_ segment: ByteSlice) -> ByteSlice { segment.prefix { !$0.is(";") } }
        if isEmpty { return split(path) }
        var path = path
        if contains(.dropParametersFirst) { path = ByteSlice(split(path).flatMap { [UInt8(ascii: "/")] + bare($0) }) }
        var segments = split(contains(.decodeWhole) ? path.percentDecoded[...] : path)
        if contains(.dropParameters) { segments = segments.map(bare) }
        if contains(.decodeSegments) { segments = segments.map { $0.percentDecoded[...] } }
        if contains(.trimBlanks) { segments = segments.map(Self.trimmed) }
        if contains(.foldCase) { segments = segments.map(Self.folded) }
        if contains(.mergeSlashes) { segments = segments.dropLast().filter { !$0.isEmpty } + segments.suffix(1) }
        while contains(.dropTrailingSlash), segments.last?.isEmpty == true { segments.removeLast() }
        return segments
    }

    private static func trimmed(_ segment: ByteSlice) -> ByteSlice {
        guard let last = segment.lastIndex(where: { $0 > 0x20 }) else { return segment }
        return segment[...last].drop { $0 <= 0x20 }
    }

    /// Through upper case first, which is how some servers turn `ſ` into `s`.
    private static func folded(_ segment: ByteSlice) -> ByteSlice {
        segment.allSatisfy { $0 < 0x80 } ? segment.map(\.lowercased)[...] : segment.text.uppercased().lowercased().slice
    }

    /// Whether the path holds a dot segment, a backslash or a NUL in any spelling.
    static func hasUnsafeSegments(_ path: ByteSlice) -> Bool {
        guard path.contains(where: { $0.is("%") || $0.is(".") || $0.is("\\") || $0 == 0 }) else { return false }
        var text = path
        for _ in 0..<4 {
            let segments = PathNormalization.dropParameters.segments(of: text)
            if text.contains(where: { $0.is("\\") || $0 == 0 })
                || segments.contains(where: { (1...2).contains($0.count) && $0.allSatisfy { $0.is(".") } })
            {
                return true
            }
            let decoded = text.percentDecoded
            if decoded.count == text.count { return false }
            text = decoded[...]
        }
        return true
    }
}
