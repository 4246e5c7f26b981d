# Two Kafka clusters, three Tain nodes, Prometheus and Grafana, to try things out. From a checkout:
#   docker compose -f config/compose.yaml up --build
# Cluster A is at localhost:9092 and B at localhost:9192. Tain's dashboard is at http://localhost:8083/ui, and
# Grafana at http://localhost:3000. Nothing has a password, so every port is published on loopback only.
name: tain

x-kafka: &kafka
  KAFKA_NODE_ID: 1
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,OUTSIDE://:9094
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
  KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
  KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

x-tain: &tain
  build: ..
  command: [mirror, /etc/tain/mm2.properties]
  configs:
    - {source: mm2, target: /etc/tain/mm2.properties}
  depends_on: [kafka-a, kafka-b]
  mem_limit: 256m

services:
  kafka-a:
    image: apache/kafka:4.3.1
    ports: ["127.0.0.1:9092:9094"]
    environment:
      <<: *kafka
      # Tain tells clusters apart by their ids, and the image has one default for all.
      CLUSTER_ID: dGFpbi1jb21wb3NlLWEtLQ
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka-a:9092,OUTSIDE://localhost:9092
  kafka-b:
    image: apache/kafka:4.3.1
    ports: ["127.0.0.1:9192:9094"]
    environment:
      <<: *kafka
      CLUSTER_ID: dGFpbi1jb21wb3NlLWItLQ
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka-b:9092,OUTSIDE://localhost:9192

  tain-1: {<<: *tain, hostname: tain-1, ports: ["127.0.0.1:8083:8083"]}
  tain-2: {<<: *tain, hostname: tain-2}
  tain-3: {<<: *tain, hostname: tain-3}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    configs:
      - {source: prometheus, target: /etc/prometheus/prometheus.yml}
      - {source: alerts, target: /etc/prometheus/alerts.yml}
  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/tain.json
    configs:
      - {source: datasource, target: /etc/grafana/provisioning/datasources/prometheus.yaml}
      - {source: dashboard, target: /etc/grafana/tain.json}

configs:
  mm2:
    content: |
      clusters = A, B
      A.bootstrap.servers = kafka-a:9092
      B.bootstrap.servers = kafka-b:9092
      A->B.enabled = true
      A->B.sync.group.offsets.enabled = true
      listeners = http://:8083
  prometheus:
    content: |
      global: {scrape_interval: 5s}
      rule_files: [alerts.yml]
      scrape_configs:
        - job_name: tain
          static_configs:
            - targets: ["tain-1:8083", "tain-2:8083", "tain-3:8083"]
  alerts:
    file: prometheus-alerts.yml
  datasource:
    content: |
      apiVersion: 1
      datasources:
        - {name: Prometheus, type: prometheus, url: "http://prometheus:9090", isDefault: true}
  dashboard:
    file: grafana-dashboard.json
