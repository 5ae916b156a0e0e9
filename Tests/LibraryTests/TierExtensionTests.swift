import TestSupport
import Testing

struct TierExtensionTests {
    private func policy(_ changes: String, routes: String = "[{path: /**}]") throws -> Policy {
        let text = """
            upstreams: {api: "http://127.0.0.1:1"}
            apps:
              shop:
                android: {package: a.b, certificates: ["\("a".sha256.hex)"], service_account: google.json}
                unattested: true
            extend_tiers: \(changes)
            routes: \(routes)
            """
        return try Policy(yaml: text.bytes, path: "policy.yaml") { _ in nil }
    }

    @Test func aConditionBindsBetterTiersAndWhatIsAdmittedInAnyOrder() throws {
        let changes = [
            "{tier: standard, admit: {android: {boot: verified}}}",
            "{tier: standard, require: {android: {patch_age: '<= 90'}}, observe: {android: {key: strongbox}}}",
        ]
        let locked = Facts(["boot": ["verified"], "key": ["tee"]])
        var certified = locked
        certified.values.merge(["app": ["PLAY_RECOGNIZED"], "device": ["MEETS_STRONG_INTEGRITY"], "testing": ["false"]])
        { $1 }
        for order in [changes, changes.reversed()] {
            let tiers = try policy("[\(order.joined(separator: ", "))]").tiers
            for (base, age, tier) in [
                (locked, 90, "standard"), (locked, 91, "low"), (certified, 90, "strong"), (certified, 91, "low"),
            ] {
                var facts = base
                facts.set(.patchAge, age)
                #expect(tiers.tier(for: facts, on: .android) == tier)
            }
            #expect(tiers["strong"]?.unmetObservedConditions(of: certified, on: .android).count == 1)
        }
    }

    @Test func casesKnowTheWaysIn() async throws {
        let policy = try policy(
            "{tier: strong, require: {android: {key: strongbox}}}",
            routes: "[{path: /pay, proof: attested, step_up: any}, {path: /**}]")
        let text = """
            - {request: GET /a, install: {platform: unattested}, tier: unproven, expect: tier_insufficient}
            - {request: GET /a, install: {platform: unattested, exception: standard}, expect: verified}
            - {request: GET /pay, install: {platform: unattested}, expect: step_up_required}
            - {request: GET /pay, install: {platform: android, facts: {key: tee}, step_up: true}, expect: verified}
            - request: GET /a
              install: {platform: android, facts: {key: tee, boot: verified}, verdict_pending: true}
              expect: vendor_unavailable
            """
        var files = FileLoader { _ in throw OperatorError("no file is read") }
        let runner = CaseRunner(policy, persisted: PersistedOperations(policy.routes, files: &files), at: .now)
        for test in try PolicyCase.all(in: text.bytes, path: "cases.yaml", for: policy) {
            #expect(await runner.mismatch(in: test) == nil)
        }
    }
}
