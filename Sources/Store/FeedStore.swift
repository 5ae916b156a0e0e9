import Primitives

/// A short log that every replica reads on from where it left off. Its oldest items go when it is full or they are old.
package enum Feed: String, CaseIterable, Sendable {
    case enrolments, signals, activity

    package static let pageSize: Int = 1000

    var capacity: Int {
        switch self {
        case .enrolments: 200_000
        case .signals: 150_000
        case .activity: 50000
        }
    }

    /// An item lasts at least half of this, unless the feed fills.
    package var lifetime: TimeSpan {
        switch self {
        case .enrolments: .days(29)
        case .signals: .days(7)
        case .activity: .days(2)
        }
    }
}

package struct FeedPage: Sendable {
    /// The position that was asked for, or the feed's end if it has lost what lay there.
    package let start: Int
    /// Positions rise along the feed.
    package let items: [(position: Int, bytes: Bytes)]

    package var isLast: Bool { items.count < Feed.pageSize }
}

package protocol FeedStore: AnyObject {
    /// Adds up to a page of items, and gives the page that follows `position`, in one atomic step. The feed starts after
    /// zero. An item may be added twice when a connection breaks.
    func exchange(_ items: [Bytes], with feed: Feed, after position: Int) async throws -> FeedPage
}

extension FeedStore {
    /// For a writer that does not follow the feed.
    package func add(_ item: Bytes, to feed: Feed) async throws {
        _ = try await exchange([item], with: feed, after: .max)
    }
}
