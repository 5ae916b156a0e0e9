import Primitives

extension Policy {
    /// The admin listener, and who may use it.
    package struct Admin: Sendable {
        /// Each may do all that the one before it may.
        package enum Role: String, CaseIterable, Comparable, Sendable {
            case viewer, support, admin

            package static func < (left: Role, right: Role) -> Bool {
                allCases.firstIndex(of: left) ?? 0 < allCases.firstIndex(of: right) ?? 0
            }
        }

        package struct Account: Sendable {
            package let name: String
            package let role: Role
            /// Of its bearer token.
            package let sha256: Bytes
        }

        /// Roles for those whom an access proxy has signed in.
        package struct SingleSignOn: Sendable {
            /// The caller whose JWT the proxy sends.
            package let caller: String
            package let claim: String
            let position: Position
            /// The values of the claim that give each role.
            let groups: [Role: [String]]

            /// The highest that any of the values gives.
            package func role(for values: [String]) -> Role? {
                groups.filter { $0.value.contains(where: values.contains) }.keys.max()
            }
        }

        package var listen: HostPort
        package var token: String?
        /// Where a token is made and kept, for a listener on loopback that has no other credential.
        package var tokenFile: String = ""
        package var accounts: [Account] = []
        package var singleSignOn: SingleSignOn?

        package var asksForCredentials: Bool { token != nil || !accounts.isEmpty || singleSignOn != nil }
    }
}
