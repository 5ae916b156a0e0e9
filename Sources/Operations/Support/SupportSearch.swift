import Abuse
import Gateway
import Net
import Policy
import Primitives
import Store
import Telemetry

/// Answers "why was this user refused?" from whatever support was given: a user's, an install's or a request's id.
package struct SupportSearch {
    private let installs: InstallService
    /// This replica's own latest refusals, which the fleet's sample may lack.
    private let local: [AccessRecord]?

    package init(in installs: InstallService, local: [AccessRecord]? = nil) {
        self.installs = installs
        self.local = local
    }

    private var archive: RefusalArchive { RefusalArchive(store: installs.store, clock: installs.clock) }

    /// A user's history, with any ban and the state of each install. Nil if nothing is known.
    package func user(_ id: String) async throws -> JSON? {
        let history = try await UserHistory.load(id, from: installs.store)
        let bannedAt = try await installs.bans.bannedAt(id)
        let exception = try await installs.exceptions.exception(of: StoreKey.digest(id))
        guard history != nil || bannedAt != nil || exception != nil else { return nil }
        var story = (history ?? UserHistory(user: id)).json
        story["installs"] = try await installs.loop.map(story["installs"].array ?? []) { entry in
            guard let record = try await installs.store.install(entry["id"].string ?? ""),
                var row = try await installs.summaries(of: [record]).first?.json.adding(entry)
            else { return entry }

            row["is_latest_user"] = (record.install.latestUser?.digest == StoreKey.digest(id)).json
            return row
        }.json
        story["banned_at"] = bannedAt?.json ?? .null
        story["exception_tier"] = exception?.tier.json ?? .null
        story["exception_until"] = exception?.until.json ?? .null
        return story
    }

    /// An install's details, or what is known of a device that was refused before it became one.
    package func install(_ given: String) async throws -> JSON? {
        if let details = try await installs.details(of: given) { return details.json }
        guard let id = Install.canonicalID(given), let device = try await DeviceRecord.load(id, from: installs.store),
            let mark = device.mark
        else { return nil }
        return .of(["id": id, "app": device.app, "platform": device.platform, "device_mark": mark.rawValue])
    }

    package func refusals(_ query: RefusalQuery) async throws -> JSON {
        let (found, isForFleet) = try await archive.search(query, and: local)
        return .of([
            "refusals": found.refusals.map(Self.withCure), "groups": found.groups.map(Self.withCure),
            "scope": isForFleet ? "fleet" : "replica", "is_sample": true,
        ])
    }

    private static func withCure(_ refusal: JSON) -> JSON {
        var refusal = refusal
        let code = refusal["code"].string.flatMap(RefusalCode.init)
        refusal["cure"] = code?.cure(for: refusal["reason"].string ?? "", refusal["subreason"].string).json ?? .null
        return refusal
    }

    /// The user or install of that id, and the refusals that name it or any of that user's installs. For a request's
    /// id, the install is the one that was refused.
    package func all(matching query: String) async throws -> JSON {
        let user = try await user(query)
        var install = try await install(query)
        let ids = ((user?["installs"].array ?? []) + [install ?? .null]).compactMap { $0["id"].string }
        var link: JSON?
        if let named = Link(shared: query) { link = try await FindingReports(in: installs).link(named) }
        // A refusal names no key or network, so those of its newest installs stand for it.
        let sharers = (link?["installs"].array ?? []).prefix(20).compactMap { $0["id"].string }
        // A short user id would match by chance in many fields.
        let held = RefusalQuery(holding: ids.isEmpty ? [query] + sharers : ids)
        let (found, isForFleet) = try await archive.search(held, and: local)
        if ids.isEmpty, let id = found.refusals.first(where: { $0["request_id"].string == query })?["install"].string {
            install = try await self.install(id)
        }

        return .of([
            "user": user, "install": install, "link": link, "refusals": found.refusals.map(Self.withCure),
            "groups": found.groups.map(Self.withCure), "scope": isForFleet ? "fleet" : "replica",
        ])
    }
}
