import Policy
import Primitives
import Store

/// A bit that a vendor keeps for each device, and that outlasts a reinstall.
package protocol DeviceMemory {
    /// How long a token is kept in case its device is to be marked.
    var tokenLifetime: TimeSpan { get }

    func isOn(for app: String) -> Bool
    /// What names the device to its vendor, out of an enrolment's or a renewal's body or its proof's `device_token`.
    func token(in fields: RequestFields, stated: String?) -> String?
    /// Nil where the vendor is not asked for this alone, because its verdicts say it.
    func isMarked(_ device: DeviceRecord) async throws(Failure) -> Bool?
    /// Changes the one bit. A failure that is `rejected` means that the vendor does not take the token.
    func setMark(_ isMarked: Bool, on device: DeviceRecord) async throws(Failure)
}

/// What is kept of an install's device: the latest token that names it, and what has become of its mark.
package struct DeviceRecord: Equatable, Sendable {
    package enum Mark: String, Sendable {
        /// An operator has asked for it, and the vendor has not yet taken it.
        case marking, lifting
        case marked, lifted
        /// The device came with a mark, and was refused.
        case found

        package var isPending: Bool { self == .marking || self == .lifting }
    }

    /// As long as Google keeps a bit that nobody reads.
    static let markLifetime: TimeSpan = .days(3 * 365)

    package let app: String
    package let platform: String
    /// Apple has a service of its own for development builds.
    package let isDevelopment: Bool
    package var token: String?
    package var tokenSeenAt: Timestamp = .distantPast
    package var mark: Mark?
    package var failures: Int = 0

    package init(of install: Install) {
        app = install.app
        platform = install.platform
        isDevelopment = Facts(install.facts)[.environment] == ["development"]
    }

    package init?(json: JSON) {
        guard let app = json["app"].string, let platform = json["platform"].string else { return nil }
        self.app = app
        self.platform = platform
        isDevelopment = json["development"].bool == true
        token = json["token"].string
        tokenSeenAt = Timestamp(milliseconds: json["seen"].int ?? 0)
        mark = json["mark"].string.flatMap(Mark.init)
        failures = min(max(json["failures"].int ?? 0, 0), 1000)
    }

    package init?(_ stored: Bytes?) { self.init(json: stored.flatMap { try? JSON(parsing: $0) } ?? .null) }

    package var json: JSON {
        .of([
            "app": app, "platform": platform, "development": isDevelopment, "token": token,
            "seen": tokenSeenAt.milliseconds, "mark": mark?.rawValue, "failures": failures,
        ])
    }

    package static func load(_ id: String, from store: any Store) async throws -> DeviceRecord? {
        DeviceRecord(try await store.value(StoreKey.devicePrefix + id))
    }

    /// Changes the record, and puts it in the queue if its vendor has something to be told. A record with no mark of
    /// this install's own lasts for `lifetime`.
    @discardableResult
    package static func modify(
        _ id: String, in store: any Store, lifetime: TimeSpan = markLifetime, at now: Timestamp,
        _ change: (DeviceRecord?) -> DeviceRecord?
    ) async throws -> DeviceRecord? {
        var result: DeviceRecord?
        func keptFor(_: Bytes?) -> TimeSpan { result?.isLasting == true ? markLifetime : lifetime }
        try await store.modifyValue(StoreKey.devicePrefix + id, ttl: keptFor) {
            result = change(DeviceRecord($0))
            return result?.json.encoded
        }
        if let result, result.mark?.isPending == true, result.token != nil, result.failures == 0 {
            try await store.schedule(id, at: now, in: .deviceMarks)
        }
        return result
    }

    package var isLasting: Bool { mark == .marked || mark?.isPending == true }
}
