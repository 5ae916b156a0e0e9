import TestSupport
import Testing

struct CountedValueTests {
    private static let json = "application/json"
    private static let form = "application/x-www-form-urlencoded"

    /// What is counted, `none` or `refused`.
    private func read(
        _ body: String, as type: String? = CountedValueTests.json, by key: String = "body.username",
        target: String = "/",
        headers: [(name: String, value: String)] = []
    ) -> String {
        let (place, name) = key.cut(at: ".")!
        let request = Request("POST", target, headers: headers).with("Content-Type", type)
        do {
            let wanted = RequestValue(place: RequestValue.Place(rawValue: place)!, name: name)
            return try CountedValue(wanted, in: request.head, body: body.bytes)?.folded ?? "none"
        } catch { return "refused" }
    }

    private func multipart(_ names: String...) -> String {
        let parts = names.map { "--b\r\nContent-Disposition: form-data; name=\"\($0)\"\r\n\r\nkiss\r\n" }
        return read(parts.joined() + "--b--\r\n", as: "multipart/form-data; boundary=b")
    }

    @Test func everySpellingOfAValueIsCountedAsOne() {
        for spelling in [
            "KISS", " kiss\t\r\n", "\u{a0}kiss\u{3000}", "\u{212a}ı\u{17f}s", "kİß", "k\u{200b}i\u{ad}ss\u{feff}",
            "kíss",
            "ki\u{301}ss", "ＫＩＳＳ", "𝐤𝐢𝐒𝐬", "ⓚiss",
        ] {
            #expect(read(JSON.of(["username": spelling]).encoded.text) == "kiss", "\(spelling)")
        }
        let others = ["анна", "анне", "李明", "李朋", "민수", "민서", "ทำ", "ทา", "a b", "ab", "अनु", "अनि"]
        let counted = others.map { read(JSON.of(["username": $0]).encoded.text) }
        #expect(Set(counted).count == others.count && !counted.contains("refused"))
        #expect(read(#"{"username": "АННА"}"#) == counted[0])
        #expect([read(#"{"username": 15}"#), read(#"{"username": "+١5"}"#)] == ["15", "15"])
    }

    @Test func everyUsualWayToSendItIsRead() {
        let object = #"{"user\u006eame": "kiss", "password": "a=b&c", "username_hint": 1, "more": {"username": 2}}"#
        let found = [
            read(object), read(object, as: "Application/JSON; charset=UTF-8"),
            read(object, as: "application/vnd.api+json"),
            read(object, as: "text/plain;charset=UTF-8"), read(object, as: nil), read(object, as: Self.form),
            read(#"{"UserName": "kiss"}"#), read("a=1;b&user%6Eame=+k%69ss", as: Self.form, target: "/?next=username"),
            read("username=kiss", as: Self.form + "; charset=ISO-8859-1"), multipart("password", "username"),
            read(#"{"user": {"email": "kiss"}}"#, by: "body.user.email"),
            read("user[email]=kiss&user[password]=a", as: Self.form, by: "body.user.email"),
            read("[1]", by: "query.to", target: "/?to=Kiss"), read(#"{"username": "ki\ud800ss"}"#),
            read("", by: "header.x-to", headers: [("X_To", "Kiss")]),
        ]
        #expect(found == Array(repeating: "kiss", count: found.count))
        for body in ["", "{}", #"{"username": null}"#, #"{"username": " "}"#] { #expect(read(body) == "none") }
    }

    @Test func whatServersCouldReadInTwoWaysIsRefused() {
        for body in [
            #"{"username": "a", "username": "b"}"#, #"{"username": "a", "user\u006eame": "b"}"#,
            #"{"username": "a", "USERNAME": "b"}"#, #"{"username": "a", "uſername": "b"}"#, #"{"user_name": "b"}"#,
            #"{"username\u0000x": "b"}"#, #"{"username": ["a"]}"#, #"{"username": {"$ne": 1}}"#, #"{"username": true}"#,
            #"{"username": 1e3}"#, #"{"username": 9007199254740993}"#, #"[{"username": "a"}]"#,
            #"{"username": "a\u0000b"}"#,
            #"{"username": "a"} {"username": "b"}"#, #"{"__proto__": {"username": "a"}}"#, "{username: 'a'}",
            "username=a",
            JSON.of(["username": String(repeating: "é", count: 257)]).encoded.text,
        ] {
            #expect(read(body) == "refused", "\(body)")
        }
        for body in [
            "username=a&username=b", "username=a&Username=b", "username[]=a", "[username]=a", "username[0]=a",
            "+username=a",
            "a=1&+username=a", "a=1;username=b", "username=a;b", "username=%u0061", "%u0075sername=a", "username=%ff",
            #"{"username": "a", "b": "&username=c&"}"#, #"/*=*/{"username": "a"}"#, "a\0=b",
            String(repeating: "a=1&", count: 1000) + "username=a",
        ] {
            #expect(read(body, as: Self.form) == "refused", "\(body.prefix(50))")
        }
        let plain = #"{"username": "a"}"#
        let found = [
            read(plain, target: "/?username=b"), read("{}", target: "/?username=b"), read(plain, as: "application/xml"),
            read(plain, as: Self.json + "; charset=utf-7"),
            read(plain, as: "application/x-www-form-urlencoded, a/json"),
            read("username=%C3%A9", as: Self.form + "; charset=iso-8859-1"),
            read(plain, headers: [("Content-Encoding", "gzip")]), read(plain, headers: [("Content_Type", Self.form)]),
            read(plain, headers: [("Connection", "content-type")]), multipart("username", "username"),
            multipart("username[]"), multipart(#"a"; filename="b; name=username"#),
            read(plain, by: "query.username", target: "/?username=b"),
            read(#"{"user.email": "a"}"#, by: "body.user.email"),
            read("user=a", as: Self.form, by: "body.user.email"),
            read("", by: "header.x-to", headers: [("X-To", "a"), ("X_To", "b")]),
            read("", by: "header.x-to", headers: [("X-To", "a"), ("Connection", "X-To")]),
        ]
        #expect(found == Array(repeating: "refused", count: found.count))
    }
}
