import TestSupport
import Testing

struct InstallIDListTests {
    private static let raw = ["one", "two>>>???", "three"].map(\.sha256)
    private static let ids = raw.map(\.base64URL)
    private static let other = "other".sha256.base64URL

    private static func rows(_ row: (String) -> String) -> String { ids.map(row).joined(separator: "\n") }

    /// `CHEAT` and `OTHER` stand for two ids.
    private func list(_ text: String, column: String? = nil) throws(InvalidAction) -> InstallIDList {
        try InstallIDList(
            text: text.replacing("CHEAT", with: Self.ids[0]).replacing("OTHER", with: Self.other).bytes, column: column)
    }

    private static let files: [String] = [
        rows { $0 },
        rows { "\($0)\r\n\r" },
        raw.map(\.base64).joined(separator: "\r"),
        raw.map(\.hex).joined(separator: "\n").uppercased(),
        raw.map { "\\x" + $0.hex }.joined(separator: "\n"),
        ids.joined(separator: ", "),
        ids.joined(separator: " "),
        ids.json.serialized,
        "[\n" + ids.map { "  '\($0)'" }.joined(separator: ",\n") + "\n]",
        "Cheaters, week 12\n\nuser;install;score\n\(rows { "ann;\"\($0)\";7" })",
        "Banned installs,,\n,,\nuser,device,score\n\(rows { "ann,\($0),7" })\n,,",
        "sep=;\nid;Install ID\n\(rows { "7;=\"\($0)\"" })",
        " install \n-------\n\(rows { " \($0)" })\n(3 rows)\n",
        "| Install | Why |\n|---|---|\n\(rows { "| `\($0)` | fast, very |" })",
        "Install ids to ban:\n\(rows { "- \($0)" })",
        "ID  APP  TIER\n\(rows { "\($0)  shop  strong" })",
        rows { "    12 \($0)" }, rows { "\"\($0)\"," }, rows { "install_id\tnote\n\($0)\tfast" },
        rows { "{\"install\": \"\($0)\", \"code\": \"rate_limited\"}\n\($0)" },
        JSON.of(["count": 3, "installs": ids]).serialized,
    ]

    @Test(arguments: files)
    func aListReadsTheSameHoweverItWasSaved(text: String) throws {
        let list = try list(text)
        #expect(list.ids == Self.ids && list.faults == [])
    }

    @Test(arguments: [
        "install_id,reported_by\nCHEAT,OTHER", "Reported By;Install ID\nOTHER;CHEAT", "id\treporter\nCHEAT\tOTHER",
        "install_id,reason\nCHEAT,\"reported by\nOTHER\"", "install_id,reason\nCHEAT,\"speed hack\nseen twice\"",
        "install_id;reason\nCHEAT;\"seen by\nOTHER,\nOTHER,twice\"", "CHEAT,reported by OTHER", "CHEAT # seen by OTHER",
        "# OTHER\n#OTHER\n// OTHER\nCHEAT", "install,why\n#OTHER,appealed\nCHEAT,fast", "install reporter\nCHEAT OTHER",
        "Reported by OTHER\ninstall,why\nCHEAT,fast", "install_id,reporter_install_id\nCHEAT,OTHER",
        #"[{"reported_by": "OTHER", "install_id": "CHEAT"}]"#, #"{"reporter": "OTHER", "installs": ["CHEAT"]}"#,
        "{\n  \"install\": {\"id\": \"CHEAT\"},\n  \"reporter\": {\"id\": \"OTHER\"}\n}",
    ])
    func anIDBesideTheListIsNotOnIt(text: String) throws {
        let list = try list(text)
        #expect(list.ids == [Self.ids[0]] && list.faults == [])
    }

    @Test(arguments: [
        ("CHEAT,OTHER", "1"), ("OTHER,CHEAT\nOTHER,CHEAT", "2"), ("a,b\nOTHER,CHEAT", "b"),
        ("CHEAT seen by OTHER", "1"),
        ("install_id,Reported Install\nOTHER,CHEAT", "reported_install"),
        ("user,reported_by\nann,CHEAT", "reported_by"),
        ("install,install\nCHEAT,OTHER", "1"), ("Do not ban CHEAT", "4"), ("install,ban\nCHEAT,no", "install"),
        (#"{"a": ["OTHER"], "b": ["CHEAT"]}"#, "b"), (#"[["OTHER", "CHEAT"]]"#, "2"),
    ])
    func aDoubtIsSettledByNamingTheColumn(text: String, column: String) throws {
        let error = #expect(throws: InvalidAction.self) { try list(text) }
        #expect(error?.description.contains("--column") == true)
        #expect(try list(text, column: column).ids == [Self.ids[0]])
    }

    @Test(arguments: [
        ("Ban:\nCHEAT\nSpare:\nOTHER", "line 3: a second list"), ("CHEAT\n\nInnocent\nOTHER", "line 3: a second list"),
        ("install,by\nCHEAT,a\nby,install\nOTHER,b", "line 3: a second list"),
        ("install,why\nCHEAT,\"seen by\nOTHER", "line 2: a quote is never closed"),
        ("Cheats\n{\"by\": \"OTHER\"}", "line 2: JSON begins here"),
        ("install,action\nCHEAT,ban\nOTHER,keep", "column 2 (action)"), ("[\"CHEAT\",\n\"OTHER\"", "not valid JSON"),
    ])
    func aFileThatMayMeanSomethingElseGivesNoList(text: String, words: String) {
        let error = #expect(throws: InvalidAction.self) { try list(text) }
        #expect(error?.description.contains(words) == true, "\(String(describing: error))")
    }

    @Test func aRowThatCannotBeReadIsNamedAndTheRestAreKept() throws {
        let plain = try list("\(Self.other.dropLast(3))\nCHEAT\noops\n#NAME?\n\(Self.ids[1])")
        #expect(plain.ids == [Self.ids[0], Self.ids[1]] && plain.faults.map(\.line) == [1, 3, 4])
        let table = try list("why,by,install\na,OTHER,CHEAT\nfast, very,OTHER,\(Self.ids[1])\nb,OTHER,")
        #expect(table.ids == [Self.ids[0]] && table.faults.map(\.line) == [3, 4])
    }
}
