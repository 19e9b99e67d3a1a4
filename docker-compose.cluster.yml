# Three nodes, with their dashboards at http://127.0.0.1:4280, 4281 and 4282. See docs/docker.md.
name: tandem-cluster

x-node: &node
  build: .
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s

x-environment: &environment
  # Lets them start without a token. Set TANDEM_TOKEN before you publish a port beyond loopback.
  TANDEM_INSECURE: "true"
  TANDEM_TOKEN: ${TANDEM_TOKEN:-}
  TANDEM_CLUSTER: 0.0.0.0:6222
  TANDEM_PEERS: n1:6222,n2:6222,n3:6222
  TANDEM_CLUSTER_SECRET: ${TANDEM_CLUSTER_SECRET:?make one with "openssl rand -hex 24" and put it in .env}

services:
  n1:
    <<: *node
    environment:
      <<: *environment
      TANDEM_NODE: n1
      TANDEM_CLUSTER_ADVERTISE: n1:6222
      TANDEM_KAFKA_ADVERTISE: 127.0.0.1:9092
    ports: ["127.0.0.1:4280:4280", "127.0.0.1:4222:4222", "127.0.0.1:9092:9092"]
    volumes: ["n1:/data"]
  n2:
    <<: *node
    environment:
      <<: *environment
      TANDEM_NODE: n2
      TANDEM_CLUSTER_ADVERTISE: n2:6222
      TANDEM_KAFKA_ADVERTISE: 127.0.0.1:9093
    ports: ["127.0.0.1:4281:4280", "127.0.0.1:4223:4222", "127.0.0.1:9093:9092"]
    volumes: ["n2:/data"]
  n3:
    <<: *node
    environment:
      <<: *environment
      TANDEM_NODE: n3
      TANDEM_CLUSTER_ADVERTISE: n3:6222
      TANDEM_KAFKA_ADVERTISE: 127.0.0.1:9094
    ports: ["127.0.0.1:4282:4280", "127.0.0.1:4224:4222", "127.0.0.1:9094:9092"]
    volumes: ["n3:/data"]

volumes:
  n1:
  n2:
  n3:
