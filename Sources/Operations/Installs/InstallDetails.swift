import Gateway
import Policy
import Primitives
import Store

/// One install in a line, with the tier that it would be given now.
package struct InstallSummary: Sendable {
    package let record: InstallRecord
    package let facts: Facts
    /// Nil when it meets none.
    package let tier: String?

    package var json: JSON {
        let install = record.install
        return .of([
            "id": install.id, "app": install.app, "platform": install.platform, "tier": tier ?? "none",
            "app_version": facts.appVersion, "enrolled_at": install.enrolledAt, "attested_at": install.attestedAt,
            "last_seen": install.renewedAt, "revoked_at": record.revokedAt, "model": record.device?.model,
            "os_version": record.device?.osVersion,
        ])
    }

    /// With its facts and any exception.
    package var fullJSON: JSON {
        let more = JSON.of([
            "facts": facts.json, "exception_tier": facts.exception?.tier, "exception_until": facts.exception?.until,
        ])
        return json.adding(more)
    }
}

/// All that is known of one install.
package struct InstallDetails: Sendable {
    package struct MissedTier: Sendable {
        package let name: String
        package let why: String
    }

    package let summary: InstallSummary
    /// Each tier above its own, with the conditions that keep it out.
    package let missedTiers: [MissedTier]
    /// The `observe` conditions of its tier that it would fail.
    package let unmetObserved: [String]
    package let stepUpUntil: Timestamp?
    /// Since when its latest user has been banned.
    let userBannedAt: Timestamp?
    let deviceMark: DeviceRecord.Mark?
    /// What only its platform has, such as a counter.
    let platformMembers: [JSON.Member]

    package var json: JSON {
        let more = JSON.of([

            "missed_tiers": missedTiers.map { JSON.of(["tier": $0.name, "why": $0.why]) }, "observed": unmetObserved,
            "users": summary.record.install.users.map { JSON.of(["id": $0.id, "last_seen": $0.lastSeen]) },
            "step_up_until": stepUpUntil, "user_banned_at": userBannedAt,
            "device_mark": deviceMark?.rawValue, "verdict_pending_at": summary.facts.verdictPendingAt,
        ])
        return .object((summary.fullJSON.adding(more).members ?? []) + platformMembers)
    }
}
