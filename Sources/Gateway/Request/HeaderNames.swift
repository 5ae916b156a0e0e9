import Primitives

/// Names are compared as CGI-style servers read them, with `_` and `.` the same as `-`.
extension Span where Element == UInt8 {
    var isAttestHeader: Bool { startsLoosely(with: "x-attest-") }

    var isForwardingHeader: Bool { startsLoosely(with: "x-forwarded-") || equalsIgnoringCase("forwarded") }

    /// What a proxy adds when it forwards for a client.
    var isClientAddressHeader: Bool {
        equalsIgnoringCase("x-forwarded-for") || equalsIgnoringCase("forwarded") || equalsIgnoringCase("x-real-ip")
    }

    /// A spelling that no proxy writes, and that CGI-style servers take for the proxy's own header.
    var isForwardingLookalike: Bool {
        isForwardingHeader && indices.contains { !self[$0].isLetter && !self[$0].is("-") }
    }

    /// Some frameworks route by these in place of the request's own target.
    var isPathOverride: Bool {
        count >= 13 && (isLoosely("x-original-url") || isLoosely("x-rewrite-url"))
    }

    var isMethodOverride: Bool {
        count >= 13
            && (isLoosely("x-http-method-override") || isLoosely("x-http-method") || isLoosely("x-method-override"))
    }

    /// What an upstream tells the gateway, and no client may see.
    var isUpstreamDirective: Bool {
        equalsIgnoringCase("x-attest-user") || equalsIgnoringCase("x-attest-step-up")
            || equalsIgnoringCase("x-attest-report")
    }

    private func isLoosely(_ name: StaticString) -> Bool {
        count == name.utf8CodeUnitCount && startsLoosely(with: name)
    }

    private func startsLoosely(with prefix: StaticString) -> Bool {
        guard count >= prefix.utf8CodeUnitCount, self[0].lowercased.is("x") else { return false }
        return prefix.withUTF8Buffer { expected in
            for index in expected.indices {
                let byte = self[index].lowercased
                guard expected[index].is("-") ? !byte.isLetter && !byte.isDigit : byte == expected[index] else {
                    return false
                }
            }
            return true
        }
    }
}
