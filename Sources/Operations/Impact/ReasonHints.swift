import Policy

extension RefusalCode {
    /// What an operator can do when honest clients get this refusal, by the narrowest cause that is known.
    func cure(for reason: String, _ subreason: String?) -> String {
        if reason == Failure.unreadGraphQL {
            return
                "The GraphQL request could not be read, so every rule applies, whatever the phone. A refusal's detail "
                + "says why. Add its id to the `persisted` manifest, or change what the client sends."
        }
        let hint =
            subreason.flatMap(MissingEvidence.init)?.hint(for: reason) ?? narrowHint(for: reason) ?? hint(for: reason)
        return wayIn(for: reason, subreason).map { hint + " " + $0 } ?? hint
    }

    /// What lets the user of an honest phone in, where the phone itself will never do better.
    private func wayIn(for reason: String, _ subreason: String?) -> String? {
        switch (self, reason) {
        case (.evidenceInvalid, "no_evidence"), (.evidenceInvalid, "unknown_root"),
            (.evidenceInvalid, "untrusted_chain"),
            (.evidenceInvalid, "not_hardware_backed"), (.evidenceInvalid, "incomplete_chain"):
            "With `unattested: true` they enrol, and pass by `step_up: any` or an exception."
        case (.tierInsufficient, _)
        where Fact(rawValue: reason) != nil && subreason != MissingEvidence.chainRevoked.rawValue:
            "An exception lets one user in. A phone in no tier first needs `unattested: true`."
        default: nil
        }
    }

    /// For the reasons that the code's own hint would be wrong about.
    private func narrowHint(for reason: String) -> String? {
        switch (self, reason) {
        case (_, "repeated_header"): "A header that may stand once came twice. Check interceptors and proxies."
        case (_, "app_removed"): "The policy no longer has their app, or its platform. Put it back in `apps`."
        case (.tokenInvalid, "malformed"): "Not a token of this gateway. Check what the client puts in X-Attest-Token."
        case (.proofMissing, "signed_request"): "The app sends X-Key-ID without X-Timestamp and X-Signature."
        case (.proofInvalid, "htm"): "The method changes after signing, as in a redirect. Check the client and proxies."
        case (.proofInvalid, "ath"), (.proofInvalid, "wrong_key"):
            "The proof is for another token or key: a stolen token, or a client that mixes them up."
        case (.proofInvalid, "seal_secret"):
            "Give every replica the same `session.seal_secret`. The libraries sign meanwhile."
        case (.proofInvalid, _) where reason.hasPrefix("seal") || reason == "no_seal":
            "A sealed proof where none is taken. The client library then signs. See `session.sealed_methods`."
        case (.requestMismatch, "method_override"), (.requestMismatch, "late_method_override"):
            "The request overrides its method where no proof covers that. Send the real method, or set `method_override`."
        case (.requestMismatch, "late_graphql_part"):
            "A large upload must send `operations` and `map` before its files."
        case (.requestMismatch, "body_hash"): "The body is not the one that its grant was made for."

        case (.timestampStale, "clock"):
            "These phones' clocks are over five minutes off. The app should correct by `Date`."
        case (.challengeInvalid, "malformed"): "The proof's `nonce` is no challenge for this purpose. Check the client."
        case (.evidenceInvalid, _): Self.hintForEvidence(reason)
        case (.appMismatch, "key_in_use"): "The key is enrolled for another app or platform. Give each app its own key."
        case (.appMismatch, "wrong_certificate"):
            "Signed with a key that is not in `certificates`. List every app signing key from Play, unless the app was repackaged."
        case (.appNotAllowed, "signed_requests"):
            "The app signs every request with App Attest. Give it `signed_requests`."
        case (.callerInvalid, "route"): "Add the caller to the route's `callers`."
        case (.callerInvalid, "cross_site"):
            "Another site's page sends this caller's cookie. If it is yours, list it in `cors`."
        case (.callerInvalid, "algorithm"), (.callerInvalid, "unusable_key"):
            "The issuer signs in a way that the gateway cannot check. Read one detail, and change the issuer's key."
        case (.callerInvalid, "signer"): "The JWT is from a load balancer that the caller does not list."
        case (.callerInvalid, "claim"):
            "The JWT lacks a value that the caller asks of a claim. A refusal's detail names it."
        case (.callerInvalid, "incomplete"): "The caller has several conditions, and sent only some of its credentials."
        case (.callerInvalid, "not_yet_valid"):
            "The JWT starts in the future. Compare the issuer's clock with the gateway's."
        case (.rateLimited, "per_address"):
            "Many phones share an address. Behind a proxy set `trusted_proxies`, or else raise `limits.per_address`."
        case (.rateLimited, "per_install"): "One install renews again and again. Look for a loop in the app."
        case (.rateLimited, "enrollments"), (.rateLimited, "renewals"), (.rateLimited, "proofs_per_install"):
            "They try again by themselves. If it lasts and they are honest, raise `limits.\(reason)`."
        case (.rateLimited, "decode_share"), (.vendorUnavailable, "decode_budget"):
            "The day's vendor calls, or their share of them, are spent. Raise the vendor's quota and the app's daily budget."
        case (.rateLimited, "unattested"):
            "Installs without evidence have used their share, as in a flood. If they are honest, raise `limits.unattested`."
        case (.vendorUnavailable, "verdict_pending"):
            "Google has not read their first verdict, and a refusal's detail says why. They rise once it has. `step_up` lets them in meanwhile."
        case (.vendorUnavailable, "google_429"):
            "Google's quota is spent. Ask Google for more, and match `daily_decodes` to it."
        case (.vendorUnavailable, "google_401"), (.vendorUnavailable, "google_403"), (.vendorUnavailable, "oauth"),
            (.vendorUnavailable, "401"), (.vendorUnavailable, "400_gateway"), (.vendorUnavailable, "turnstile_secret"),
            (.vendorUnavailable, "not_configured"):
            "The gateway's credentials for the vendor are missing or refused. Run `attestgate check --connect`."
        case (.grantInvalid, "scope"), (.grantInvalid, "malformed"):
            "The grant was not made for this method, host and target. Check the client and proxies."
        case (.grantInvalid, "epoch"): "The store may have lost count of its uses. The app must ask for a new grant."

        case (.noRoute, "no_endpoint"): "The gateway has no such path under /attest/. Check the client's base URL."
        case (.noRoute, "no_upstream"): "This policy serves forward auth only. Send requests through the proxy."
        case (.pathAmbiguous, "method_overrides"): "The request names too many methods to override its own with."

        case (.requestMalformed, "dialect"):
            "The proxy does not describe the request. Check its `dialect` and configuration."
        default: nil
        }
    }

    private static func hintForEvidence(_ reason: String) -> String? {
        switch reason {
        case "credential_unknown": "The debug credential is not in the policy. Add it under the app's `debug`."
        case "unattested_off":
            "The app does not take installs without evidence. Give it `unattested: true` if it should."
        case "credential_expired": "The debug credential has ended. Make another with `attestgate debug-credential`."
        case "no_evidence":
            "The phone gave no key attestation, and Play no device label: emulators, or phones without Google's services."
        case "unknown_root":
            "Its chain ends at no known root: a phone without Google's keys, or a forgery. A vendor's new root goes in `extra_roots`."
        case "unknown_algorithm": "A forgery, or a vendor's new algorithm. If many phones send it, upgrade attestgate."
        case "untrusted_chain":
            "Its certificates are forged or out of date. If many phones get it, check the gateway's clock."
        case "not_hardware_backed", "incomplete_chain":
            "Emulators, or phones whose keystore cannot attest in hardware, and to which Play gave no device label."
        case "revoked": MissingEvidence.chainRevoked.hint(for: reason)
        case "expired", "not_yet_valid", "verdict_stale", "receipt_stale":
            "The evidence is too old or too new. If many clients get it, check the gateway's clock."
        case "undecryptable":
            "The token does not open with `decryption_key`. Copy both keys from the Play Console again."
        case "google_400": "Google cannot decode the token: a forgery, or an app that asks under another Cloud project."
        case "turnstile_refused": "The Turnstile token is forged, spent or expired. A page needs a new one each time."
        case "400": "Apple refuses the DeviceCheck token: a forgery, or a build for the other environment."
        default: nil
        }
    }
}

extension MissingEvidence {
    fileprivate func hint(for fact: String) -> String {
        switch self {
        case .chainRevoked:
            "Google has revoked their attestation key, which most likely leaked. Make no exception for such an install."
        case .chainUntrusted:
            "Their key attestation did not count, and a refusal's detail says why. Add `step_up`, or lower the route's `tier`."
        case .noKeyAttestation:
            "These phones gave no key attestation, as when the keystore is broken. Add `step_up`, or an alternative without `\(fact)`."
        case .noVerdict:
            "These phones gave no Play verdict: they lack Play, or could not reach it. Add `step_up`, or lower the route's `tier`."
        case .unreported: "These phones do not report `\(fact)`. Add `unreported` to that condition, or take it out."
        }
    }
}
