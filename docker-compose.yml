# One node, with its dashboard at http://127.0.0.1:4280. See docs/docker.md.
name: tandem

services:
  tandem:
    build: .
    environment:
      # Lets it start without a token. Set TANDEM_TOKEN before you publish a port beyond loopback.
      TANDEM_INSECURE: "true"
      TANDEM_TOKEN: ${TANDEM_TOKEN:-}
      # Where Kafka's clients are sent. For clients in other containers, set it to tandem:9092.
      TANDEM_KAFKA_ADVERTISE: ${TANDEM_KAFKA_ADVERTISE:-127.0.0.1:9092}
    ports: ["127.0.0.1:4280:4280", "127.0.0.1:4222:4222", "127.0.0.1:9092:9092"]
    volumes: ["data:/data"]
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  data:
