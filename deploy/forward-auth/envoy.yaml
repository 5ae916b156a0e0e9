# UNTESTED: this file has never been run by Envoy. In the policy:
#   forward_auth: {listen: 127.0.0.1:8081, dialect: envoy, body: true}
#   trusted_proxies: [127.0.0.1]
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 8000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                use_remote_address: true
                upgrade_configs: [{upgrade_type: websocket}]
                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      response_headers_to_remove: [x-attest-user, x-attest-step-up, x-attest-report]
                      routes:
                        - match: {prefix: /attest/v1/}
                          route: {cluster: attestgate}
                          typed_per_filter_config:
                            envoy.filters.http.ext_authz:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              disabled: true
                        - match: {prefix: /}
                          # The default of 15 seconds runs to the end of the response, which would cut streams.
                          route: {cluster: api, timeout: 0s, idle_timeout: 3600s}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: false
                      status_on_error: {code: ServiceUnavailable}
                      # A longer body is marked as partial, and passes on routes that do not need it whole. For requests
                      # that stream, set disable_request_body_buffering, and use a listener without `body: true`.
                      with_request_body: {max_request_bytes: 1048576, allow_partial_message: true}
                      # All of them, since method overrides and misspelt identity headers are judged too.
                      allowed_headers: {patterns: [{safe_regex: {regex: ".*"}}]}
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:8081", cluster: decisions, timeout: 10s}
                        authorization_response:
                          allowed_upstream_headers: {patterns: [{prefix: x-attest-}]}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: attestgate
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http_protocol_options: {}}
          # Below the gateway's limits.idle_timeout, so that no request meets a closing connection.
          common_http_protocol_options: {idle_timeout: 60s}
      load_assignment:
        cluster_name: attestgate
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}}]}]
    - name: decisions
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http_protocol_options: {}}
          common_http_protocol_options: {idle_timeout: 60s}
      load_assignment:
        cluster_name: decisions
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}}]}]
    - name: api
      load_assignment:
        cluster_name: api
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}}]}]
