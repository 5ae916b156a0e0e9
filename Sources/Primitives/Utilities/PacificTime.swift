import CPOSIX

/// US Pacific time, by which Google counts a day's quota.
package enum PacificTime {
    /// The C library has one time zone for each process, and everything else here uses UTC. On a system with no time
    /// zone database, this name still selects the US rules.
    private static let selection: Void = {
        setenv("TZ", "PST8PDT", 1)
        tzset()
    }()

    /// Call it before any thread starts, since it changes the environment.
    package static func select() { selection }

    package static func nextMidnight(after now: Timestamp) -> Timestamp {
        select()
        var time = time_t(now.seconds)
        var parts = tm()
        localtime_r(&time, &parts)
        parts.tm_mday += 1
        (parts.tm_hour, parts.tm_min, parts.tm_sec, parts.tm_isdst) = (0, 0, 0, -1)
        return Timestamp(seconds: mktime(&parts))
    }
}
