import Primitives

/// Everything that is stored, with its lifetime and what bounds it. The names belong to the store's format.
///
/// On Redis each name follows the policy's prefix and the letter of its kind. SQLite has the same names in its tables.
/// The stores keep these for themselves:
///
/// | What | Redis | SQLite | Lifetime | Bound |
/// |---|---|---|---|---|
/// | Installs | `i:ID` | `installs` | `retention.installs`; revoked ones for ever | `limits.enrollments` |
/// | Those without evidence, a user or an exception | The same | The same | Three days | `limits.unattested` |
/// | Spent proofs | `p:DIGEST` | `entries` | The token's, and 30 s | `limits.proofs_per_install` |
/// | Challenges | `c:PURPOSE:TEXT` | `entries` | `session.challenge_ttl` | `limits.per_address` |
/// | The log of revocations | `revocations` | `revocations` | 25 hours | Operators' actions, and banned users' sign-ins and renewals |
/// | Feeds | `f:{TAG}NAME` | `feeds` | See `Feed` | See `Feed` |
/// | Receipts that are due | `due` | `due` | Until done | One for each receipt |
/// | Device marks that are due | `due_marks` | `due_marks` | Until done | One for each marked install |
/// | The epoch | `witness:{TAG}` | `epoch` | For ever | One for each primary |
/// | The count of durable commits | | `witness`, and the `.lock` file | For ever | One |
/// | The format | `format` | `user_version` | For ever | One |
package enum StoreKey {
    // MARK: Values (`v:`)

    /// A user's history, by the user's `digest`. It lasts for `retention.history`, and holds 100 installs and reports.
    package static let userPrefix: String = "user:"
    /// A user's ban, by the user's `digest`. It lasts until it is lifted, and only operators make one.
    package static let banPrefix: String = "ban:"
    /// A user's exception, by the user's `digest`. It lasts a year at most, and only operators make one.
    package static let exceptionPrefix: String = "exception:"
    /// The ids of up to 1,000 installs that a user's history no longer lists, by the user's `digest`, so that a ban
    /// finds them. It lasts for `retention.installs`.
    package static let unlistedPrefix: String = "unlisted:"
    /// An install's device token of at most 16 KiB, and its mark. A token lasts as long as its vendor takes it, and a
    /// mark for three years.
    package static let devicePrefix: String = "device:"
    /// The latest override, or its end. It lasts for a day.
    package static let override: String = "override"
    /// The key of the digests in rate limits, wrapped for each of the latest 16 session keys. It lasts for ever.
    package static let rateSecret: String = "rate-secret"
    /// Google's revocation list, of at most 16 MiB. It lasts for ten years.
    package static let googleRevocations: String = "google-revocations"

    /// Every block and dismissal, 5,000 of each at most. It lasts for ever.
    package static let rulings: String = "rulings"
    /// How far the feed of enrolments has been filed in their index. It lasts for ever.
    package static let filing: String = "filing"

    /// The key under which a day's networks are tagged. It lasts for 30 days, and then nobody can read the tags.
    package static func networkKey(day: Int) -> String { "network-key:\(day)" }
    /// Counts of a platform's earlier enrolments, of at most 2 MiB, that name no network. It lasts for a year.
    package static func past(of platform: String) -> String { "past:" + platform }
    /// One for each list of installs that an operator has revoked, by its digest. It lasts for ever.
    package static func appliedList(_ digest: String) -> String { "list:" + digest }
    /// The digests of up to 100 such lists, to which an install owes its revocation or its mark. It lasts as those do.
    package static func listHolds(_ effect: String, of install: String) -> String { "listed:\(effect):\(install)" }
    /// One for each Apple install with `fraud_metric`. It lasts until the receipt expires.
    package static func receipt(of install: String) -> String { "receipt:" + install }
    /// It lasts for the route's `max_lifetime` at most. An install gets 1,000 a day. Only the secret's hash is stored.
    package static func grant(_ secret: Bytes) -> String { "grant:" + secret.sha256.base64URL }
    /// A count that outlasts its grant by a minute.
    package static func uses(ofGrant name: String) -> String { name + ":uses" }
    /// One for each epoch and hour. It lasts for 26 hours.
    package static func sealSecret(epoch: String, hour: Int) -> String { "seal:\(epoch):\(hour)" }
    /// One for each key set of the policy's callers, of at most 256 KiB. It lasts for a year.
    package static func keySet(at url: String) -> String { "jwks:" + digest(url) }
    /// One for each cause and app. It lasts for `alerts.period`.
    package static func alert(cause: String, app: String) -> String { "alert:\(cause):\(app)" }

    /// A count of a day's calls to a vendor, which outlasts the day by an hour. `share` is the whole, or an install's,
    /// a key's or a network's part, so the rates of enrolment and renewal bound their number.
    package static func budget(of vendor: String, app: String, day: Int, share: String) -> String {
        "\(vendor):\(app):\(day):\(share)"
    }

    // MARK: Lists (`l:`)

    /// The latest 100,000 actions of operators, each on at most 1,000 installs. It lasts for ten years.
    package static let audit: String = "audit"
    /// Up to 10,000 log lines of commands, until a replica has written them. It lasts for seven days.
    package static let commandLog: String = "command-log"
    /// The latest 2,000 lines in which replicas have named their policy. It lasts for a minute.
    package static let replicas: String = "replicas"
    /// A sample of refusals, compacted to 2 MiB. It lasts for seven days.
    package static let refusals: String = "refusals"
    /// Digests of the latest 1,000 deleted users and installs. It lasts for ten minutes.
    package static let erasures: String = "erasures"

    /// The installs that enrolled on one day, in 64 parts. Each takes 19 bytes for 30 days by its network. It also takes
    /// 40 for `retention.installs` by its attestation key, or without one 36 for 30 days by its id.
    package static func enrolled(by kind: String, day: Int, part: Int) -> String { "by-\(kind):\(day):\(part)" }

    /// An hour's statistics last for 25 hours, and a day's for 31 days. Each is compacted to 5 KB a route, or 500 KB.
    package static func stats(period: String, start: Int) -> String { "figures:\(period):\(start)" }

    // MARK: Rates (`r:`)

    /// Whose allowance a rate counts. Each is one number, which lasts until its allowance is full again.
    package enum RateBucket {
        /// One each for the fleet.
        case enrollments, renewals, deviceMarks
        /// For all installs without evidence. `kind` is `new`, `pace` or `renewals`.
        case unattested(kind: String)
        /// One for each app of the policy.
        case receipts(app: String)
        /// One for each client of a caller that has called lately.
        case caller(String, client: String)
        /// One for each address that has called lately. `kind` is `challenge`, `request`, `call` or `unattested`.
        case address(String, kind: String)
        /// One for each install that has called lately.
        case renewal(install: String)
        case grants(install: String)
        case deviceCheck(install: String)
        case signIn(install: String)
        /// One for each limited route, and each install, user or client of a caller that has called it lately.
        case route(String, client: String)
        case user(String, route: String)
        /// One of the 1,024 parts of an entry's table of values, networks or attestation keys. Each holds 125 members.
        case table(entry: String, part: Int)

        package var name: String {
            switch self {
            case .enrollments: "enrollments"
            case .renewals: "renewals"
            case .deviceMarks: "device-marks"
            case .unattested(let kind): "all-unattested:" + kind
            case .receipts(let app): "receipts:" + app
            case .caller(let name, let client): "caller:" + name + (client.isEmpty ? "" : ":" + digest(client))
            case .address(let address, let kind): kind + ":" + address
            case .renewal(let install): "renewal:" + install
            case .grants(let install): "grants:" + install
            case .deviceCheck(let install): "device-check:" + install
            case .signIn(let install): "sign-in:" + install
            case .route(let route, let client): "route:\(digest(route, size: 9)):\(client)"
            case .user(let user, let route): "user:\(digest(route, size: 9)):\(digest(user))"
            case .table(let entry, let part): "table:\(digest(entry, size: 9)):\(part)"
            }
        }
    }

    /// Stands for text that may be long or personal.
    package static func digest(_ text: String, size: Int = 16) -> String { text.sha256.prefix(size).base64URL }
}
