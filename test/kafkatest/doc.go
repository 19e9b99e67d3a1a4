// Package kafkatest tests Kafka's protocol from outside, with franz-go as the client.
package kafkatest
