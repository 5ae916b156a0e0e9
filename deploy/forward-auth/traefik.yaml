# Dynamic configuration, for Traefik 3.3 or later. In the policy:
#   forward_auth:
#     - {listen: 127.0.0.1:8081, dialect: traefik, body: true}
#     - {listen: 127.0.0.1:8082, dialect: traefik}
#   trusted_proxies: [127.0.0.1]
#   limits: {idle_timeout: 120s}   # above Traefik's own 90 seconds
http:
  routers:
    attestgate: {rule: "PathPrefix(`/attest/v1/`)", service: attestgate}
    # Traefik buffers a body that it forwards, and answers a bare 401 past maxBodySize. List here the paths of large
    # uploads and of streams, and give their routes `proof: dpop` or grants.
    uploads: {rule: "PathPrefix(`/uploads/`)", service: api, middlewares: [attestgate-without-body, hide-directives]}
    api: {rule: "PathPrefix(`/`)", service: api, middlewares: [attestgate, hide-directives]}
  middlewares:
    attestgate:
      forwardAuth:
        address: http://127.0.0.1:8081
        # `body: true` in the policy promises this. Without it, an unsigned body could pass for an empty one.
        forwardBody: true
        maxBodySize: 1048576
        trustForwardHeader: false
        authResponseHeaders: &identity
          - X-Attest-Status
          - X-Attest-Install
          - X-Attest-App
          - X-Attest-Platform
          - X-Attest-Tier
          - X-Attest-Proof
          - X-Attest-Token
          - X-Attest-Step-Up-User
          - X-Attest-Reason
          - X-Attest-Caller
          - X-Attest-Subject
          - X-Attest-Signals
          - X-Attest-Request-Id
          - X-Attest-Facts
    attestgate-without-body:
      forwardAuth: {address: "http://127.0.0.1:8082", trustForwardHeader: false, authResponseHeaders: *identity}
    hide-directives:
      headers:
        # A cache in front must not hand a protected reply to a stranger. Traefik can only replace the API's word, so
        # give paths that may be cached a router without this middleware.
        customResponseHeaders: {X-Attest-User: "", X-Attest-Step-Up: "", X-Attest-Report: "", Cache-Control: "private, no-store"}
  services:
    attestgate:
      loadBalancer: {servers: [{url: "http://127.0.0.1:8080"}]}
    api:
      loadBalancer: {servers: [{url: "http://127.0.0.1:9000"}]}
