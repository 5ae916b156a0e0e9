import CPOSIX

/// A length of time, to the millisecond.
public struct TimeSpan: Comparable, Hashable, Sendable, CustomStringConvertible {
    public let milliseconds: Int

    public static let zero: TimeSpan = .milliseconds(0)
    public static func milliseconds(_ count: Int) -> TimeSpan { TimeSpan(milliseconds: count) }
    public static func seconds(_ count: Int) -> TimeSpan { .milliseconds(count * 1000) }
    public static func minutes(_ count: Int) -> TimeSpan { .seconds(count * 60) }
    public static func hours(_ count: Int) -> TimeSpan { .minutes(count * 60) }
    public static func days(_ count: Int) -> TimeSpan { .hours(count * 24) }

    public static func < (left: TimeSpan, right: TimeSpan) -> Bool { left.milliseconds < right.milliseconds }
    public static func + (left: TimeSpan, right: TimeSpan) -> TimeSpan {
        .milliseconds(left.milliseconds + right.milliseconds)
    }

    /// Whole seconds, rounded up.
    public var seconds: Int { (milliseconds + 999) / 1000 }

    public var description: String {
        let unit = Self.units.first { milliseconds != 0 && milliseconds.isMultiple(of: $0.size) } ?? ("s", 1000)
        return "\(milliseconds / unit.size)\(unit.name)"
    }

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
    public init(seconds: Int) { self.init(milliseconds: min(max(seconds, -(1 << 50)), 1 << 50) * 1000) }

    public static var now: Timestamp { Timestamp(milliseconds: microseconds(on: CLOCK_REALTIME) / 1000) }

    package static let distantPast: Timestamp = Timestamp(milliseconds: 0)

    /// Whole seconds since 1970.
    public var seconds: Int { milliseconds / 1000 }

    public static func < (left: Timestamp, right: Timestamp) -> Bool { left.milliseconds < right.milliseconds }
    public static func + (time: Timestamp, span: TimeSpan) -> Timestamp {
        Timestamp(milliseconds: time.milliseconds + span.milliseconds)
    }
    public static func - (time: Timestamp, span: TimeSpan) -> Timestamp {
        Timestamp(milliseconds: time.milliseconds - span.milliseconds)
    }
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
