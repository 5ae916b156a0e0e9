import Policy
import Primitives
import Store

/// Exceptions for all of a user's installs. The store has each under a digest of the user's id. Only an install that is
/// flagged looks there, so that the others cost no read. Tokens that are out learn of a change through the log.
package struct UserExceptions {
    private let store: any Store
    private let revocations: RevocationCache?

    /// With `revocations`, this replica knows at once what a sign-in changes.
    package init(store: any Store, revocations: RevocationCache? = nil) {
        self.store = store
        self.revocations = revocations
    }

    /// It may have just ended.
    package func exception(of digest: String) async throws -> TierException? {
        try await store.value(StoreKey.exceptionPrefix + digest).flatMap { TierException(stored: $0.text) }
    }

    /// That of the install's latest user.
    func exception(on install: Install) async throws -> TierException? {
        guard let user = install.latestUser else { return nil }
        return try await exception(of: user.digest)
    }

    /// Sets an exception, or with nil ends it. Says whether that was a change.
    package func set(_ exception: TierException?, of digest: String, at now: Timestamp) async throws -> Bool {
        let new = exception.flatMap { now < $0.until ? $0.stored.bytes : nil }
        let lifetime = max((exception?.until ?? now) - now, .seconds(1))
        var isChange = false
        try await store.modifyValue(StoreKey.exceptionPrefix + digest, ttl: lifetime) { stored in
            isChange = stored != new
            return new
        }
        return isChange
    }

    /// The same, and tells every replica. Also gives the number of installs whose latest user this is.
    package func change(to exception: TierException?, of digest: String, at now: Timestamp) async throws -> (
        isChange: Bool, installs: Int
    ) {
        // The exception first: a sign-in on another install meanwhile then either finds it, or is found.
        let isChange = try await set(exception, of: digest, at: now)
        try await store.announce(.userAllowed, of: digest, detail: exception?.stored)
        return (isChange, try await publish(onInstallsOf: digest))
    }

    /// Gives the number of installs whose latest user this is.
    @discardableResult
    package func publish(onInstallsOf digest: String) async throws -> Int {
        var count = 0
        for stored in try await UserBans(store: store).readableInstalls(of: digest) {
            if try await publish(on: stored.install.id, startingFrom: stored)?.latestUser?.digest == digest {
                count += 1
            }
        }
        return count
    }

    /// After `user` has been recorded on the install, which was `before` until then.
    func note(_ user: String, on before: Install, isRetry: Bool) async throws {
        let digest = StoreKey.digest(user)
        if before.mayHaveUserException {
            guard isRetry || before.latestUser?.digest != digest else { return }
        } else {
            guard try await exception(of: digest) != nil else { return }
        }
        try await publish(on: before.id)
        try await revocations?.refresh(using: store)
    }

    @discardableResult
    private func publish(on id: String, startingFrom stored: InstallRecord? = nil) async throws -> Install? {
        let flagged = try await store.modifyInstall(id, startingFrom: stored) { $0.mayHaveUserException = true }
        guard let flagged else { return nil }
        try await store.announce(.review, of: id)
        return flagged.install
    }
}

extension Install {
    private static let userExceptionName: String = "user_exception"

    /// One of its users has had an exception. It is never cleared, so no two writers can cross.
    package fileprivate(set) var mayHaveUserException: Bool {
        get { facts[Self.userExceptionName] != nil }
        set { facts[Self.userExceptionName] = newValue ? ["true"] : nil }
    }
}
