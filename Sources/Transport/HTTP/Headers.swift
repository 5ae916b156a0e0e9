import Primitives

/// Header fields in order, as lines in one buffer. No name or value can hold a line break.
package struct Headers: Sendable {
    /// The names that the transport itself acts on, recognised once.
    enum Kind: UInt8 {
        case other, host, contentLength, transferEncoding, connection, upgrade, te, expect
        /// Meant for one hop and otherwise ignored.
        case hopByHop

        init(_ bytes: Span<UInt8>, name: Range<Int>) {
            switch name.count {
            case 2 where bytes.holds("te", at: name.lowerBound): self = .te
            case 4 where bytes.holds("host", at: name.lowerBound): self = .host
            case 6 where bytes.holds("expect", at: name.lowerBound): self = .expect
            case 7 where bytes.holds("upgrade", at: name.lowerBound): self = .upgrade
            case 10 where bytes.holds("connection", at: name.lowerBound): self = .connection
            case 10 where bytes.holds("keep-alive", at: name.lowerBound): self = .hopByHop
            case 14 where bytes.holds("content-length", at: name.lowerBound): self = .contentLength
            case 14 where bytes.holds("http2-settings", at: name.lowerBound): self = .hopByHop
            case 16 where bytes.holds("proxy-connection", at: name.lowerBound): self = .hopByHop
            case 17 where bytes.holds("transfer-encoding", at: name.lowerBound): self = .transferEncoding
            case 19 where bytes.holds("proxy-authorization", at: name.lowerBound): self = .hopByHop
            default: self = .other
            }
        }
    }

    struct Field {
        /// Short numbers, so that a request's fields share a few cache lines.
        private let bounds: (name: Range<Int32>, value: Range<Int32>)
        let kind: Kind

        init(name: Range<Int>, value: Range<Int>, kind: Kind) {
            bounds = (
                Int32(name.lowerBound)..<Int32(name.upperBound), Int32(value.lowerBound)..<Int32(value.upperBound)
            )
            self.kind = kind
        }

        var name: Range<Int> { Int(bounds.name.lowerBound)..<Int(bounds.name.upperBound) }
        var value: Range<Int> { Int(bounds.value.lowerBound)..<Int(bounds.value.upperBound) }
    }

    package static let maximumCount: Int = 256

    private(set) var storage: Bytes = []
    private(set) var fields: [Field] = []

    package init() {}

    init(storage: Bytes, fields: [Field]) { (self.storage, self.fields) = (storage, fields) }

    package init(_ pairs: [(name: String, value: String)]) {
        for (name, value) in pairs { add(name: name.slice, value: value.slice) }
    }

    package var pairs: [(name: String, value: String)] {
        fields.map { (storage[$0.name].text, storage[$0.value].text) }
    }

    /// The first value of a header.
    package subscript(name: StaticString) -> ByteSlice? {
        for field in fields where has(field, name) { return storage[field.value] }
        return nil
    }

    package func count(_ name: StaticString) -> Int { fields.count { has($0, name) } }

    package func values(_ name: StaticString) -> [ByteSlice] {
        var found: [ByteSlice] = []
        for field in fields where has(field, name) { found.append(storage[field.value]) }
        return found
    }

    package func contains(named matches: (Span<UInt8>) -> Bool) -> Bool {
        storage.withSpan { bytes in fields.contains { matches(bytes.extracting($0.name)) } }
    }

    package func values(named matches: (Span<UInt8>) -> Bool) -> [ByteSlice] {
        var found: [ByteSlice] = []
        for field in fields where storage.withSpan({ matches($0.extracting(field.name)) }) {
            found.append(storage[field.value])
        }
        return found
    }

    /// Every value of a header as one, or nil when it is absent.
    package func joined(_ name: StaticString) -> ByteSlice? {
        count(name) > 1 ? ByteSlice(values(name).joined(separator: ", ".utf8)) : self[name]
    }

    private func has(_ field: Field, _ name: StaticString) -> Bool {
        field.name.count == name.utf8CodeUnitCount && storage.withSpan { $0.holds(name, at: field.name.lowerBound) }
    }

    private func has(_ field: Field, value: StaticString) -> Bool {
        storage.withSpan { $0.extracting(field.value).equalsIgnoringCase(value) }
    }

    func count(_ kind: Kind) -> Int { fields.count { $0.kind == kind } }
    func first(_ kind: Kind) -> ByteSlice? { fields.first { $0.kind == kind }.map { storage[$0.value] } }

    func lists(_ kind: Kind, _ item: StaticString) -> Bool {
        fields.contains { field in
            guard field.kind == kind else { return false }
            guard storage.withSpan({ $0.index(of: UInt8(ascii: ","), in: field.value) }) != nil else {
                return has(field, value: item)
            }
            return storage[field.value].split(separator: UInt8(ascii: ",")).contains {
                $0.trimmed.equalsIgnoringCase(item)
            }
        }
    }

    /// The fields as HTTP/1.1 lines, without those of the framing. Neighbours in their usual spelling are one copy.
    func writeLines(into out: inout Bytes) {
        storage.withSpan { bytes in
            var run = 0..<0
            for field in fields where field.kind != .contentLength && field.kind != .transferEncoding {
                let (start, end) = (field.name.lowerBound, field.value.upperBound + 2)
                let isUsual =
                    field.value.lowerBound == field.name.upperBound + 2
                    && bytes[field.name.upperBound + 1].is(" ") && bytes[end - 2] == 13
                if isUsual, start == run.upperBound {
                    run = run.lowerBound..<end
                    continue
                }
                out.add(bytes.extracting(run))
                run = isUsual ? start..<end : 0..<0
                guard !isUsual else { continue }
                out.add(bytes.extracting(field.name), ": ", bytes.extracting(field.value), "\r\n")
            }
            out.add(bytes.extracting(run))
        }
    }

    package mutating func reserve(bytes: Int, fields count: Int) {
        storage.reserveCapacity(storage.count + bytes)
        fields.reserveCapacity(fields.count + count)
    }

    package mutating func add(_ name: StaticString, _ value: String) { value.withSpan { add(name, $0) } }
    package mutating func add(_ name: StaticString, bytes value: ByteSlice) { value.withSpan { add(name, $0) } }
    mutating func add(_ name: StaticString, _ value: Span<UInt8>) { name.withUTF8Buffer { addLine($0.span, value) } }

    /// A name that is not a token is left out.
    mutating func add(name: Span<UInt8>, value: Span<UInt8>) { if name.isToken { addLine(name, value) } }

    package mutating func add(name: ByteSlice, value: ByteSlice) {
        name.withSpan { name in value.withSpan { add(name: name, value: $0) } }
    }

    private mutating func addLine(_ name: Span<UInt8>, _ value: Span<UInt8>) {
        let (start, middle) = (storage.count, storage.count + name.count + 2)
        let field = Field(
            name: start..<middle - 2, value: middle..<middle + value.count, kind: Kind(name, name: name.indices))
        storage.add(name, ": ", value, "\r\n")
        if !value.isFieldValue {
            for index in field.value where !storage[index].isFieldByte { storage[index] = UInt8(ascii: "?") }
        }
        fields.append(field)
    }

    package mutating func remove(_ name: StaticString) { removeAll { $0.equalsIgnoringCase(name) } }

    package mutating func removeAll(named matches: (Span<UInt8>) -> Bool) {
        storage.withSpan { bytes in fields.removeAll { matches(bytes.extracting($0.name)) } }
    }

    /// Removes what concerned only the last hop, including whatever `Connection` names. `TE: trailers` stays.
    /// Headers in `keeping` cannot be named away, because a proof may cover them.
    package mutating func removeHopByHop(keeping: StaticString? = nil) {
        var named: Set<Bytes> = []
        for field in fields where field.kind == .connection && !has(field, value: "keep-alive") {
            for item in storage[field.value].split(separator: UInt8(ascii: ",")).map(\.trimmed)
            where keeping.map(item.equalsIgnoringCase) != true {
                named.insert(item.map(\.lowercased))
            }
        }
        let wantsTrailers = lists(.te, "trailers")
        fields.removeAll { $0.kind != .other && $0.kind != .host && $0.kind != .expect }
        if !named.isEmpty {
            fields.removeAll { [storage] in $0.kind == .other && named.contains(storage[$0.name].map(\.lowercased)) }
        }
        if wantsTrailers { add("TE", "trailers") }
    }
}
