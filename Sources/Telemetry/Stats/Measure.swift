/// The few counts that limits are held to. They are kept apart for each *basis*, which names the demands that judged them.
///
/// An older replica drops every piece that has a dimension which it does not know. So these are stored in the old
/// dimensions, with the basis in the place of a candidate.
package enum Measure: CaseIterable, Sendable {
    case installs, lockedOut, others, othersRefused
    /// An outage kept a request from being judged. Another request of the same client may have been.
    case installsInOutage, othersInOutage
    /// The answer hangs on something that was not checked, and may be a refusal.
    case installsUnchecked, othersUnchecked
    /// Preflights that would be refused. A browser then sends nothing more, so its install shows nowhere.
    case preflights

    private static let mark: String = "#"

    package func series(on basis: String) -> Series {
        let (dimension, label, isRefused): (Series.Dimension, String, Bool) =
            switch self {
            case .installs: (.installs, "", false)
            case .lockedOut: (.lockedOut, "", true)
            case .others: (.others, "", false)
            case .othersRefused: (.others, "", true)
            case .installsInOutage: (.unchecked, "installs", false)
            case .othersInOutage: (.unchecked, "others", false)
            case .installsUnchecked: (.unchecked, "installs", true)
            case .othersUnchecked: (.unchecked, "others", true)
            case .preflights: (.unchecked, "preflights", true)
            }
        return Series(dimension, label, isRefused: isRefused, candidate: Self.mark + basis)
    }

    package static func includes(_ series: Series) -> Bool { series.candidate.hasPrefix(mark) }
}
