import Policy
import Primitives
import Store

/// All that a request needs of signals and blocks. It counts and reports; what follows is for the judge to say.
package protocol AbuseWatch: AnyObject {
    /// Counts an enrolment whose evidence holds, and notes its provenance on the install. Gives the block that stands
    /// against it, if one does, and then counts nothing.
    func count(enrolmentOf install: inout Install, _ context: RequestContext) async throws(Failure) -> Sanction?
    /// Counts a request, and brings its install's `standing` up to date. It asks no store.
    func count(requestBy app: AppPrincipal, _ context: RequestContext)
    /// Brings the `standing` up to date, and counts nothing.
    func review(_ claims: InstallClaims, at now: Timestamp)
    /// Looks at what a vendor has counted on the install's device.
    func noteFacts(of install: Install, at now: Timestamp)
    /// Looks at the install's users, after one has been named.
    func noteUsers(of install: Install, at now: Timestamp)
    /// The API has reported the install.
    func report(_ claims: InstallClaims, as label: String, at now: Timestamp)
}
