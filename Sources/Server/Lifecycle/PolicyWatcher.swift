import Gateway
import Net
import Primitives

/// Reloads the policy when a file that it was read from has changed, and its writer has finished.
///
/// It looks each file up by its path again and again. A notification would be tied to the old file, which is not
/// touched when a symbolic link on the way to it is swapped.
package final class PolicyWatcher {
    package typealias Reload = (PolicyReader) async -> Void
    private typealias Sources = [PolicyReader.Source: [PolicyReader.FileState]]

    private enum Event: Sendable {
        case signal(ProcessSignal)
        case poll
    }

    /// How long all files must have stayed as they are.
    package static let quietPeriod: TimeSpan = .milliseconds(800)
    private static let interval: Duration = .milliseconds(100)
    /// How long a file may stay open for writing before the log says so.
    private static let warnAfter: TimeSpan = .seconds(5)

    private let log: Log
    private let clocks: Clocks
    private var writes: OpenWrites?
    /// As of the last reload, good or bad, so that a bad set of files is tried only once. Nil while one is owed.
    private var tried: Sources?
    private var latest: Sources = [:]
    /// In monotonic microseconds.
    private var changedAt: Int = 0
    private var hasWarned: Bool = false

    /// `reader` has read the policy that is in force. Not for a loop's thread, since it reads the disk.
    package init(after reader: PolicyReader, log: Log, clocks: Clocks = .system) {
        self.log = log
        self.clocks = clocks
        do { writes = try OpenWrites() } catch {
            log.warn("warning", "\(error), so a writer that pauses is not noticed; replace files by renaming")
        }
        follow(reader)
    }

    /// Polls and obeys SIGHUP, one reload at a time, until the process is told to end.
    package func run(until signals: AsyncStream<ProcessSignal>, reload: Reload) async {
        let (events, sink) = AsyncStream.makeStream(of: Event.self)
        let forwarding = Task { for await signal in signals { sink.yield(.signal(signal)) } }
        defer { forwarding.cancel() }
        sink.yield(.poll)
        for await event in events {
            switch event {
            case .signal(.terminate): return
            case .signal(.reload):
                let reader = PolicyReader()
                await reload(reader)
                follow(reader)
            case .poll:
                await poll(reload)
                Task {
                    try? await Task.sleep(for: PolicyWatcher.interval)
                    sink.yield(.poll)
                }
            }
        }
    }

    /// Takes one look at the files, and reloads if that is due.
    package func poll(_ reload: Reload) async {
        if case let current = Self.looking(at: latest), current != latest { noteChange(to: current) }
        writes?.update()
        guard latest != tried, quietTime >= Self.quietPeriod else { return }
        if let path = unfinishedFile(among: latest) {
            guard !hasWarned, quietTime >= Self.warnAfter else { return }
            hasWarned = true
            return log.warn("reload_waiting", "\(path.redacted) is still open for writing; SIGHUP reloads it as it is")
        }
        let reader = PolicyReader(confirm: metOnlyWholeFiles)
        await reload(reader)
        follow(reader)
    }

    private var quietTime: TimeSpan { .milliseconds((clocks.monotonic() - changedAt) / 1000) }

    private func follow(_ reader: PolicyReader) {
        tried = reader.isWhole ? reader.sources : nil
        noteChange(to: reader.sources)
    }

    private func noteChange(to sources: Sources) {
        latest = sources
        changedAt = clocks.monotonic()
        hasWarned = false
        for (source, states) in sources {
            for state in states { writes?.watch(file: state.path) }
            guard case .pattern(let pattern) = source else { continue }
            let directories = (try? File.paths(matching: File.directory(of: pattern) + ".")) ?? []
            for directory in directories { writes?.watch(directory: directory) }
        }
    }

    /// A file may have changed while it was read, and the new policy may name files that nobody was watching.
    private func metOnlyWholeFiles(_ reader: PolicyReader) -> Bool {
        let quiet = Set(latest.values.joined())
        let now = clocks.wall()
        let areAtRest = reader.sources.values.joined().allSatisfy { state in
            quiet.contains(state) || state.version.map { now - $0.changedAt >= Self.quietPeriod } ?? true
        }
        writes?.update()
        return areAtRest && Self.looking(at: reader.sources) == reader.sources
            && unfinishedFile(among: reader.sources) == nil
    }

    private func unfinishedFile(among sources: Sources) -> String? {
        sources.values.joined().first { writes?.contains($0.path) == true }?.path
    }

    private static func looking(at sources: Sources) -> Sources {
        Dictionary(uniqueKeysWithValues: sources.keys.map { ($0, $0.states) })
    }
}
