import Primitives

/// Header fields in order, as ranges of one buffer. No name or value can hold a line break.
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
        let name: Range<Int>
        let value: Range<Int>
        let kind: Kind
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

    package func values(named matches: (Span<UInt8>) -> Bool) -> [ByteSlice] {
        var found: [ByteSlice] = []
        for field in fields where storage.withSpan({ matches($0.extracting(field.name)) }) {
            found.append(storage[field.value])
        }
        return found
    }

    /// Every value of a header as one, or nil when it is absent.
    package func joined(_ name: StaticString) -> ByteSlice? {
        var all: ByteSlice?
        for field in fields where has(field, name) {
            all = all.map { $0 + ", ".utf8 + storage[field.value] } ?? storage[field.value]
        }
        return all
    }

    private func has(_ field: Field, _ name: StaticString) -> Bool {
        field.name.count == name.utf8CodeUnitCount && storage.withSpan { $0.holds(name, at: field.name.lowerBound) }
    }

    func count(_ kind: Kind) -> Int { fields.count { $0.kind == kind } }
    func first(_ kind: Kind) -> ByteSlice? { fields.first { $0.kind == kind }.map { storage[$0.value] } }

    func lists(_ kind: Kind, _ item: StaticString) -> Bool {
        fields.contains { field in
            guard field.kind == kind else { return false }
            let value = storage[field.value]
            guard value.contains(UInt8(ascii: ",")) else { return value.equalsIgnoringCase(item) }
            return value.split(separator: UInt8(ascii: ",")).contains { $0.trimmed.equalsIgnoringCase(item) }
        }
    }

    /// The fields as HTTP/1.1 lines, without those of the framing.
    func writeLines(into out: inout Bytes) {
        func isWritten(_ field: Field) -> Bool { field.kind != .contentLength && field.kind != .transferEncoding }
        out.append(count: fields.reduce(0) { isWritten($1) ? $0 + $1.name.count + $1.value.count + 4 : $0 }) { line in
            storage.withSpan { bytes in
                for field in fields where isWritten(field) {
                    line.put(bytes.extracting(field.name))
                    line.put(": ")
                    line.put(bytes.extracting(field.value))
                    line.put("\r\n")
                }
            }
        }
    }

    package mutating func reserve(bytes: Int, fields count: Int) {
        storage.reserveCapacity(storage.count + bytes)
        fields.reserveCapacity(fields.count + count)
    }

    package mutating func add(_ name: StaticString, _ value: String) {
        let start = storage.count
        storage.add(name)
        storage.add(text: value)
        finishField(at: start, nameLength: name.utf8CodeUnitCount)
    }

    package mutating func add(_ name: StaticString, bytes value: ByteSlice) {
        let start = storage.count
        storage.add(name)
        storage += value
        finishField(at: start, nameLength: name.utf8CodeUnitCount)
    }

    /// A name that is not a token is left out.
    package mutating func add(name: ByteSlice, value: ByteSlice) {
        guard name.isToken else { return }
        let start = storage.count
        storage += name
        storage += value
        finishField(at: start, nameLength: name.count)
    }

    private mutating func finishField(at start: Int, nameLength: Int) {
        let (name, value) = (start..<start + nameLength, start + nameLength..<storage.count)
        if !storage.withSpan({ $0.extracting(value).isFieldValue }) {
            for index in value where !storage[index].isFieldByte { storage[index] = UInt8(ascii: "?") }
        }
        fields.append(Field(name: name, value: value, kind: storage.withSpan { Kind($0, name: name) }))
    }

    package mutating func remove(_ name: StaticString) { removeAll { $0.equalsIgnoringCase(name) } }

    package mutating func removeAll(named matches: (Span<UInt8>) -> Bool) {
        let storage = storage
        fields.removeAll { field in storage.withSpan { matches($0.extracting(field.name)) } }
    }

    /// Removes what concerned only the last hop, including whatever `Connection` names. `TE: trailers` stays.
    /// Headers in `keeping` cannot be named away, because a proof may cover them.
    package mutating func removeHopByHop(keeping: StaticString? = nil) {
        var named: Set<Bytes> = []
        for field in fields where field.kind == .connection && !storage[field.value].equalsIgnoringCase("keep-alive") {
            for item in storage[field.value].split(separator: UInt8(ascii: ",")).map(\.trimmed)
            where keeping.map(item.equalsIgnoringCase) != true {
                named.insert(item.map(\.lowercased))
            }
        }
        let (storage, wantsTrailers) = (storage, lists(.te, "trailers"))
        fields.removeAll { field in
            switch field.kind {
            case .other: !named.isEmpty && named.contains(storage[field.name].map(\.lowercased))
            case .host, .expect: false
            case .contentLength, .transferEncoding, .connection, .upgrade, .te, .hopByHop: true
            }
        }
        if wantsTrailers { add("TE", "trailers") }
    }
}

extension UInt8 {
    var isFieldByte: Bool { self >= 0x20 ? self != 0x7f : self == 0x09 }

    /// RFC 9110's `tchar`, as two masks over ASCII.
    var isTokenByte: Bool {
        let mask: UInt64 = self < 64 ? 0x03ff_6cfa_0000_0000 : self < 128 ? 0x57ff_ffff_c7ff_fffe : 0
        return mask &>> UInt64(self & 63) & 1 == 1
    }
}

extension ArraySlice where Element == UInt8 {
    package var isToken: Bool { !isEmpty && allSatisfy(\.isTokenByte) }

    var isFieldValue: Bool { withUnsafeBufferPointer { $0.span.isFieldValue } }

    /// A path and query: no space, control character or fragment.
    package var isOriginForm: Bool { first?.is("/") == true && allSatisfy { $0 > 0x20 && $0 != 0x7f && !$0.is("#") } }
}

extension Span where Element == UInt8 {
    var isFieldValue: Bool { endOfFieldValue(from: 0) == count }

    /// The first byte that no value may hold. Tokens and proofs are long, so this passes over eight at a time.
    func endOfFieldValue(from start: Int) -> Int {
        var index = start
        let ones: UInt64 = 0x0101_0101_0101_0101
        while index + 8 <= count {
            let word = bytes.unsafeLoadUnaligned(fromByteOffset: index, as: UInt64.self)
            // A borrow reaches a byte's top bit only if some byte is below 0x20, or is 0x7f.
            let deleted = word ^ (ones &* 0x7f)
            if ((word &- ones &* 0x20) & ~word | (deleted &- ones) & ~deleted) & (ones &* 0x80) != 0 { break }
            index += 8
        }
        while index < count, self[index].isFieldByte { index += 1 }
        return index
    }
}
