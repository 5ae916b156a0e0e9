FROM swift:6.3-bookworm AS build
WORKDIR /source
COPY scripts/setup scripts/build scripts/linked-in scripts/
RUN scripts/setup build
COPY Package.swift ./
COPY Sources Sources
COPY Tests Tests
# Tests/ClientTests links to this file.
COPY clients/bridge/AttestGateBridge.swift clients/bridge/
RUN scripts/build && install -s .build/release/attestgate /attestgate && scripts/linked-in notices >/third-party-notices

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
       ca-certificates curl libcurl4 libsqlite3-0 libssl3 libyaml-0-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home attestgate \
    && install -d -o attestgate /var/lib/attestgate
COPY --from=build /attestgate /usr/bin/attestgate
COPY --from=build /third-party-notices /usr/share/doc/attestgate/
COPY LICENSE /usr/share/doc/attestgate/copyright
USER 10001
WORKDIR /var/lib/attestgate
EXPOSE 8080 9901
# Needs `admin` on port 9901 in the policy.
HEALTHCHECK --interval=5s --timeout=2s CMD ["curl", "-fsS", "http://127.0.0.1:9901/healthz"]
ENTRYPOINT ["attestgate"]
CMD ["serve", "--policy", "/etc/attestgate/policy.yaml"]
