import TestSupport
import Testing

struct InstallIDListTests {
    private static let raw = ["one", "two>>>???", "three"].map(\.sha256)
    private static let ids = raw.map(\.base64URL)

    private static func rows(_ row: (String) -> String) -> String { ids.map(row).joined(separator: "\n") }

    private static let files: [String] = [
        rows { $0 },
        rows { "\($0)\r\n\r" },
        raw.map(\.base64).joined(separator: "\r"),
        raw.map(\.hex).joined(separator: "\n").uppercased(),
        ids.joined(separator: ", "),
        ids.json.serialized,
        "Cheaters, week 12\n\nuser;install;score\n\(rows { "ann;\"\($0)\";7" })",
        " install \n-------\n\(rows { " \($0)" })\n(3 rows)\n",
        rows { "{\"install\": \"\($0)\", \"code\": \"rate_limited\"}\n\($0)" },
    ]

    @Test(arguments: files)
    func aListReadsTheSameHoweverItWasSaved(text: String) {
        let list = InstallIDList(text: text.bytes)
        #expect(list.ids == Self.ids && list.faults == [])
    }

    @Test func aLineThatCannotBeReadIsNamedAndTheRestAreKept() {
        let lines = [String(Self.ids[0].dropLast(3)), Self.ids[0], "oops", "ann,\(Self.ids[1]),\(Self.ids[2])"]
        let list = InstallIDList(text: lines.joined(separator: "\n").bytes)
        #expect(list.ids == [Self.ids[0]] && list.faults.map(\.line) == [1, 3, 4])
    }
}
