/// Seconds on a clock that counts sleep. `ContinuousClock` would need iOS 16.
func continuousTime() -> TimeInterval {
    var now = timespec()
    #if canImport(Darwin)
        clock_gettime(CLOCK_MONOTONIC, &now)
    #else
        clock_gettime(CLOCK_BOOTTIME, &now)
    #endif
    return TimeInterval(now.tv_sec) + TimeInterval(now.tv_nsec) / 1e9
}

extension Task where Success == Never, Failure == Never {
    /// Takes any number, as from an app that sets a timeout to infinity.
    static func sleep(seconds: TimeInterval) async throws {
        try await sleep(nanoseconds: seconds > 0 ? UInt64(min(seconds, 1e9) * 1e9) : 0)
    }
}

/// A time that can be stored, read from both clocks.
struct Timestamp: Codable, Sendable {
    let date: Date
    let elapsed: TimeInterval
}

extension AttestGateClock {
    var now: Timestamp { Timestamp(date: date, elapsed: elapsed) }

    /// A restart resets one clock and the user can set back the other, so the greater age is used.
    /// Infinite if the date is earlier than it was.
    func age(of timestamp: Timestamp) -> TimeInterval {
        let byDate = date.timeIntervalSince(timestamp.date)
        return byDate < 0 ? .infinity : max(byDate, elapsed - timestamp.elapsed)
    }

    /// Doubles with each failure, with jitter, and never comes before the time that the gateway named.
    func backOff(failures: Int, retryAfter: TimeInterval? = nil, limit: TimeInterval = 600) -> TimeInterval {
        (retryAfter ?? 0) + min(TimeInterval(1 << min(failures, 20)) / 2, limit) * jitter(in: 0.5...1)
    }

    /// Apple's calls cannot be cancelled, so work that times out is left running.
    func withTimeout<Value: Sendable>(_ seconds: TimeInterval, _ work: @escaping @Sendable () async throws -> Value)
        async throws -> Value
    {
        let (answers, sink) = AsyncThrowingStream.makeStream(of: Value.self)
        let worker = Task { do { sink.yield(try await work()) } catch { sink.finish(throwing: error) } }
        let timer = Task {
            try await waitOutLimit(seconds)
            sink.finish(throwing: AttestGateError.timedOut)
        }
        defer {
            worker.cancel()
            timer.cancel()
        }
        for try await answer in answers { return answer }
        throw CancellationError()
    }
}
