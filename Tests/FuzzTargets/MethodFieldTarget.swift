import HTTP

extension FuzzTarget {
    /// The input is a line with the content type, and then the body.
    static var methodFields: FuzzTarget {
        let part = "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nput\r\n"
        let seeds = [
            "application/x-www-form-urlencoded\na=1&%5Fmethod=DELETE;b[method]=x",
            "application/json; charset=utf-8\n" + #"{"a": {"_method": "x"}, "\u005fmethod": ["PATCH"]}"#,
            "multipart/form-data; boundary=b\n--b\r\nContent-ID: a\r\n\r\nfile\r\n\(part)--b--\r\n",
        ]
        func scan(_ pieces: [ByteSlice], type: ByteSlice) -> BodyMethods? {
            var scanner = MethodScanner(for: Headers([("Content-Type", type.text)]))
            for piece in pieces { scanner?.add(piece) }
            scanner?.finish()
            return scanner?.found
        }
        return FuzzTarget(name: "method-fields", seeds: seeds.map(\.bytes)) { bytes in
            let lines = bytes.split(separator: 10, maxSplits: 1, omittingEmptySubsequences: false)
            guard lines.count == 2, let whole = scan([lines[1]], type: lines[0]) else { return false }
            let split = scan(Bytes(lines[1]).inPieces, type: lines[0])
            try require(whole.isUnknown ? split?.isUnknown == true : split == whole, "it reads otherwise in pieces")
            return !whole.isEmpty
        }
    }
}
