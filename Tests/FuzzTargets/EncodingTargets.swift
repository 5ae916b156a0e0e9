import Gateway
import HTTP
import Net

extension FuzzTarget {
    static func cbor(_ evidence: SeedEvidence) -> FuzzTarget {
        let small = CBOR.array([.integer(-1 << 40), .other, .of(["a": .array([.text("b"), .bytes([1])])])])
        return FuzzTarget(name: "cbor", seeds: evidence.attestations + [evidence.assertion, small.encoded]) { bytes in
            guard let value = try? CBOR(decoding: bytes) else { return false }
            try require((try? CBOR(decoding: value.encoded)) == value, "it reads back as something else")
            return true
        }
    }

    static func ber(_ evidence: SeedEvidence) -> FuzzTarget {
        func visit(_ element: BER, depth: Int) throws {
            _ = (try? element.octets(), try? element.integer(), try? element.boolean(), try? element.bits())
            _ = (try? element.objectIdentifier(), (try? element.time())?.description, element.contextTag)
            guard depth < 12, let children = try? element.children() else { return }
            try require(children.flatMap(\.encoded)[...] == element.content, "the parts do not make up the whole")
            for child in children { try visit(child, depth: depth + 1) }
        }
        let seeds = evidence.chains[0].map(\.der) + evidence.keyDescriptions + [evidence.receipt]
        return FuzzTarget(name: "ber", seeds: seeds) { bytes in
            guard let element = try? BER(decoding: bytes) else { return false }
            try visit(element, depth: 0)
            if let found = try? Certificate(der: bytes) {
                _ = (try? found.dates(), found.isAuthority, found.subjectAttributes, found.serialNumber, found.p256Key)
            }
            return true
        }
    }

    static func json(_ evidence: SeedEvidence) -> FuzzTarget {
        let odd = #"{"a":[-0,1.5e-3,9223372036854775808,true,false,null,{}],"\u00e9":"\ud83d\ude00\n\/é"}"#
        return FuzzTarget(name: "json", seeds: [evidence.enrolment.encoded, evidence.verdict.encoded, odd.bytes]) {
            let wrapped = #"{"v":["#.bytes + $0 + "]}".bytes
            let whole = try? JSON(parsingTyped: wrapped, maximumDepth: 32)
            let outline = try? JSON(parsingTyped: wrapped, maximumDepth: 32, outlining: "v")
            // Only a number that no Double holds is refused by one and not by the other.
            let hasNumber = $0.contains(where: \.isDigit)
            try require(
                whole == nil ? outline == nil || hasNumber : whole?["v"].array?.count == outline?["v"].array?.count,
                "its outline is of something else")
            guard let value = try? JSON(parsing: $0) else { return false }
            let written = value.encoded
            try require((try? JSON(parsing: written)) == value, "it reads back as something else")
            try require(!written.contains { $0 < 0x20 }, "a control character is written raw")
            return true
        }
    }

    /// The small readers: PROXY headers, times, addresses, URLs, `htu`, base64 and PEM.
    static func text(_ evidence: SeedEvidence) -> FuzzTarget {
        let binary = "\r\n\r\n\0\r\nQUIT\n".bytes + [0x21, 0x11, 0, 12, 192, 0, 2, 7, 10, 0, 0, 1, 0, 1, 0, 2]
        let seeds = [
            "PROXY TCP4 192.0.2.7 10.0.0.1 1 2\r\n", "2026-04-21T20:13:12.153+02:00", "250ms", "2001:db8::/33",
            "https://[::1]:8443/a/%7Eb/../c?d", "https://a.test/b/c", evidence.hash.base64, evidence.chains[0][0].pem,
        ]
        let request = RequestHead(method: "GET", target: "/b/c".slice, headers: Headers([("Host", "a.test")]))
        let expected = ExpectedURL(for: request, publicURLs: PublicURLs([]))
        return FuzzTarget(name: "text", seeds: seeds.map(\.bytes) + [binary]) { bytes in
            let text = bytes.text
            var rest = bytes.slice
            let time = Timestamp(rfc3339: text)
            let span = TimeSpan(text)
            let url = HTTPURL(text)
            if let time, (1970...9999).contains(time.year) {
                try require(Timestamp(rfc3339: time.description) == time, "the time reads back as another")
            }
            if let url { try require(HTTPURL(url.description) == url, "the URL reads back as another") }
            if expected.matches(text) { try require(url?.endpoint.host == "a.test", "htu matches another host") }
            if let decoded = bytes.strictBase64URLDecoded {
                try require(decoded.base64URL == text, "JOSE takes a second spelling")
            }
            try require(bytes.base64.base64Decoded == bytes, "base64 reads back as something else")
            let results: [Any?] = [
                time, span, url, IPRange(text), bytes.wrappedBase64Decoded,
                (try? ProxyProtocol.take(from: &rest)) ?? nil,
                (try? Certificate.all(inPEM: text))?.first,
            ]
            return results.contains { $0 != nil }
        }
    }
}
