import CPOSIX

/// A length of time, to the millisecond.
public struct TimeSpan: Comparable, Hashable, Sendable, CustomStringConvertible {
    /// The length, which is negative for a difference that runs backwards.
    public let milliseconds: Int

    /// No time at all.
    public static let zero: TimeSpan = .milliseconds(0)
    /// A span of `count` milliseconds.
    public static func milliseconds(_ count: Int) -> TimeSpan { TimeSpan(milliseconds: count) }
    /// A span of `count` seconds.
    public static func seconds(_ count: Int) -> TimeSpan { .milliseconds(count * 1000) }
    /// A span of `count` minutes.
    public static func minutes(_ count: Int) -> TimeSpan { .seconds(count * 60) }
    /// A span of `count` hours.
    public static func hours(_ count: Int) -> TimeSpan { .minutes(count * 60) }
    /// A span of `count` times 24 hours.
    public static func days(_ count: Int) -> TimeSpan { .hours(count * 24) }

    /// Whether `left` is the shorter.
    public static func < (left: TimeSpan, right: TimeSpan) -> Bool { left.milliseconds < right.milliseconds }
    /// The two lengths together.
    public static func + (left: TimeSpan, right: TimeSpan) -> TimeSpan {
        .milliseconds(left.milliseconds + right.milliseconds)
    }

    /// Whole seconds, rounded up.
    public var seconds: Int { (milliseconds + 999) / 1000 }

    /// The length in the largest unit that divides it, such as `90s` or `2h`.
    public var description: String {
        let unit = Self.units.first { milliseconds != 0 && milliseconds.isMultiple(of: $0.size) } ?? ("s", 1000)
        return "\(milliseconds / unit.size)\(unit.name)"
    }

    /// How far the verifiers let another's clock differ from this machine's.
    package static let clockSkew: TimeSpan = .minutes(5)

    /// Between half of this and all of it, so that peers that failed together do not return together.
    package var jittered: TimeSpan { .milliseconds(.random(in: milliseconds / 2...milliseconds)) }

    /// Doubled for each earlier failure, up to `limit`, with jitter.
    package func backedOff(failures: Int, limit: TimeSpan) -> TimeSpan {
        min(.milliseconds(milliseconds << min(max(failures, 0), 20)), limit).jittered
    }

    private static let units: [(name: String, size: Int)] = [
        ("d", 86_400_000), ("h", 3_600_000), ("m", 60000), ("s", 1000), ("ms", 1),
    ]
}

extension TimeSpan {
    /// Reads `250ms`, `10s`, `2m`, `24h` or `30d`.
    package init?(_ text: String) {
        let digits = text.prefix { $0.isASCII && $0.isNumber }
        let name = text.dropFirst(digits.count).trimmed.lowercased()
        guard digits.count <= 9, let count = Int(digits), let unit = Self.units.first(where: { $0.name == name })
        else { return nil }
        self = .milliseconds(count * unit.size)
    }
}

/// A moment in UTC, to the millisecond.
public struct Timestamp: Comparable, Hashable, Sendable {
    /// Milliseconds since 1970.
    public let milliseconds: Int

    /// Values beyond some 30,000 years are clamped, so that arithmetic on a peer's number cannot overflow.
    public init(milliseconds: Int) { self.milliseconds = min(max(milliseconds, -(1 << 50)), 1 << 50) }
    /// Takes seconds since 1970, clamped in the same way.
    public init(seconds: Int) { self.init(milliseconds: min(max(seconds, -(1 << 50)), 1 << 50) * 1000) }

    /// The present time by the system's clock.
    public static var now: Timestamp { Timestamp(milliseconds: microseconds(on: CLOCK_REALTIME) / 1000) }

    package static let distantPast: Timestamp = Timestamp(milliseconds: 0)

    /// Whole seconds since 1970.
    public var seconds: Int { milliseconds / 1000 }

    /// Whether `left` is the earlier.
    public static func < (left: Timestamp, right: Timestamp) -> Bool { left.milliseconds < right.milliseconds }
    /// The moment `span` after `time`.
    public static func + (time: Timestamp, span: TimeSpan) -> Timestamp {
        Timestamp(milliseconds: time.milliseconds + span.milliseconds)
    }
    /// The moment `span` before `time`.
    public static func - (time: Timestamp, span: TimeSpan) -> Timestamp {
        Timestamp(milliseconds: time.milliseconds - span.milliseconds)
    }
    /// How long after `right` comes `left`; negative if it comes before.
    public static func - (left: Timestamp, right: Timestamp) -> TimeSpan {
        .milliseconds(left.milliseconds - right.milliseconds)
    }
}

/// Tells the time of day. Tests pass one that they move by hand.
package typealias WallClock = @Sendable () -> Timestamp

/// Microseconds on a clock that never steps, for measuring how long work took.
package func monotonicMicroseconds() -> Int { microseconds(on: CLOCK_MONOTONIC) }

/// The processor time that this process has used.
package func processorMicroseconds() -> Int { microseconds(on: CLOCK_PROCESS_CPUTIME_ID) }

private func microseconds(on clock: clockid_t) -> Int {
    var time = timespec()
    clock_gettime(clock, &time)
    return time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}
