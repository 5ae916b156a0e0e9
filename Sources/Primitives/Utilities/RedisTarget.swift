/// Which Redis to use, and as whom. The policy reads it, and the store connects to it.
package struct RedisTarget: Equatable, Sendable {
    /// One server, any nodes of a Cluster, or with `sentinelName` the Sentinels.
    package var seeds: [HostPort]
    package var sentinelName: String?
    package var sentinelUsername: String?
    package var sentinelPassword: String?
    package var username: String?
    package var password: String?
    /// A URL's password with its `%XX` left alone, since a variable there may hold the password just as it is.
    package var unescapedPassword: String?
    /// Holds a password that changes while the gateway runs.
    package var passwordFile: String?
    package var database: Int = 0
    package var keyPrefix: String = "attestgate:"
    /// The operator vouches that it never loses a write, so it is used even if its `INFO` could not show a loss.
    package var isDurable: Bool = false
    /// The operator accepts a Redis that may evict, or that has neither an append-only file nor a replica.
    package var mayLoseData: Bool = false
    /// How long into a fault commands wait for it to end.
    package var wait: TimeSpan = .seconds(3)

    package init(seeds: [HostPort] = []) { self.seeds = seeds }
}
