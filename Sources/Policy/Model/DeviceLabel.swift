import Primitives

/// A phone as the figures and the log name it. No verdict depends on it.
package final class DeviceLabel: Sendable {
    /// How hard its names are to invent. Each kind has its own room in the figures. The numbers are stored.
    package enum Trust: Int, CaseIterable, Sendable {
        /// From the chain, or from the genuine app on a locked phone.
        case vouched = 0
        /// From a phone with evidence, which may run anything.
        case weak = 1
        case anyone = 2
    }

    /// Stands in a row or a filter for a name that is absent.
    package static let unknown: String = "unknown"

    /// With its maker, as in "Google Pixel 8".
    package let model: String?
    package let osVersion: String?
    package let trust: Trust

    private init?(model: String?, osVersion: String?, trust: Trust) {
        guard model != nil || osVersion != nil else { return nil }
        self.model = model
        self.osVersion = osVersion
        self.trust = trust
    }

    package convenience init?(_ device: StatedDevice, trust: Trust) {
        let model = device[.model]
        let maker = device[.manufacturer].flatMap { model?.lowercased().hasPrefix($0.lowercased()) == true ? nil : $0 }
        let name = [maker, model].compactMap { $0 }.joined(separator: " ")
        // Apple writes 18.2 where a library may write 18.2.0.
        let version = device[.osVersion].map { $0.pieces(".").dropFirst(2) == ["0"] ? String($0.dropLast(2)) : $0 }
        self.init(model: StatedDevice.text(name), osVersion: version?.clipped(to: 16), trust: trust)
    }

    /// A system is updated after enrolment, so the latest word on it stands.
    package convenience init?(_ facts: Facts, on platform: Platform?) {
        let device = StatedDevice { fact in
            fact == .osVersion ? facts.stated(fact) ?? facts[fact].first : facts[fact].first ?? facts.stated(fact)
        }
        let isVouched = platform == .apple || facts[.boot] == ["verified"] || !facts[.model].isEmpty
        self.init(device, trust: isVouched ? .vouched : platform == .android ? .weak : .anyone)
    }

    /// From a token, which carries it so that counting a request needs no store.
    package convenience init?(claim: JSON) {
        guard let parts = claim.array, parts.count == 3, let trust = parts[0].int.flatMap(Trust.init) else {
            return nil
        }
        self.init(model: parts[1].string, osVersion: parts[2].string, trust: trust)
    }

    package var claim: JSON { .array([trust.rawValue.json, model?.json ?? .null, osVersion?.json ?? .null]) }
}
