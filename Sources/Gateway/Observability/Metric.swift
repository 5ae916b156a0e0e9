/// Every metric. Label values come from the policy or from fixed lists, apart from `app_version`, which is capped.
package enum Metric: String, CaseIterable, Sendable {
    case requests = "attestgate_requests_total"
    case callerRequests = "attestgate_caller_requests_total"
    case requestDuration = "attestgate_request_duration_seconds"
    case gatewayDuration = "attestgate_gateway_duration_seconds"
    case unavailableReports = "attestgate_unavailable_reports_total"
    case tierObservations = "attestgate_tier_observations_total"
    case candidateRequests = "attestgate_candidate_requests_total"
    case candidateDifferences = "attestgate_candidate_differences_total"
    case candidateSkipped = "attestgate_candidate_skipped_total"
    case unknownEvidence = "attestgate_unknown_evidence_total"
    case vendorCalls = "attestgate_vendor_calls_total"
    case vendorUp = "attestgate_vendor_up"
    case revocationListAge = "attestgate_revocation_list_age_seconds"
    case certificateExpiry = "attestgate_certificate_expiry_timestamp_seconds"
    case decodesSpent = "attestgate_decodes_spent"
    case decodesBudget = "attestgate_decodes_budget"
    case turnstileChecksSpent = "attestgate_turnstile_checks_spent"
    case turnstileChecksBudget = "attestgate_turnstile_checks_budget"
    case storeUp = "attestgate_store_up"
    case epochChanges = "attestgate_epoch_changes_total"
    case upstreamsUp = "attestgate_upstream_addresses_up"
    case spans = "attestgate_spans_total"
    case alerts = "attestgate_alerts_total"
    case webhooks = "attestgate_webhooks_total"
    case signals = "attestgate_signals_total"
    case findings = "attestgate_findings"
    case blocks = "attestgate_blocks"
    case reloads = "attestgate_reloads_total"
    case reloadFailed = "attestgate_last_reload_failed"
    case policyInfo = "attestgate_policy_info"
    case override = "attestgate_override"
    case connections = "attestgate_connections"
    case inFlight = "attestgate_requests_in_flight"
    case queuedRequests = "attestgate_requests_queued"
    case shedRequests = "attestgate_requests_shed_total"
    case refusedConnections = "attestgate_connections_refused_total"
    case bufferedBytes = "attestgate_buffered_bytes"
    case heldBytes = "attestgate_held_body_bytes"
    case droppedLogLines = "attestgate_log_lines_dropped_total"

    package enum Kind: String { case counter, gauge, histogram }

    package var kind: Kind {
        switch self {
        case .requests, .callerRequests, .unavailableReports, .tierObservations, .candidateRequests,
            .candidateDifferences,
            .candidateSkipped, .vendorCalls, .epochChanges, .alerts, .webhooks, .reloads, .droppedLogLines,
            .shedRequests, .refusedConnections, .spans, .signals, .unknownEvidence:
            .counter
        case .vendorUp, .revocationListAge, .certificateExpiry, .decodesSpent, .decodesBudget, .turnstileChecksSpent,
            .turnstileChecksBudget, .storeUp, .upstreamsUp, .reloadFailed, .policyInfo, .override,
            .connections, .inFlight, .heldBytes, .queuedRequests, .bufferedBytes, .findings, .blocks:
            .gauge
        case .requestDuration, .gatewayDuration: .histogram
        }
    }

    package var description: (labels: [String], help: String) {
        switch self {
        case .requests:
            (
                ["route", "outcome", "platform", "tier", "app_version", "code", "reason", "app"],
                "Requests by what became of them."
            )
        case .callerRequests: (["route", "caller", "outcome"], "Requests that were proved to be a caller's.")
        case .requestDuration: (["route"], "Time from a request's head to the end of its response.")
        case .gatewayDuration: (["route"], "Time until a request was forwarded or answered by the gateway.")
        case .unavailableReports: (["reason"], "Requests that said why they have no evidence.")
        case .tierObservations:
            (["tier", "platform", "app_version", "fact", "result"], "Tokens issued in spite of an observed condition.")
        case .candidateRequests: (["route"], "Requests that the candidate policy judged.")
        case .candidateDifferences:
            (
                ["route", "platform", "app_version", "live", "candidate", "code", "reason"],
                "Requests that the two policies judge differently."
            )
        case .candidateSkipped: ([], "Requests that the candidate policy had no time for.")
        case .unknownEvidence:
            (["platform", "reason"], "Evidence with a root, algorithm or signing certificate that is not known.")
        case .vendorCalls: (["vendor", "result"], "Calls to vendors and key servers.")
        case .vendorUp:
            (["vendor"], "0 while the vendor's circuit breaker is open, or the session key's device is down.")
        case .revocationListAge:
            ([], "Time since this replica last fetched Google's revocation list, or since it started.")
        case .certificateExpiry: (["use", "file"], "When a file of certificates that the policy names stops working.")
        case .decodesSpent: (["app"], "The fleet's decodes at Google today.")
        case .decodesBudget: (["app"], "The app's daily_decodes.")
        case .turnstileChecksSpent: (["app"], "The fleet's checks at Turnstile today.")
        case .turnstileChecksBudget: (["app"], "The app's daily_checks.")
        case .storeUp: ([], "1 while the store answers.")
        case .epochChanges: ([], "Times that the store may have lost writes.")
        case .upstreamsUp: (["upstream"], "Addresses of the upstream that are thought healthy.")
        case .spans:
            (["result"], "Spans that were exported, failed at the collector, or were dropped for want of room.")
        case .alerts: (["cause"], "Alerts that this replica raised.")
        case .webhooks: (["result"], "Alerts delivered to the webhook, or given up.")
        case .signals: (["signal"], "Installs on which this replica raised the signal.")
        case .findings: (["signal"], "Findings that are open in the fleet.")
        case .blocks: ([], "Blocks in force.")
        case .reloads: (["result"], "Reloads of the policy.")
        case .reloadFailed: ([], "1 while the policy file on disk is not the one in force.")
        case .policyInfo: (["policy", "version"], "1, with the digest of the policy in force.")
        case .override: (["relax"], "1 while an override relaxes this.")
        case .connections: ([], "Open connections from clients.")
        case .inFlight: ([], "Requests being served.")
        case .queuedRequests: ([], "Requests that wait because the gateway is behind.")
        case .shedRequests: (["priority"], "Requests refused because the gateway was behind.")
        case .refusedConnections: (["reason"], "Connections ended with no request to answer.")
        case .bufferedBytes: ([], "Bytes of unread input and untaken replies.")
        case .heldBytes: ([], "Bytes of bodies held for verification.")
        case .droppedLogLines: ([], "Log lines dropped because their reader was too slow, or could not be written to.")
        }
    }
}
