import TestSupport
import Testing

struct InstallIDListTests {
    private static let raw = ["one", "two>>>???", "three"].map(\.sha256)
    private static let ids = raw.map(\.base64URL)

    @Test(arguments: [
        ids.joined(separator: "\n"),
        ids.joined(separator: "\r\n") + "\r\n\r\n",
        raw.map(\.base64).joined(separator: "\r"),
        raw.map { $0.hex.uppercased() }.joined(separator: "\n"),
        ids.joined(separator: ", "),
        ids.json.serialized,
        "Cheaters, week 12\n\nuser;install;score\n" + ids.map { "ann;\"\($0)\";7" }.joined(separator: "\n"),
        " install \n-------\n" + ids.map { " \($0)" }.joined(separator: "\n") + "\n(3 rows)\n",
        (ids + ids).map { "{\"install\": \"\($0)\", \"code\": \"rate_limited\"}" }.joined(separator: "\n"),
    ])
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
