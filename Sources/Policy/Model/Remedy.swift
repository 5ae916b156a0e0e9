/// What a user can do on their phone about a tier that they miss: the Play dialog that their app should show.
package enum Remedy: String, Sendable {
    case getLicensed = "get_licensed"
    case closeUnknownAccessRisk = "close_unknown_access_risk"
    case closeAllAccessRisk = "close_all_access_risk"
    case getIntegrity = "get_integrity"
    case getStrongIntegrity = "get_strong_integrity"

    /// Nil unless dialogs could cure all of them.
    init?(for unmet: [UnmetCondition]) {
        let each = unmet.compactMap(Self.curing)
        guard each.count == unmet.count, let first = each.first else { return nil }
        // The wider dialogs also cure what the narrower ones do.
        self = [.getStrongIntegrity, .getIntegrity].first(where: each.contains) ?? first
    }

    private static func curing(_ unmet: UnmetCondition) -> Remedy? {
        func wouldAccept(_ values: [String]) -> Bool {
            unmet.condition.unmet(in: Facts([unmet.condition.fact.rawValue: values])) == nil
        }
        switch unmet.condition.fact {
        case .device: return wouldAccept(["MEETS_DEVICE_INTEGRITY"]) ? .getIntegrity : .getStrongIntegrity
        case _ where unmet.seen.isEmpty: return nil
        case .app, .license: return .getLicensed
        case .playProtect: return .getStrongIntegrity
        case .accessRisk:
            let known = unmet.seen.filter { $0.hasPrefix("KNOWN_") }
            return known.isEmpty || wouldAccept(known) ? .closeUnknownAccessRisk : .closeAllAccessRisk
        default: return nil
        }
    }
}
