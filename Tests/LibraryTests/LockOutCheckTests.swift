import TestSupport
import Testing

/// The policies that these checks refuse are in `PolicyMistakes`.
struct LockOutCheckTests {
    private let apps = """
        upstreams: {api: "http://127.0.0.1:9000"}
        callers: {job: {addresses: [203.0.113.0/24]}}
        apps:
          ios: {apple: {app_ids: [ABCDE12345.com.example.shop]}}
          droid: {android: {package: com.example.shop, certificates: [nSrXEn8JkZKXFMAZW0NHhDRTHNi38YE2XCvVzYXjRu8]}}
          site: {web: {origins: [https://shop.example.com], turnstile: {secret: s}}}

        """
    private static let low = "{name: low, apple: any, android: any, web: any}"

    @Test(arguments: [
        "routes: [{path: /**, mode: observe, proof: attested}]", "routes: [{path: /**, tier: low}]",
        "routes: [{path: /**, proof: none}]", "routes: [{path: /**, apps: [ios, site], proof: attested}]",
        "routes: [{path: /**, apps: [], callers: [job]}]", "routes: [{path: /**, apps: [site], step_up: true}]",
        "routes: [{path: /**}]\ntiers: [{name: standard, apple: any}, \(low)]",
        "routes: [{path: /**}]\ntiers: [{name: standard, android: [{app: PLAY_RECOGNIZED}, {boot: verified}]}, \(low)]",
        "routes: [{path: /**}]\ntiers: [{name: standard, apple: {fraud_metric: ['< 9', unreported]}}, \(low)]",
        "routes: [{path: /**}]\ntiers: [{name: best, android: {boot: verified}}, {name: standard, android: {testing: false}}, \(low)]",
    ])
    func whatLeavesAPlatformOutOnPurposeLoads(rules: String) { #expect(mistakes(in: apps + rules) == "none") }

    @Test func aCaseCannotHaveFactsThatItsAppNeverGets() throws {
        let policy = try load(apps + "routes: [{path: /**, tier: low}]")
        let text = "- {request: GET /, expect: allowed, install: {app: droid, facts: {app: PLAY_RECOGNIZED}}}"
        let error = #expect(throws: PolicyError.self) { try PolicyCase.all(in: text.bytes, path: "c", for: policy) }
        #expect(error?.description == "c:1:66: no install of `droid` has `app`; give the app `service_account`")
    }
}
