import Net
import Policy
import Primitives
import Store

/// What the store has on an install's latest user. Each part is read beside the others, and beside the caller's own steps.
package struct UserReading {
    private let install: Install
    private var historyTask: SideTask<UserHistory?, Failure>?
    private var exceptionTask: SideTask<TierException?, Failure>?
    private var sanctionTask: SideTask<Sanction?, Failure>?

    init(of install: Install, in installs: InstallRepository, withHistory: Bool, withSanction: Bool) async {
        self.install = install
        let loop = installs.loop
        if withHistory, let user = install.users.last {
            historyTask = await SideTask(on: loop) { () throws(Failure) in try await installs.history(of: user.id) }
        }
        if install.mayHaveUserException {
            exceptionTask = await SideTask(on: loop) { () throws(Failure) in
                try await fromStore { try await installs.exceptions.exception(on: install) }
            }
        }
        if withSanction, install.latestUser != nil {
            sanctionTask = await SideTask(on: loop) { () throws(Failure) in
                try await fromStore { try await installs.bans.sanction(on: install) }
            }
        }
    }

    /// False where the install's users have changed since.
    func isFor(_ other: Install) -> Bool {
        install.users == other.users && install.unnamedUser == other.unnamedUser
            && install.mayHaveUserException == other.mayHaveUserException
    }

    func history() async throws(Failure) -> UserHistory? { try await historyTask?.value() }
    func exception() async throws(Failure) -> TierException? { try await exceptionTask?.value() }
    func sanction() async throws(Failure) -> Sanction? { try await sanctionTask?.value() }
}
