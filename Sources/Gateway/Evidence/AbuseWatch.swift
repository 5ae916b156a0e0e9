import Policy
import Primitives
import Store

/// All that a request needs of signals and blocks. It counts and reports; what follows is for the judge to say.
package protocol AbuseWatch: AnyObject {
    /// The block that stands against an enrolment now: by its network, or by the key of `install`.
    func block(onEnrolmentOf install: Install?, _ context: RequestContext) -> Sanction?
    /// Counts an enrolment whose evidence holds, and notes its provenance on the install.
    func count(enrolmentOf install: inout Install, _ context: RequestContext) async throws(Failure)
    /// The block that stands against an install which has enrolled.
    func block(on provenance: Provenance, at now: Timestamp) -> Sanction?
    /// Counts a request, and brings its install's `standing` up to date. It asks no store.
    func count(requestBy app: AppPrincipal, _ context: RequestContext)
    /// Brings the `standing` up to date, and counts nothing.
    func review(_ claims: InstallClaims, at now: Timestamp)
    /// Looks at what a vendor has counted on the install's device.
    func noteFacts(of install: Install, at now: Timestamp)
    /// Looks at the install's users, after one has been named.
    func noteUsers(of install: Install, at now: Timestamp)
    /// The API has reported the install.
    func report(_ install: String, of app: String, as label: String, at now: Timestamp)
}
