import Net
import Primitives

/// Calls the services that the gateway relies on: a platform's, a key server, a webhook. It follows no redirect.
package protocol VendorClient: Sendable {
    /// Throws when no reply came.
    func send(_ request: VendorRequest) async throws(SocketError) -> VendorReply
}

package struct VendorRequest: Sendable {
    package let url: String
    package let headers: [(name: String, value: String)]
    /// With a body the method is POST.
    package let body: Bytes?
    package let timeout: TimeSpan
    package let maximumSize: Int
    /// Never by way of a proxy.
    package let isDirect: Bool

    package init(
        url: String, headers: [(name: String, value: String)] = [], body: Bytes? = nil, timeout: TimeSpan = .seconds(5),
        maximumSize: Int = 256 << 10, isDirect: Bool = false
    ) {
        self.url = url
        self.headers = headers
        self.body = body
        self.timeout = timeout
        self.maximumSize = maximumSize
        self.isDirect = isDirect
    }
}

package struct VendorReply: Sendable {
    package let status: Int
    package let body: Bytes
    package let retryAfter: TimeSpan?
    private let cacheControl: String
    private let age: Int

    /// `header` gives the value of a response header, by its name in lower case.
    package init(status: Int, body: Bytes, header: (String) -> String?) {
        self.status = status
        self.body = body
        retryAfter = header("retry-after")?.slice.decimal.map { .seconds(min($0, 86400)) }
        cacheControl = header("cache-control") ?? ""
        age = header("age")?.slice.decimal ?? 0
    }

    package var json: JSON { (try? JSON(parsing: body)) ?? .null }

    /// How much longer its headers let it be kept: `usual` if they do not say, and always within `range`.
    package func lifetime(usual: TimeSpan, within range: ClosedRange<TimeSpan>) -> TimeSpan {
        let directives = cacheControl.lowercased().pieces(",").map(\.trimmed)
        let isForbidden = directives.contains("no-store") || directives.contains("no-cache")
        let maxAge = directives.compactMap { $0.cut(at: "=") }.first { $0.before == "max-age" }?.after.slice.decimal
        let stated = isForbidden ? 0 : maxAge
        // A copy that may not be kept, or that a cache hands out stale, would otherwise be fetched without pause.
        let left = stated.map { $0 == 0 ? 60 : max($0 - age, min($0, 60)) } ?? usual.seconds
        return .seconds(min(max(left, range.lowerBound.seconds), range.upperBound.seconds))
    }
}

/// One thing that `check --connect` tries.
package struct Probe {
    package enum Finding {
        /// What was shown to work.
        case proved(String, warnings: [String] = [])
        /// Why the answer shows neither that it works nor that it does not.
        case unproved(String)
    }

    package let subject: String
    /// Throws if it fails.
    package let run: () async throws -> Finding

    package init(_ subject: String, run: @escaping () async throws -> Finding) {
        self.subject = subject
        self.run = run
    }
}
