import Primitives

extension Tiers {
    package static let standardYAML: String = """
        - name: strong
          apple: {environment: [production], launch: [app_store, unreported], mac_secure: [true, unreported]}
          android:
            - {app: [PLAY_RECOGNIZED], device: [MEETS_STRONG_INTEGRITY], key: [tee, strongbox], boot: [verified],
               testing: [false], patch_age: ["<= 365"]}
            - {app: [PLAY_RECOGNIZED], device: [MEETS_STRONG_INTEGRITY], key: [tee, strongbox], boot: [verified],
               testing: [false], sdk_version: [">= 33"]}
        - name: standard
          apple:
            {environment: [production], launch: [app_store, testflight, developer_id, unreported],
             mac_secure: [true, unreported]}
          android:
            {app: [PLAY_RECOGNIZED], device: [MEETS_DEVICE_INTEGRITY, MEETS_STRONG_INTEGRITY], key: [tee, strongbox],
             boot: [verified], testing: [false]}
        - name: low
          apple: any
          android: any
          web: any
        """

    /// The tiers of a policy that gives none.
    package static let standard: Tiers = Value(builtIn: standardYAML).map(Tiers.init) ?? Tiers([])

    init(_ list: Value) {
        var tiers: [Tier] = []
        for item in list.items() {
            guard let tier = item.section(Tier.init) else { continue }
            if [Self.debug, Self.unproven].contains(tier.name) || tiers.contains(where: { $0.name == tier.name }) {
                item.report(
                    "the tier name `\(tier.name)` is taken",
                    fix: "choose another; `debug` and `unproven` always exist, below the rest")
            }
            let takers = tier.entries.keys.map { platform in
                tiers.first { $0.entries[platform]?.contains(where: \.isEmpty) == true }
            }
            // After another mistake, a tier may lack conditions that its author wrote.
            if list.context.errors.isEmpty, !takers.contains(where: { $0 == nil }), case let taker?? = takers.first {
                item.report(
                    "the tier `\(tier.name)` is unreachable, because `\(taker.name)` takes every install first",
                    fix: "list the tiers from best to worst")
            }
            tiers.append(tier)
        }
        self.init(tiers)
    }
}

extension Value {
    fileprivate init?(builtIn yaml: String) {
        let context = LoadContext(PolicyInputs { _ in nil })
        guard let node = try? YAMLTree.read(yaml.bytes, file: "defaults", errors: &context.errors) else { return nil }
        self.init(node: node, name: "defaults", context: context)
    }
}

extension Tier {
    fileprivate init?(_ section: Section) {
        let name = section.require("name", example: "standard")?.identifier
        let entries = Self.entries(section)
        let observed = section["observe"]?.section(Self.entries) ?? [:]
        if entries.isEmpty {
            section.whole.report("this tier is closed to every platform", fix: "add `apple`, `android` or `web`")
        }
        guard let name else { return nil }
        self.init(name: name, entries: entries, observed: observed)
    }

    static func entries(_ section: Section) -> Entries {
        var entries = Entries()
        for platform in Platform.allCases where platform.fixedTier == nil {
            entries[platform] = section[platform.rawValue]?.items().map { Condition.all($0, on: platform) }
        }
        return entries
    }
}

extension Condition {
    static let usualLaunch: [Condition] =
        Value(builtIn: "launch: [app_store, testflight, developer_id, unreported]").map { all($0, on: .apple) } ?? []

    /// A map of conditions, or `any` for none.
    static func all(_ value: Value, on platform: Platform) -> [Condition] {
        if value.isWord("any") { return [] }
        return value.section { section in
            if value.entries.isEmpty {
                value.report("there is no condition here", fix: "write `any` to accept every install")
            }
            return Fact.all(on: platform).compactMap { fact in
                section[fact.rawValue].map { list in
                    let tests = list.items().compactMap { test($0, of: fact, isNegated: false) }
                    return Condition(
                        fact: fact, tests: tests.map(\.test), description: tests.map(\.text).joined(separator: " or "))
                }
            }
        } ?? []
    }

    private static let comparisons: [(symbol: String, accepted: Set<Int>)] = [
        (">=", [0, 1]), ("<=", [-1, 0]), ("==", [0]), (">", [1]), ("<", [-1]), ("=", [0]),
    ]

    private static func test(_ value: Value, of fact: Fact, isNegated: Bool) -> (test: Test, text: String)? {
        if value.isMap, !isNegated {
            return value.section { section in
                let inner = section.require("not", example: "[VALUE]")?.items().compactMap {
                    test($0, of: fact, isNegated: true)
                }
                return inner.map { (.not($0.map(\.test)), "none of " + $0.map(\.text).joined(separator: ", ")) }
            }
        }
        guard let text = value.text else { return nil }
        if text.lowercased() == "unreported" { return (.unreported, "unreported") }
        let found: Test? =
            switch fact.kind {
            case .choice(let names): value.choice(of: names + ["unreported"]).map(Test.equals)
            case .flag: value.flag.map { .equals(String($0)) }
            case .hex: value.digest.map { .equals($0.hex) }
            case .text: .text(Fact.canonical(text))
            case .number, .version:
                value.parse("a number, or a comparison in quotes such as \">= 120\"") { numeric($0, of: fact) }
            }
        return found.map { ($0, text) }
    }

    private static func numeric(_ text: String, of fact: Fact) -> Test? {
        let comparison = comparisons.first { text.hasPrefix($0.symbol) }
        let operand = text.dropFirst(comparison?.symbol.count ?? 0).trimmed
        guard let bound = Version(operand), fact.kind == .version || !operand.contains(".") else {
            // A build number may hold letters, and then matches only itself.
            return fact.kind == .version && text.utf8.first?.isDigit == true && !text.contains(",")
                ? .equals(text) : nil
        }
        return .compares(bound: bound, accepted: comparison?.accepted ?? [0])
    }
}
