package clients

import (
	"context"
	"sync"
	"testing"

	"github.com/IBM/sarama"
)

func TestSarama(t *testing.T) {
	t.Parallel()
	testClient(t, allCodecs, func(r *rig) driver { return saramaDriver{r} })
}

type saramaDriver struct{ *rig }

func (s saramaDriver) config() *sarama.Config {
	config := sarama.NewConfig()
	// A SyncProducer needs this.
	config.Producer.Return.Successes = true
	if s.Token != "" {
		config.Net.TLS.Enable = true
		config.Net.TLS.Config = s.trust
		config.Net.SASL.Enable = true
		config.Net.SASL.User = "tandem"
		config.Net.SASL.Password = s.Token
	}
	return config
}

func (s saramaDriver) create() int {
	admin, err := sarama.NewClusterAdmin([]string{s.Address}, s.config())
	s.must(err)
	defer admin.Close()
	s.must(admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 3}, false))
	topics, err := admin.ListTopics()
	s.must(err)
	if topics[topic].NumPartitions != partitions {
		s.t.Fatalf("the topics are listed as %v", topics)
	}
	return partitions
}

func (s saramaDriver) produce(codec string, records []record) {
	config := s.config()
	s.must(config.Producer.Compression.UnmarshalText([]byte(codec)))
	producer, err := sarama.NewSyncProducer([]string{s.Address}, config)
	s.must(err)
	defer producer.Close()
	s.must(producer.SendMessages(saramaMessages(records)))
}

func (s saramaDriver) transact(aborted, committed []record) {
	config := s.config()
	config.Producer.Transaction.ID = "checkout"
	// Sarama refuses a transactional id without these.
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	producer, err := sarama.NewSyncProducer([]string{s.Address}, config)
	s.must(err)
	defer producer.Close()
	s.must(producer.BeginTxn())
	s.must(producer.SendMessages(saramaMessages(aborted)))
	s.must(producer.AbortTxn())
	s.must(producer.BeginTxn())
	s.must(producer.SendMessages(saramaMessages(committed)))
	s.must(producer.CommitTxn())
}

func saramaMessages(records []record) (messages []*sarama.ProducerMessage) {
	for _, each := range records {
		message := &sarama.ProducerMessage{
			Topic: topic, Key: sarama.StringEncoder(each.Key), Value: sarama.StringEncoder(each.Text),
		}
		for name, value := range each.Headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(name), Value: []byte(value)})
		}
		messages = append(messages, message)
	}
	return messages
}

func (s saramaDriver) consume(count int) []record {
	config := s.config()
	// A new group would start at the end.
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	consumer, err := sarama.NewConsumerGroup([]string{s.Address}, group, config)
	s.must(err)
	defer consumer.Close()
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	collector := &saramaCollector{count: count, stop: stop}
	// The session commits as it ends.
	s.must(consumer.Consume(ctx, []string{topic}, collector))
	return collector.records
}

// saramaCollector ends a group's session once it has count records.
type saramaCollector struct {
	count   int
	stop    func()
	mu      sync.Mutex
	records []record
}

func (*saramaCollector) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaCollector) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *saramaCollector) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		c.add(message)
	}
	return nil
}

func (c *saramaCollector) add(message *sarama.ConsumerMessage) {
	headers := map[string]string{}
	for _, header := range message.Headers {
		headers[string(header.Key)] = string(header.Value)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = append(c.records, record{string(message.Key), string(message.Value), headers})
	if len(c.records) == c.count {
		c.stop()
	}
}
