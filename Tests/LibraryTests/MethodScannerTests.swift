import TestSupport
import Testing

struct MethodScannerTests {
    private static let form = "application/x-www-form-urlencoded"
    private static let multipart = "multipart/form-data; boundary=b"

    private static func part(_ head: String, _ content: String = "DELETE") -> String {
        "--b\r\n\(head)\r\n\r\n\(content)\r\n--b--\r\n"
    }

    @Test(arguments: [
        (form, "a=1&_method=delete", "DELETE"), ("", "_method=PUT", "PUT"), (form, "a=1;%5fmethod=%44ELETE", "DELETE"),
        (form, "a=1& [_method]=DELETE", "DELETE"), (form, ".method=DELETE&_METHOD[]=PUT", "DELETE PUT"),
        (form, "method=DELETE&pay[method]=card&pay_method=x&a[b][method]=y&next=%26_method%3DDELETE", ""),
        (form, String(repeating: "[", count: 300) + "_method=DELETE", "unknown"),
        (form, "a=" + String(repeating: "x", count: 900) + "&_method=DELETE", "DELETE"),
        (form + "; charset=utf-16", "a=1", "unknown"), ("application/json; charset=UTF-8", #"{"a": 1}"#, ""),
        ("application/json", #"{"a": "\"", "\u005fmethod": "delete", "b": "PUT"}"#, "DELETE"),
        ("application/vnd.api+json", #"{"a": {"_method": "PUT"}, "b": "_method", "c": ["_method", "PUT"]}"#, ""),
        (multipart, part(#"Content-Disposition: form-data; name="_method""#), "DELETE"),
        (multipart, part(#"Content-Disposition: form-data; name="_me\thod""#), "DELETE"),
        (multipart, part("Content-ID: _method"), "DELETE"),
        (multipart, part(#"Content-Disposition: form-data; name="page""#, #"<input name="_method" value="PUT">"#), ""),
        (
            multipart, part("Content-Disposition: form-data; name=_method\r\nContent-Transfer-Encoding: base64"),
            "unknown"
        ),
        (multipart, "--b\nContent-Disposition: form-data; name=_method\n\nDELETE\n--b--\n", "unknown"),
        (multipart + "; boundary=c", "", "unknown"), ("image/png", "_method=DELETE", "unread"),
    ])
    func findsWhatSomeFrameworkWould(type: String, body: String, expected: String) {
        for size in [1, 7, 4096] {
            var scanner = MethodScanner(for: Headers(type.isEmpty ? [] : [("Content-Type", type)]))
            for start in stride(from: 0, to: body.utf8.count, by: size) {
                scanner?.add(body.slice[start...].prefix(size))
            }
            scanner?.finish()
            let found = scanner.map { $0.found.isUnknown ? "unknown" : $0.found.named.joined(separator: " ") }
            #expect(found ?? "unread" == expected)
        }
    }
}
