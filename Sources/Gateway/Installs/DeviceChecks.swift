import Policy
import Primitives
import Store

/// Refuses a device that carries the mark, and keeps the token with which any other could be given one.
package final class DeviceChecks {
    private static let maximumTokenSize: Int = 16 << 10
    /// A kept token is replaced this often, unless a mark is waiting for one.
    private static let tokenRefresh: TimeSpan = .hours(1)
    /// For an install whose device could not be checked when it enrolled.
    private static let recheckRate: Rate = Rate(count: 6, period: .hours(1))
    /// How long an operator has to lift the mark of a device that was refused.
    private static let foundLifetime: TimeSpan = .days(14)

    private let platforms: PlatformAdapters
    private let store: any Store

    package init(platforms: PlatformAdapters, store: any Store) {
        self.platforms = platforms
        self.store = store
    }

    /// Sets the fact `device_checked`. A device that cannot be checked enrols.
    func check(
        _ enrolment: inout Enrolment, _ fields: RequestFields, _ proof: Proof, at now: Timestamp,
        _ record: inout RequestRecord
    ) async throws(Failure) {
        let install = enrolment.install
        guard let memory = platforms.deviceMemory(of: install) else { return }
        let device = try await keepToken(of: install, fields, proof, at: now)
        var isMarked = enrolment.fresh.isDeviceMarked
        if isMarked == nil, let device { isMarked = await ask(memory, about: device, &record) }
        if isMarked == true { try await refuseUnlessLifted(install, at: now, &record) }
        enrolment.fresh.facts.set(.deviceChecked, isMarked != nil)
        enrolment.fresh.apply(to: &enrolment.install)
    }

    /// Gives the install, with `device_checked` set if this renewal has at last allowed the check.
    func check(
        renewalOf stored: InstallRecord, with fresh: FreshFacts?, _ fields: RequestFields, _ proof: Proof,
        at now: Timestamp, _ record: inout RequestRecord
    ) async throws(Failure) -> InstallRecord {
        let install = stored.install
        guard let memory = platforms.deviceMemory(of: install) else { return stored }
        let device = try await keepToken(of: install, fields, proof, at: now)
        let checked = Facts(install.facts)[.deviceChecked]
        var isMarked = fresh?.isDeviceMarked
        // Installs that predate the check are checked when they next bring evidence, which spreads the calls.
        let isDue = checked == ["false"] || checked.isEmpty && fresh != nil
        if isMarked == nil, isDue, let device, try await mayRecheck(install.id) {
            isMarked = await ask(memory, about: device, &record)
        }
        // A mark that was found stands until the vendor says otherwise.
        if isMarked == nil, checked == ["false"] {
            let known =
                if let device { device } else {
                    try await fromStore { try await DeviceRecord.load(install.id, from: store) }
                }
            if known?.mark == .found { isMarked = true }
        }
        if isMarked == true { try await refuseUnlessLifted(install, at: now, &record) }
        guard isMarked != nil, checked != ["true"] else { return stored }
        return try await setChecked(true, on: install.id, startingFrom: stored) ?? stored
    }

    @discardableResult
    private func setChecked(_ isChecked: Bool, on id: String, startingFrom known: InstallRecord? = nil)
        async throws(Failure) -> InstallRecord?
    {
        try await fromStore {
            try await store.modifyInstall(id, startingFrom: known) {
                $0.facts[Fact.deviceChecked.rawValue] = [String(isChecked)]
            }
        }
    }

    /// A vendor may show a lifted mark for a while longer.
    func refuseUnlessLifted(_ install: Install, at now: Timestamp, _ record: inout RequestRecord) async throws(Failure)
    {
        let device = try await fromStore {
            try await DeviceRecord.modify(install.id, in: store, lifetime: Self.foundLifetime, at: now) { known in
                var device = known ?? DeviceRecord(of: install)
                device.mark = device.mark ?? .found
                return device
            }
        }
        guard device?.mark != .lifting, device?.mark != .lifted else { return }
        try await setChecked(false, on: install.id)
        record.provedInstallID = install.id
        try Judge.screen(.deviceMarked(install: install.id))
    }

    /// Gives the device with this request's token, if it has one. The request has been proved to be the install's.
    @discardableResult
    func keepToken(of install: Install, _ fields: RequestFields, _ proof: Proof, at now: Timestamp)
        async throws(Failure) -> DeviceRecord?
    {
        guard let memory = platforms.deviceMemory(of: install),
            let token = memory.token(in: fields, stated: proof.deviceToken),
            (1...Self.maximumTokenSize).contains(token.utf8.count)
        else { return nil }
        var device = try await fromStore {
            try await DeviceRecord.modify(install.id, in: store, lifetime: memory.tokenLifetime, at: now) { known in
                var device = known ?? DeviceRecord(of: install)
                let isStale = now - device.tokenSeenAt >= (device.mark?.isPending == true ? .zero : Self.tokenRefresh)
                guard isStale, token != device.token else { return device }
                (device.token, device.tokenSeenAt, device.failures) = (token, now, 0)
                return device
            }
        }
        device?.token = token
        return device
    }

    private func mayRecheck(_ id: String) async throws(Failure) -> Bool {
        try await fromStore { try await store.wait(for: .deviceCheck(install: id), at: Self.recheckRate) } == nil
    }

    private func ask(_ memory: any DeviceMemory, about device: DeviceRecord, _ record: inout RequestRecord) async
        -> Bool?
    {
        do { return try await memory.isMarked(device) } catch {
            record.note = "the device could not be checked: \(error.detail)"
            return nil
        }
    }
}
