import Gateway
import HTTP
import Policy

extension FuzzTarget {
    /// The input is a line with the target, a line with the content type, and then the body.
    static var countedValue: FuzzTarget {
        let part = "--b\r\nContent-Disposition: form-data; name=\"user[name]\"\r\n\r\nAnn\r\n"
        let seeds = [
            "/?a=1;b=2\napplication/x-www-form-urlencoded; charset=iso-8859-1\na=1&user%5Bname%5D=+Ann%40b",
            "/\napplication/json\n" + #"{"ſ": [], "user": {"name": " Ａ\u00e9\u200b𝐛٣ж"}}"#,
            "/\ntext/plain\n" + #"{"user": {"name": 15}, "a": "b=c&d"}"#,
            "/\nmultipart/form-data; boundary=b\n\(part)--b--\r\n",
        ]
        let wanted = RequestValue(place: .body, name: "user.name")
        return FuzzTarget(name: "counted-value", seeds: seeds.map(\.bytes)) { bytes in
            let lines = bytes.split(separator: 10, maxSplits: 2, omittingEmptySubsequences: false)
            guard lines.count == 3 else { return false }
            var head = RequestHead(
                method: "POST", target: lines[0], headers: Headers([("Content-Type", lines[1].text)]))
            guard let value = try? CountedValue(wanted, in: head, body: Bytes(lines[2])) else { return false }
            head.target += head.target.contains { $0.is("?") } ? "&user.name=b".utf8 : "?user.name=b".utf8
            try require((try? CountedValue(wanted, in: head, body: Bytes(lines[2]))) == nil, "a second value passes")
            let plain = RequestHead(
                method: "POST", target: "/".slice, headers: Headers([("Content-Type", "application/json")]))
            let again = try? CountedValue(
                wanted, in: plain, body: JSON.of(["user": JSON.of(["name": value.exact])]).encoded)
            try require(again?.folded == value.folded, "it is counted otherwise as JSON")
            return true
        }
    }
}
