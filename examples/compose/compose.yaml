# An agent under faults, with Prometheus on 127.0.0.1:9090 and Grafana on 127.0.0.1:3000. It needs no model key:
#   export STORMPROXY_CONTROL_TOKEN=$(openssl rand -hex 16); docker compose up --build
#   docker compose exec stormproxy stormproxy control apply api_outage --for 2m

x-stormproxy: &image
  image: stormproxy:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]

services:
  # A scripted model and shop. For real backends, remove this service and the lines that read backends.env.
  backends:
    <<: *image
    build: ../..
    entrypoint: [sh, -c, exec stormproxy demo --backends > /shared/backends.env]
    environment: {TMPDIR: /shared}
    volumes: ["shared:/shared"]
    networks: {default: {aliases: [sidecar]}}
    healthcheck: {test: [CMD, grep, -q, UPSTREAM_CA, /shared/backends.env], interval: 2s}

  # It shares the agent's network, as in a pod, so the proxy port stays on loopback.
  stormproxy:
    <<: *image
    network_mode: service:backends
    depends_on: {backends: {condition: service_healthy}}
    entrypoint: [sh, -c, . /shared/backends.env && exec stormproxy]
    environment:
      STORMPROXY_PROFILE: flaky_network
      STORMPROXY_CONTROL: 0.0.0.0:8090
      STORMPROXY_CONTROL_TOKEN: ${STORMPROXY_CONTROL_TOKEN:?set it to a random word}
      STORMPROXY_EXPORT_CA: /shared/roots.pem
    volumes: ["data:/data", "shared:/shared"]
    stop_grace_period: 30s

  agent:
    <<: *image
    network_mode: service:backends
    depends_on: {stormproxy: {condition: service_healthy}}
    entrypoint:
      - sh
      - -c
      - . /shared/backends.env; while sleep 2; do echo 'Where is my order A-1001?' | python /agent/agent.py; done
    environment:
      HTTP_PROXY: http://127.0.0.1:8080
      HTTPS_PROXY: http://127.0.0.1:8080
      SSL_CERT_FILE: /shared/roots.pem
    volumes: ["../support_agent:/agent:ro", "shared:/shared:ro"]
    healthcheck: {disable: true}
    init: true

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/stormproxy.json
    volumes:
      - ./datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ../monitoring/dashboard.json:/dashboards/stormproxy.json:ro

volumes:
  data:
  shared:
