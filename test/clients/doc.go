// Package clients runs other people's Kafka clients, unchanged, against a real server: kcat, confluent-kafka for
// Python, sarama and KafkaJS. It is a module of its own, so that they are no dependency of Tandem.
//
// Each client has a small driver, and all go through one scenario. A driver changes a default only where its comment
// says why. To install the clients that are not written in Go:
//
//	apt-get install kcat python3-confluent-kafka
//	npm ci --prefix test/clients
//
// A test whose client is missing is skipped, or fails if TANDEM_TEST_CLIENTS is "required".
package clients
