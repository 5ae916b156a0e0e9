import Policy

/// What bears on how credentials are checked. Whether they are enough is for the judge.
package struct CredentialNeeds {
    let proof: ProofLevel
    /// Nil at the gateway's own endpoints.
    let route: Route?
}
