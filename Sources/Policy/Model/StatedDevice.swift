import Primitives

/// What a client says of its phone. It is stored beside the facts, and is no fact itself, so no tier can rest on it.
package struct StatedDevice: Equatable, Sendable {
    package static let facts: [Fact] = [.manufacturer, .model, .osVersion]
    package static let maximumSize: Int = 64

    private var values: [Fact: String] = [:]

    /// A value that cannot be read is unknown, which locks nobody out.
    package init(_ json: JSON) {
        self.init { json[$0.rawValue].string ?? json[$0.rawValue].int.map(String.init) }
    }

    package init(reading value: (Fact) -> String?) {
        for fact in Self.facts { values[fact] = value(fact).flatMap(Self.text) }
    }

    package subscript(fact: Fact) -> String? { values[fact] }

    /// A phone's word as it is kept. Nil if it is blank.
    package static func text(_ given: String) -> String? {
        let text = given.clipped(to: 4 * maximumSize).trimmed.printable.clipped(to: maximumSize)
        return text.isEmpty ? nil : text
    }
}

extension Facts {
    private static func statedName(of fact: Fact) -> String { "stated_" + fact.rawValue }

    package func stated(_ fact: Fact) -> String? { values[Self.statedName(of: fact)]?.first }

    package var statedDevice: StatedDevice { StatedDevice(reading: stated) }

    /// What was `signed` in the same request wins. A phone's system changes and its model does not, so an install
    /// names one model in its life.
    package mutating func note(_ device: StatedDevice, beside signed: Facts?) {
        for fact in StatedDevice.facts {
            let name = Self.statedName(of: fact)
            if signed?[fact].isEmpty == false {
                values[name] = nil
            } else if let text = device[fact], fact == .osVersion || stated(fact) == nil && self[fact].isEmpty {
                values[name] = text == self[fact].first ? nil : [text]
            }
        }
    }
}
