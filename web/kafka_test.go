package web_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/server"
)

func startForKafka(t *testing.T, token string) *console {
	t.Helper()
	c := startConsole(t, func(config *server.Config) {
		config.Kafka = "127.0.0.1:0"
		config.Token = token
	})
	c.token = token
	c.api("PUT logs/orders", "POST logs/orders/batch "+numbered(4))
	return c
}

func (c *console) succeeds(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *console) kafka(options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(c.server.KafkaAddress()), kgo.FetchMaxWait(50*time.Millisecond))
	if c.token != "" {
		options = append(options, kgo.SASL(plain.Auth{User: "admin", Pass: c.token}.AsMechanism()))
	}
	cl, err := kgo.NewClient(options...)
	c.succeeds(err)
	c.t.Cleanup(cl.Close)
	return cl
}

// take returns a consumer's next records.
func (c *console) take(consumer *kgo.Client, count int) (records []*kgo.Record) {
	for len(records) < count {
		fetches := consumer.PollRecords(c.t.Context(), count-len(records))
		c.succeeds(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestAGroupOfKafkasConsumersIsShownAndSoughtOnceTheyHaveStopped(t *testing.T) {
	c := startForKafka(t, "")
	consumer := c.kafka(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	c.succeeds(consumer.CommitRecords(t.Context(), c.take(consumer, 1)...))
	member, _ := consumer.GroupMetadata()
	c.open("#/logs/orders?tab=groups")
	c.See(".group", "3 messages behind")
	c.See(".group", member)
	c.FitsPhone()
	c.Screenshots("kafka-group")

	consumer.Close()
	c.Gone(".group", member)
	c.Click("button", "Seek")
	c.fillIn("dialog", "to", "latest")
	c.Press("\r")
	c.See("dialog .verdict", "skip 3 messages")
	c.submit("billing")
	c.has("logs/orders/groups/billing", "lag", "0")
}

func TestAShareGroupsDeadLettersAreFoundAndRedrivenWithTheLogsPermissions(t *testing.T) {
	c := startForKafka(t, adminToken)
	start := []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: 1}}
	_, err := c.kafka().Request(t.Context(), &kmsg.AlterShareGroupOffsetsRequest{
		GroupID: "billing", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{Topic: "orders", Partitions: start}},
	})
	c.succeeds(err)
	consumer := c.kafka(kgo.ShareGroup("billing"), kgo.ConsumeTopics("orders"))
	consumer.MarkAcks(kgo.AckReject, c.take(consumer, 3)...)
	c.succeeds(consumer.FlushAcks(t.Context()))

	const allow = `{"allow":{"publish":["orders"],"consume":["orders"],"manage":["orders"]}}`
	c.open("")
	c.signIn(c.api("PUT tokens/shop " + allow).Get("secret").Str)
	c.Click(".mode.queue a.danger", "3")
	c.lists(".message-id", "1 2 3")
	c.Click("button.message-cells", `{"n":3}`)
	c.See(".message-details", "its consumer rejected it")
	c.See("main", "share group billing")
	c.FitsPhone()
	c.Screenshots("share-dead")
	c.pressDisabled("Publish", "Publish to the log orders")

	c.Click("input", "Select seq 2")
	c.Click("button", "Redrive selected")
	c.confirm("1 dead message ready again", "Redrove 1 message")
	if again := c.take(consumer, 1)[0]; again.Offset != 2 {
		t.Errorf("got offset %d", again.Offset)
	}
}
