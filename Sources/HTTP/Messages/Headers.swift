import Net
import Primitives

/// Header fields in order, as lines in one buffer. No name or value can hold a line break.
package struct Headers: Sendable {
    /// The names that the transport itself acts on, recognised once.
    enum Kind: UInt8 {
        case other, host, contentLength, transferEncoding, connection, upgrade, te, expect
        /// Meant for one hop and otherwise ignored.
        case hopByHop

        @inline(__always) init(_ bytes: Span<UInt8>, name: Range<Int>) {
            switch name.count {
            case _ where bytes[name.lowerBound].lowercased.is("x"): self = .other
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

        var bit: UInt16 { 1 &<< UInt16(rawValue) }
        var isForOneHop: Bool { self != .other && self != .host && self != .expect }
    }

    struct Field {
        /// Short numbers, so that a request's fields share a few cache lines.
        private var starts: (name: UInt32, value: UInt32)
        private let counts: (name: UInt32, value: UInt32)
        let kind: Kind

        @inline(__always) init(name: Range<Int>, value: Range<Int>, kind: Kind) {
            // The value comes last, so the other numbers are smaller.
            let end = UInt32(value.upperBound)
            starts = (UInt32(truncatingIfNeeded: name.lowerBound), UInt32(truncatingIfNeeded: value.lowerBound))
            counts = (UInt32(truncatingIfNeeded: name.upperBound) &- starts.name, end &- starts.value)
            self.kind = kind
        }

        var name: Range<Int> { Int(starts.name)..<Int(starts.name) + Int(counts.name) }
        var value: Range<Int> { Int(starts.value)..<Int(starts.value) + Int(counts.value) }

        func moved(by offset: Int) -> Field {
            var field = self
            field.starts = (starts.name + UInt32(offset), starts.value + UInt32(offset))
            return field
        }
    }

    package static let maximumCount: Int = 256

    /// The lines take the first `length` bytes. The rest is room for more, whatever it holds.
    private var storage: Bytes = []
    private(set) var length: Int = 0
    private(set) var fields: [Field] = []
    /// The bit of each kind that has been among the fields, so that the absent ones need no search.
    private var kinds: UInt16 = 0

    package init() {}

    init(storage: consuming Bytes, length: Int, fields: consuming [Field]) {
        self.storage = storage
        self.length = length
        self.fields = fields
        kinds = self.fields.reduce(0) { $0 | $1.kind.bit }
    }

    /// About the memory that it takes.
    var footprint: Int { length + fields.count * MemoryLayout<Field>.stride }

    /// What the fields' ranges point into.
    var lines: ByteSlice { storage[..<length] }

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

    /// The first value of a header, and how many it has.
    package func lookUp(_ name: StaticString) -> (first: ByteSlice, count: Int)? {
        var found: (value: Range<Int>, count: Int)?
        for field in fields where has(field, name) { found = (found?.value ?? field.value, (found?.count ?? 0) + 1) }
        return found.map { (storage[$0.value], $0.count) }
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

    package func firstName(where matches: (Span<UInt8>) -> Bool) -> String? {
        storage.withSpan { bytes in fields.first { matches(bytes.extracting($0.name)) } }.map { storage[$0.name].text }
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
        lookUp(name).map { $0.count > 1 ? ByteSlice(values(name).joined(separator: ", ".utf8)) : $0.first }
    }

    @inline(__always) private func has(_ field: Field, _ name: StaticString) -> Bool {
        field.name.count == name.utf8CodeUnitCount && storage.withSpan { $0.holds(name, at: field.name.lowerBound) }
    }

    private func has(_ field: Field, value: StaticString) -> Bool {
        storage.withSpan { $0.extracting(field.value).equalsIgnoringCase(value) }
    }

    func value(of field: Field, isAll isAllowed: (UInt8) -> Bool) -> Bool {
        storage.withSpan { bytes in field.value.allSatisfy { isAllowed(bytes[$0]) } }
    }

    func number(in field: Field) -> Int? { storage.withSpan { $0.extracting(field.value).decimal } }

    @inline(__always) private func mayHave(_ kind: Kind) -> Bool { kinds & kind.bit != 0 }

    @inline(__always) func field(_ kind: Kind) -> Field? { mayHave(kind) ? fields.first { $0.kind == kind } : nil }
    @inline(__always) func count(_ kind: Kind) -> Int { mayHave(kind) ? fields.count { $0.kind == kind } : 0 }
    @inline(__always) func first(_ kind: Kind) -> ByteSlice? { field(kind).map { storage[$0.value] } }
    @inline(__always) func lists(_ kind: Kind, _ item: StaticString) -> Bool {
        mayHave(kind) && search(kind, for: item)
    }

    private func search(_ kind: Kind, for item: StaticString) -> Bool {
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
    func writeLines(into out: OutputBuffer) {
        storage.withSpan { bytes in
            var run = 0..<0
            for field in fields where field.kind != .contentLength && field.kind != .transferEncoding {
                let start = field.name.lowerBound
                let end = field.value.upperBound + 2
                let isUsual =
                    field.value.lowerBound == field.name.upperBound + 2
                    && bytes[field.name.upperBound + 1].is(" ") && bytes[end - 2] == 13
                if isUsual, start == run.upperBound {
                    run = run.lowerBound..<end
                    continue
                }
                if !run.isEmpty { out.add(bytes.extracting(run)) }
                run = isUsual ? start..<end : 0..<0
                guard !isUsual else { continue }
                out.add(bytes.extracting(field.name))
                out.add(": ")
                out.add(bytes.extracting(field.value))
                out.endLine()
            }
            out.add(bytes.extracting(run))
        }
    }

    package mutating func reserve(bytes: Int, fields count: Int) {
        extend(to: length + bytes)
        fields.reserveCapacity(fields.count + count)
    }

    private mutating func extend(to end: Int) {
        guard end > storage.count else { return }
        storage.reserveCapacity(end)
        storage.append(contentsOf: repeatElement(0, count: end - storage.count))
    }

    package mutating func add(_ name: StaticString, _ value: borrowing String) { value.withSpan { add(name, $0) } }

    package mutating func add(_ name: StaticString, bytes value: borrowing ByteSlice) {
        value.withSpan { add(name, $0) }
    }

    @inline(__always) package mutating func add(_ name: StaticString, _ value: Span<UInt8>) {
        name.withUTF8Buffer { addLine($0.span, value) }
    }

    /// A name that is not a token is left out.
    mutating func add(name: Span<UInt8>, value: Span<UInt8>) { if name.isToken { addLine(name, value) } }

    package mutating func add(name: ByteSlice, value: ByteSlice) {
        name.withSpan { name in value.withSpan { add(name: name, value: $0) } }
    }

    package mutating func add(contentsOf other: borrowing Headers) {
        let start = length
        length += other.length
        extend(to: length)
        other.storage.withSpan { storage.overwrite(from: start, with: $0.extracting(first: length - start)) }
        for field in other.fields { fields.append(field.moved(by: start)) }
        kinds |= other.kinds
    }

    /// `name` must be a token.
    mutating func addLine(_ name: Span<UInt8>, _ value: Span<UInt8>) {
        let start = length
        let middle = start + name.count + 2
        let end = middle + value.count
        if end + 2 > storage.count { extend(to: end + max(64, end / 2)) }
        if !storage.overwrite(from: start, name: name, value: value) {
            for index in middle..<end where !storage[index].isFieldByte { storage[index] = UInt8(ascii: "?") }
        }
        length = end + 2
        let kind = Kind(name, name: name.indices)
        kinds |= kind.bit
        fields.append(Field(name: start..<middle - 2, value: middle..<end, kind: kind))
    }

    package mutating func remove(_ name: StaticString) { removeAll { $0.equalsIgnoringCase(name) } }

    package mutating func removeAll(named matches: (Span<UInt8>) -> Bool) {
        storage.withSpan { bytes in Self.remove(from: &fields) { matches(bytes.extracting($0.name)) } }
    }

    /// `removeAll(where:)` ends in a general replacement, which costs more than the search.
    @inline(__always) private static func remove(from fields: inout [Field], where isUnwanted: (Field) -> Bool) {
        guard var kept = fields.firstIndex(where: isUnwanted) else { return }
        for index in kept + 1..<fields.count where !isUnwanted(fields[index]) {
            fields[kept] = fields[index]
            kept += 1
        }
        while fields.count > kept { _ = fields.popLast() }
    }

    /// Removes what concerned only the last hop, including whatever `Connection` names. `TE: trailers` stays.
    /// Headers in `keeping` cannot be named away, because a proof may cover them.
    package mutating func removeHopByHop(keeping: StaticString? = nil) {
        guard fields.contains(where: \.kind.isForOneHop) else { return }
        var named: Set<Bytes> = []
        for field in fields
        where field.kind == .connection && !has(field, value: "keep-alive") && !has(field, value: "close") {
            for item in storage[field.value].split(separator: UInt8(ascii: ",")).map(\.trimmed)
            where keeping.map(item.equalsIgnoringCase) != true {
                named.insert(item.map(\.lowercased))
            }
        }
        let wantsTrailers = lists(.te, "trailers")
        Self.remove(from: &fields) { $0.kind.isForOneHop }
        if !named.isEmpty {
            fields.removeAll { [storage] in $0.kind == .other && named.contains(storage[$0.name].map(\.lowercased)) }
        }
        if wantsTrailers { add("TE", "trailers") }
    }
}
