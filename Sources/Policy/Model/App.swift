import Primitives

package enum Platform: String, CaseIterable, Sendable {
    case apple, android, web, debug, unattested

    /// The tier of installs that bring no evidence, whatever the policy says. Nil where facts decide.
    var fixedTier: String? { self == .debug ? Tiers.debug : self == .unattested ? Tiers.unproven : nil }
}

/// One product, on each platform that it ships on.
package struct App: Sendable {
    package struct Apple: Sendable {
        package enum SignedRequests: Sendable { case off, pathAndQuery, pathOnly }

        /// A key from the developer account, with DeviceCheck enabled.
        package struct DeveloperKey: Sendable {
            package let teamID: String
            package let keyID: String
            package let file: FileReference
        }

        package struct FraudMetric: Sendable {
            package let key: DeveloperKey
            package let rate: Rate
        }

        package struct DeviceCheck: Sendable {
            package let key: DeveloperKey
            /// Which of the two is the mark.
            package let bit: Int
        }

        package var appIDs: [String] = []
        package var release: Release = Release()
        package var counterWindow: Int = 0
        package var reattestAfter: TimeSpan = .hours(24)
        package var receiptMaxAge: TimeSpan = .minutes(5)
        package var signedRequests: SignedRequests = .off
        package var fraudMetric: FraudMetric?
        package var deviceCheck: DeviceCheck?
        /// Facts outside these raise an alert, and change nothing else.
        package var expected: [Condition] = []
    }

    package struct Android: Sendable {
        package enum Credentials: Sendable {
            case keyFile(FileReference)
            case metadataService
        }

        package enum RecallBit: String, CaseIterable, Sendable { case first, second, third }

        package var package: String = ""
        package var release: Release = Release()
        package var certificates: [Bytes] = []
        package var credentials: Credentials?
        package var classicKeys: (decryption: String, verification: String, position: Position)?
        package var reattestAfter: TimeSpan = .hours(24)
        package var outageGrace: TimeSpan = .hours(24)
        package var verdictMaxAge: TimeSpan = .hours(24)
        package var dailyDecodes: Int = 10000
        /// The bit of device recall that is the mark.
        package var recallBit: RecallBit?
    }

    package struct Web: Sendable {
        /// As browsers send them.
        package var origins: [String] = []
        package var turnstileSecret: String = ""
        package var release: Release = Release()
        package var reattestAfter: TimeSpan = .hours(1)
        package var outageGrace: TimeSpan = .hours(24)
        /// Cloudflare sets no quota. At this size, junk at the usual pace of enrolment cannot spend newcomers' share.
        package var dailyChecks: Int = 100_000_000

        /// Where a widget may have run.
        package var hostnames: [String] { origins.compactMap { HTTPURL($0)?.endpoint.bracketedHost } }
    }

    package struct DebugCredential: Sendable {
        package let name: String
        package let sha256: Bytes
        package let expires: Timestamp
        package let tier: String

        /// Changes with anything that a token rests on, so that a token can say under which terms it was given.
        package var terms: String { "\(sha256.hex) \(expires.seconds) \(tier)".sha256.prefix(9).base64URL }
    }

    package let name: String
    package var apple: Apple?
    package var android: Android?
    package var web: Web?
    package var debug: [DebugCredential] = []
    /// Anyone may enrol with a key and no evidence.
    package var takesUnattested: Bool = false
}
