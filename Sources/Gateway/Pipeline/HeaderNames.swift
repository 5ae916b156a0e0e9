import Primitives

/// Names are compared as CGI-style servers read them, with `_` and `.` the same as `-`.
extension ArraySlice where Element == UInt8 {
    var isAttestHeader: Bool { startsLoosely(with: "x-attest-") }

    var isForwardingHeader: Bool { startsLoosely(with: "x-forwarded-") || equalsIgnoringCase("forwarded") }

    var isMethodOverride: Bool {
        count >= 13
            && (isLoosely("x-http-method-override") || isLoosely("x-http-method") || isLoosely("x-method-override"))
    }

    /// What an upstream tells the gateway, and no client may see.
    var isUpstreamDirective: Bool { equalsIgnoringCase("x-attest-user") || equalsIgnoringCase("x-attest-step-up") }

    private func isLoosely(_ name: StaticString) -> Bool {
        count == name.utf8CodeUnitCount && startsLoosely(with: name)
    }

    private func startsLoosely(with prefix: StaticString) -> Bool {
        guard count >= prefix.utf8CodeUnitCount, first?.lowercased == UInt8(ascii: "x") else { return false }
        return prefix.withUTF8Buffer { expected in
            zip(self, expected).allSatisfy { $1.is("-") ? !$0.isLetter && !$0.isDigit : $0.lowercased == $1 }
        }
    }
}
