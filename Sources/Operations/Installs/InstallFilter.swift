import Gateway
import Net
import Policy
import Primitives
import Store

/// Which installs to list. Values are compared in any letter case.
package struct InstallFilter: Sendable {
    package static let states: [String] = ["revoked", "excepted"]
    /// `app`, `model` and `os_version` mean what they do in the figures, and not the facts of those names.
    package static let names: [String] =
        ownNames + Fact.allCases.map(\.rawValue).filter { !ownNames.contains($0) }
    private static let ownNames: [String] = ["app", "platform", "tier", "app_version", "model", "os_version", "state"]

    private let wanted: [(name: String, value: String)]

    package init(_ value: (_ name: String) -> String?) throws {
        wanted = Self.names.compactMap { name in value(name).map { (name, $0.trimmed.lowercased()) } }
        if let state = wanted.first(where: { $0.name == "state" }), !Self.states.contains(state.value) {
            throw InvalidAction("`state` takes \(Self.states.joined(separator: " or "))")
        }
    }

    var isEmpty: Bool { wanted.isEmpty }

    /// Without the `summary`, which costs a read, it passes what only that can tell.
    fileprivate func passes(_ record: InstallRecord, _ summary: InstallSummary?) -> Bool {
        let stored = Facts(record.install.facts)
        return wanted.allSatisfy { name, value in
            var values: [String?]
            switch name {
            case "app": values = [record.install.app]
            case "platform": values = [record.install.platform]
            case "app_version": values = [stored.appVersion]
            case "model": values = [record.device?.model, stored[.model].first, stored.stated(.model)]
            case "os_version": values = [record.device?.osVersion]
            case "state":
                // Only the summary knows a user's exception.
                if summary == nil, value == "excepted", record.install.mayHaveUserException { return true }
                let exception = (summary?.facts ?? stored).exception
                values = [record.revokedAt.map { _ in "revoked" }, exception.map { _ in "excepted" }]
            default:
                guard let summary else { return true }
                values = [summary.tier ?? "none"]
                if let fact = Fact(rawValue: name) { values = summary.facts[fact] + [stored.stated(fact)] }
            }
            let known = values.compactMap { $0?.lowercased() }
            return known.isEmpty ? [DeviceLabel.unknown, "unreported"].contains(value) : known.contains(value)
        }
    }
}

extension InstallRecord {
    var device: DeviceLabel? { DeviceLabel(Facts(install.facts), on: Platform(rawValue: install.platform)) }
}

extension InstallService {
    /// How many installs one page of a filtered list may look at.
    private static let longestScan: Int = 5000

    package func summaries(of records: [InstallRecord], where filter: InstallFilter) async throws -> [InstallSummary] {
        try await summaries(of: records.filter { filter.passes($0, nil) }).filter { filter.passes($0.record, $0) }
    }

    /// Some installs that pass, and the cursor for more. There may be more after an empty page.
    package func page(after cursor: String?, where filter: InstallFilter) async throws -> (
        installs: [InstallSummary], cursor: String?
    ) {
        var (found, cursor, scanned) = ([InstallSummary](), cursor, 0)
        repeat {
            let next = try await page(after: cursor)
            found += try await summaries(of: next.records, where: filter)
            (cursor, scanned) = (next.cursor, scanned + max(100, next.records.count))
        } while !filter.isEmpty && cursor != nil && found.count < 50 && scanned < Self.longestScan
        return (found, cursor)
    }

}
