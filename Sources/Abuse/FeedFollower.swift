import Primitives
import Store
import Synchronization

/// One replica's place in a feed, and what it has yet to add. Any loop may use it.
final class FeedFollower<Event: FeedEvent>: Sendable {
    private let feed: Feed
    private let maximumWaiting: Int
    private let position: Mutex<Int> = Mutex(0)
    private let waiting: Mutex<[Event]> = Mutex([])

    init(_ feed: Feed, maximumWaiting: Int = 0) {
        self.feed = feed
        self.maximumWaiting = maximumWaiting
    }

    /// For `follow` to send. What does not fit is dropped.
    func post(_ events: [Event]) { waiting.withLock { $0 += events.prefix(max(0, maximumWaiting - $0.count)) } }

    /// One round trip. `apply` gets each event of the feed once and in order, these too. False if more is to be read.
    func exchange(_ events: [Event], with store: any Store, apply: ([Event]) -> Void) async throws -> Bool {
        let asked = position.withLock { $0 }
        let page = try await store.exchange(events.map(\.bytes), with: feed, after: asked)
        position.withLock { position in
            if position == asked { position = page.start }
            let new = page.items.drop { $0.position <= position }
            if let last = new.last { position = last.position }
            if !new.isEmpty { apply(new.compactMap { Event(decoding: $0.bytes) }) }
        }
        return page.isLast
    }

    /// Sends what waits, and reads to the end.
    func follow(_ store: any Store, apply: ([Event]) -> Void) async throws {
        while true {
            let (sent, isAll) = waiting.withLock { waiting in
                let first = Array(waiting.prefix(Feed.pageSize))
                waiting.removeFirst(first.count)
                return (first, waiting.isEmpty)
            }
            do { if try await exchange(sent, with: store, apply: apply), isAll { return } } catch {
                waiting.withLock { $0.insert(contentsOf: sent, at: 0) }
                throw error
            }
        }
    }
}
