import Primitives

/// The shorter paths that frameworks route a path as.
enum PathShortenings {
    /// A format follows the first dot or the last. Any dot between them belongs to a route's own name.
    private static let dotsAtEachEnd: Int = 4

    static func all(of segments: [ByteSlice]) -> [[ByteSlice]] {
        guard segments.contains(where: { $0.contains { $0.is(".") } }) else { return [] }
        return withoutSuffix(segments) + aroundScript(segments)
    }

    /// Rails, Spring and Django REST framework take `/transfer.json` for `/transfer`.
    private static func withoutSuffix(_ segments: [ByteSlice]) -> [[ByteSlice]] {
        guard let last = segments.lastIndex(where: { !$0.isEmpty }) else { return [] }
        let name = segments[last]
        let dots = name.indices.filter { name[$0].is(".") }
        return Set(dots.prefix(dotsAtEachEnd) + dots.suffix(dotsAtEachEnd)).sorted().map {
            segments[..<last] + [name[..<$0]] + segments[(last + 1)...]
        }
    }

    /// PHP runs `/pay.php` for `/pay.php/x`, and its frameworks take `/index.php/pay` for `/pay`.
    private static func aroundScript(_ segments: [ByteSlice]) -> [[ByteSlice]] {
        guard let script = segments.dropLast().firstIndex(where: { $0.suffix(4).equalsIgnoringCase(".php") }) else {
            return []
        }
        return [Array(segments[...script]), Array(segments[..<script] + segments[(script + 1)...])]
    }
}
