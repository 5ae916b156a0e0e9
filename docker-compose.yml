# Two gateways on one Redis, before a sample API, with Prometheus. Apple and Google are simulated.
#   docker compose up                       gateways on 8080 and 8081, dashboard on 9901, Prometheus on 9090
#   docker compose --profile phones up      the same, with ten minutes of traffic
#   docker compose exec gateway-1 cat /var/lib/attestgate/admin-token      the dashboard's password
name: attestgate

x-attestgate: &attestgate
  build: .
  entrypoint: [sh, -ec]
  healthcheck: {disable: true}
  volumes:
    - keys:/var/lib/attestgate
    - ./deploy/compose:/etc/attestgate:ro

x-gateway: &gateway
  <<: *attestgate
  command:
    - |
      ADMIN_TOKEN=$$(cat /var/lib/attestgate/admin-token) VIEWER_SHA256=$$(cat /var/lib/attestgate/viewer-sha256) \
        exec attestgate serve --policy /etc/attestgate/policy.yaml
  environment:
    KEYS: /var/lib/attestgate/simulation
    LISTEN: 0.0.0.0:8080
    ADMIN: 0.0.0.0:9901
    STORE: redis://redis:6379
    API: http://api:9000
    VENDORS: http://vendors:9100
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:9901/readyz"]
    interval: 2s
  stop_grace_period: 30s
  restart: unless-stopped
  depends_on:
    keys: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    vendors: {condition: service_started}
    api: {condition: service_started}

services:
  # Makes every key at the first start, in a volume.
  keys:
    <<: *attestgate
    volumes:
      - keys:/var/lib/attestgate
      - viewer:/var/tmp
    command:
      - |
        cd /var/lib/attestgate
        test -d simulation || attestgate simulate init simulation --vendors http://vendors:9100
        test -s admin-token || head -c 24 /dev/urandom | base64 > admin-token
        test -s /var/tmp/token || head -c 24 /dev/urandom | base64 > /var/tmp/token
        tr -d '\n' < /var/tmp/token | sha256sum | cut -c 1-64 > viewer-sha256

  redis:
    image: redis:7-alpine
    command: [redis-server, --port, "6379", --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 2s

  vendors:
    <<: *attestgate
    command: ["exec attestgate simulate vendors /var/lib/attestgate/simulation --listen 0.0.0.0:9100"]
    depends_on:
      keys: {condition: service_completed_successfully}

  api:
    <<: *attestgate
    command: ["exec attestgate simulate api --listen 0.0.0.0:9000"]

  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9901:9901"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080"]

  prometheus:
    image: prom/prometheus:v2.53.0
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - viewer:/run/viewer:ro
      - metrics:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      keys: {condition: service_completed_successfully}

  phones:
    <<: *attestgate
    profiles: [phones]
    environment:
      DURATION: 10m
    command:
      - |
        cd /var/lib/attestgate
        attestgate simulate phone simulation --device android --url http://gateway-2:8080
        exec attestgate load --simulation simulation --url http://gateway-1:8080 --platform apple \
          --scenario mix --installs 50 --connections 4 --rate 20 --duration $$DURATION
    depends_on:
      gateway-1: {condition: service_healthy}
      gateway-2: {condition: service_healthy}

volumes:
  keys:
  viewer:
  redis:
  metrics:
