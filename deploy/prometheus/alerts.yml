groups:
  - name: attestgate
    rules:
      - alert: AttestgateRefusingManyInstalls
        # Only requests with a genuine token count, so that a stranger's junk wakes nobody.
        expr: |
          sum by (route) (rate(attestgate_requests_total{outcome="refused", tier!="", code!="token_expired"}[10m]))
            / sum by (route) (rate(attestgate_requests_total{tier!=""}[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} refuses over 5% of requests from enrolled installs"
      - alert: AttestgateEnrolmentsFailing
        expr: |
          sum by (platform) (rate(attestgate_requests_total{route="/attest/v1/enroll", outcome="refused"}[15m]))
            / sum by (platform) (rate(attestgate_requests_total{route="/attest/v1/enroll"}[15m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of {{ $labels.platform }} enrolments are refused"
      - alert: AttestgateStoreDown
        expr: attestgate_store_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store"
      - alert: AttestgateEpochChanging
        expr: increase(attestgate_epoch_changes_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: The store keeps restarting, failing over or evicting, and each time every token ends
      - alert: AttestgateUnknownEvidence
        # A share, since a few forged chains always come.
        expr: |
          sum by (platform) (rate(attestgate_unknown_evidence_total[1h]))
            / sum by (platform) (rate(attestgate_requests_total{route="/attest/v1/enroll"}[1h])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of {{ $labels.platform }} enrolments have an unknown root, algorithm or signing certificate"
      - alert: AttestgateVendorDown
        expr: attestgate_vendor_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.vendor }} keep failing"
      - alert: AttestgateDecodeBudgetLow
        expr: max by (app) (attestgate_decodes_spent / attestgate_decodes_budget) > 0.7
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} has spent 70% of today's decodes at Google"
      - alert: AttestgateRevocationListOld
        expr: attestgate_revocation_list_age_seconds > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: Google's revocation list has not been fetched for two days
      - alert: AttestgateUpstreamDown
        expr: attestgate_upstream_addresses_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No address of upstream {{ $labels.upstream }} is healthy"
      - alert: AttestgateCertificateEnding
        expr: attestgate_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.file }} for {{ $labels.use }} ends within 14 days"
      - alert: AttestgateCertificateEnded
        expr: attestgate_certificate_expiry_timestamp_seconds - time() < 0
        labels: {severity: critical}
        annotations:
          summary: "The certificate {{ $labels.file }} for {{ $labels.use }} has ended"
      - alert: AttestgateReloadFailed
        expr: attestgate_last_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs an older policy than the one on disk, and would not start again"
      - alert: AttestgatePoliciesDiffer
        expr: count by (namespace, job) (count by (namespace, job, policy) (attestgate_policy_info)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replicas run different policies
      - alert: AttestgateOverridden
        expr: max by (namespace, job, relax) (attestgate_override) == 1
        labels: {severity: warning}
        annotations:
          summary: "An override relaxes {{ $labels.relax }}"
      # The API knows already of what it has reported.
      - alert: AttestgateAbuseFound
        expr: max by (namespace, job, signal) (attestgate_findings{signal!="reported"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Open findings of {{ $labels.signal }}: {{ $value }}. See the console's Abuse tab"
      - alert: AttestgateSheddingLoad
        expr: sum(rate(attestgate_requests_total{code="overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateway is turning requests away for lack of room
