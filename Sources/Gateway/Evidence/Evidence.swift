import Policy
import Primitives
import Store

/// Evidence whose signatures hold, and which counts once it has been confirmed.
package struct Pending<Value> {
    package let confirm: () async throws(Failure) -> Value

    /// What is established already, where confirming only adds to that.
    let soFar: Value?

    package init(soFar: Value? = nil, confirm: @escaping () async throws(Failure) -> Value) {
        self.soFar = soFar
        self.confirm = confirm
    }

    /// For evidence with nothing left to confirm.
    package init(known value: Value) { self.init(soFar: value) { value } }
}

/// Facts from new evidence.
package struct FreshFacts {
    package var facts: Facts
    /// Stored facts that end even where the evidence has no new value for them.
    package var replaced: [String]
    /// Whether the device carries the mark, where the evidence says.
    package var isDeviceMarked: Bool?
    /// Why the vendor could not read the evidence. The facts then only say that its verdict is pending.
    package var unreadBecause: String?

    var isUnread: Bool { unreadBecause != nil }
    /// For the operator's log.
    var note: String? { unreadBecause.map { "the verdict is pending: " + $0 } }

    package init(facts: Facts = Facts(), replaced: [String] = [], isDeviceMarked: Bool? = nil) {
        self.facts = facts
        self.replaced = replaced
        self.isDeviceMarked = isDeviceMarked
    }

    func apply(to install: inout Install) {
        for name in replaced { install.facts[name] = nil }
        install.facts.merge(facts.values) { $1 }
        if facts.signedVersion != nil { install.state(version: nil) }
    }
}

/// What enrolment established.
package struct Enrolment {
    package var install: Install
    /// The facts that its kinds of evidence carry, which replace those of an install that enrols again.
    var fresh: FreshFacts
    /// Stores what the platform keeps beside the install.
    package var afterStoring: (() async throws(Failure) -> Void)?

    package init(_ install: Install, fresh: FreshFacts) {
        self.install = install
        self.fresh = fresh
        fresh.apply(to: &self.install)
    }

    /// For an install that enrols again.
    func apply(to known: inout Install, at now: Timestamp) {
        // A chain under another key makes it a new install of that key.
        if let key = install.attestationKey, key != known.attestationKey { known.provenance = install.provenance }
        fresh.apply(to: &known)
        if let stated = Facts(install.facts).statedVersion { known.state(version: stated) }
        known.note(Facts(install.facts).statedDevice, beside: fresh)
        known.renewedAt = now
        known.appID = install.appID
        known.sessionKey = install.sessionKey ?? known.sessionKey
        known.credential = install.credential
        if !install.serials.isEmpty { known.serials = install.serials }
    }
}

/// Which of an install's stored facts count after a renewal without evidence.
package enum Renewal { case asStored, withoutVerdict }

extension Install {
    /// Anyone can make one, and neither the API nor support has spoken for it, so it is not kept for long.
    var isProvisional: Bool {
        platform == Platform.unattested.rawValue && latestUser == nil && Facts(facts).exception == nil
    }

    /// Notes what the client says of its version. One that a vendor signed in the same request wins over it.
    mutating func noteVersion(statedAs version: String?, beside fresh: FreshFacts?) {
        guard let version, fresh?.facts.signedVersion == nil else { return }
        state(version: version)
    }

    mutating func note(_ device: StatedDevice, beside fresh: FreshFacts?) {
        var all = Facts(facts)
        all.note(device, beside: fresh?.facts)
        facts = all.values
    }

    fileprivate mutating func state(version: String?) {
        var all = Facts(facts)
        all.statedVersion = version == all.signedVersion ? nil : version
        facts = all.values
    }
}
