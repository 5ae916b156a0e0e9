import Policy

extension RefusalCode {
    /// What an operator can do when honest clients get this refusal.
    func hint(for reason: String) -> String {
        switch self {
        case .credentialsMissing:
            "Old app versions, unsupported devices, or clients that are not apps. Wait for updates, or list them as callers. "
                + "`unattested: true` lets unsupported devices enrol."
        case .tierInsufficient: Self.hintForTier(fact: reason)
        case .abuseSuspected:
            "Open the finding on the Abuse tab. If these phones are honest, dismiss it, or use `on_signal: step_up`."
        case .blocked: "An operator chose this. Lift the block on the Abuse tab, or make it again with a later `since`."
        case .stepUpRequired where Signal(rawValue: reason) != nil:
            "These installs have a signal. A second factor lets them in, and so does dismissing the finding on the Abuse tab."
        case .stepUpRequired:
            "Have the API ask these users for a second factor, and answer with X-Attest-User and X-Attest-Step-Up."
        case .evidenceRequired where reason == "unavailable", .attestationStale where reason == "unavailable":
            "These installs cannot bring fresh evidence, as without Play. Add `step_up: any`, or ask for `proof: signed` and no "
                + "`max_attestation_age`. One that has had a verdict must be reinstalled for that step-up."
        case .tokenExpired, .attestationStale, .evidenceRequired, .challengeInvalid, .timestampStale, .installUnknown:
            "The client library recovers by itself. An install that cannot is also listed under the cause."
        case .tokenInvalid: "Forged tokens, or replicas with different signing keys. Compare `session.keys`."
        case .proofMissing:
            "The app does not sign these requests. Use the client library, or lower the route's `proof`."
        case .proofInvalid where reason == "htu": "Set `public_url` to the address that apps call."
        case .proofInvalid, .bindingMismatch, .evidenceInvalid:
            "Usually a forgery. If many clients get it, read one refusal's detail."
        case .requestMismatch: "Something changes requests after they are signed. Check interceptors and proxies."
        case .counterStale:
            "Assertions arrive out of order, or the app is cloned. Send them in turn, or set `counter_window`."
        case .proofReplayed:
            "Something sends requests twice. Turn off retries in proxies before the gateway."
        case .appMismatch:
            "Check `app_ids`, `package`, `certificates` and `origins`. A refusal's detail gives both values."
        case .appUnidentified: "A fault of some Android phones. Restarting the phone cures it."
        case .appNotAllowed where reason == "callers_only": "This route is for callers alone. No app should call it."
        case .appNotAllowed: "Add the app to the route's `apps`."
        case .callerInvalid where reason == "expired": "The caller sends its JWT after it has ended, and must renew it."
        case .callerInvalid: "Check the caller's key, issuer and audience. A refusal's detail names the condition."
        case .upgradeRequired: "These users must update the app. Or lower `min_version`."
        case .installRevoked, .deviceBanned: "An operator chose this. Unrevoking the install lifts it."
        case .userBanned: "An operator chose this. Unbanning the user lifts it."
        case .rateLimited where reason == "value":
            "Many requests name the same account or number, as in guessing. Raise the limit only if they are honest."
        case .rateLimited: "Raise the limit if these clients are honest."
        case .requestMalformed where reason == "ambiguous_value":
            "Servers could read the value that a rate limit goes by in two ways. Have the app send it once, as text."
        case .grantInvalid: "Give the route's `grants` a longer `max_lifetime` or more `max_uses`."
        case .grantNotAllowed: "Add `grants` to the route."
        case .originNotAllowed:
            "Add the site to the route's `cors.origins`, or for enrolment to the app's `web.origins`."
        case .bodyUnavailable: "The proxy sends no body. Give the route `proof: dpop`."
        case .bodyTooLarge: "Raise `limits.max_signed_body`, or use a grant for large uploads."
        case .noRoute: "Add a route for these requests, or one for /** at the end."
        case .pathAmbiguous: "The path has an encoded slash or a dot segment. Widen the route to ** if apps send it."
        case .attestationPaused: "Raise the app's `rollout`."
        case .headersTooLarge: "Large cookies or tokens. Raise `limits.max_header_size`."
        case .requestTimeout: "Slow networks. Raise `limits.header_timeout` or `limits.body_timeout`."
        case .requestMalformed, .methodNotAllowed:
            "The request itself is faulty. Read one refusal's detail."
        case .internalError, .overloaded, .storeUnavailable, .vendorUnavailable, .upstreamUnavailable, .upstreamTimeout:
            "A fault of the service, and no verdict on these clients. See the alerts and the log."
        }
    }

    private static func hintForTier(fact: String) -> String {
        switch Fact(rawValue: fact) {
        case .device:
            "Unlocked, uncertified or outdated phones, by Play's verdict. Lower the route's `tier`, or add `step_up`."
        case .boot, .bootKey:
            "Unlocked phones, or another system. Lower the route's `tier`, add `step_up`, or accept a locked one's `boot_key`."
        case .key, .provisioning:
            "Sound phones with another kind of key hardware. Relax the condition, or add `step_up`."
        case .bundleVersion, .versionCode:
            "Builds that the tier does not list. Have users update, or relax the condition."
        case .playProtect, .accessRisk:
            "Play sees a risk that the user can remove. Have the app show the dialog in X-Attest-Remedy."
        case .fraudMetric, .activity, .userInstalls, .installUsers:
            "Unusually many keys, installs or users. Look at a few installs before you raise the bound."
        case .macSecure: "Macs with their protections turned off. Lower the route's `tier`, or add `step_up`."
        case nil where fact == "renewal_pending": "They meet the tier by now, and get it at their next renewal."
        case .app, .license:
            "Builds that did not come from Google Play, or that Play did not evaluate. Lower the route's `tier` to admit them."
        case .environment, .launch, .testing:
            "Development or test builds. Give them a debug credential or a staging policy."
        case .patchAge, .osVersion, .sdkVersion: "Phones that lack updates. Relax the condition, or add `step_up`."
        case .manufacturer, .model:
            "The tier does not accept their maker or model. Change that condition."
        case nil where fact == "unattested":
            "Devices without evidence, or scripts. Add `step_up: any`, or make an exception for a user whom you trust."
        case nil where fact == "platform":
            "The tier has no entry for this platform. Add one, give a debug credential its `tier`, or lower the route's `tier`."
        default: "Lower the route's `tier`, relax that condition, or add `step_up`."
        }
    }
}
