package scale

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/client"
)

const (
	kafkaTopics       = 50
	kafkaPartitions   = 20
	kafkaConsumers    = 200
	kafkaMessages     = 1_000_000
	kafkaMessageBytes = 1000
)

// BenchmarkKafkaMemory has 200 consumers divide 1,000 partitions among them. They follow 1 GB as it is produced, and
// then as many others replay it all at once.
func BenchmarkKafkaMemory(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	address := listener.Addr().String()
	must(b, listener.Close())
	p := &process{b: b, binary: buildServer(b), data: b.TempDir(), flags: []string{"--kafka", address}}
	p.start()
	for topic := range kafkaTopics {
		p.createLog(fmt.Sprint("t", topic), client.LogSettings{Partitions: new(kafkaPartitions)})
	}

	followed := consumeKafka(b, address, func() { produceKafka(b, address) })
	note("produced and followed in", "%v", followed.Round(time.Millisecond))
	goal(b, "the server's memory so far", float64(p.peakMemory())/megabyte, memoryGoal, "MB")
	replayed := consumeKafka(b, address, func() {})
	note("replayed in", "%v", replayed.Round(time.Millisecond))
	goal(b, "the server's memory with the replay", float64(p.peakMemory())/megabyte, memoryGoal, "MB")
}

// kafkaPartition spreads numbers over all partitions, with neighbours in different topics.
func kafkaPartition(n int) (topic string, partition int32) {
	return fmt.Sprint("t", n%kafkaTopics), int32(n / kafkaTopics % kafkaPartitions)
}

func produceKafka(b *testing.B, address string) {
	// The buffer bounds a request, which must stay within --max-request.
	producer, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedRecords(5000))
	must(b, err)
	defer producer.Close()
	noise := rand.NewChaCha8([32]byte{})
	failed := kgo.AbortingFirstErrPromise(producer)
	for n := range kafkaMessages {
		record := &kgo.Record{Value: make([]byte, kafkaMessageBytes)}
		_, _ = noise.Read(record.Value) // it cannot fail
		record.Topic, record.Partition = kafkaPartition(n)
		producer.Produce(b.Context(), record, failed.Promise())
	}
	must(b, failed.Err())
}

// consumeKafka starts the consumers, runs meanwhile, and returns how long it took until they had every message.
func consumeKafka(b *testing.B, address string, meanwhile func()) time.Duration {
	began := time.Now()
	ctx, cancel := context.WithCancel(b.Context())
	var consumers sync.WaitGroup
	defer consumers.Wait()
	defer cancel()
	var read atomic.Int64
	const each = kafkaTopics * kafkaPartitions / kafkaConsumers
	for consumer := range kafkaConsumers {
		assigned := map[string]map[int32]kgo.Offset{}
		for n := range each {
			topic, partition := kafkaPartition(consumer*each + n)
			assigned[topic] = map[int32]kgo.Offset{partition: kgo.NewOffset().AtStart()}
		}
		cl, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumePartitions(assigned))
		must(b, err)
		consumers.Go(func() {
			defer cl.Close()
			for ctx.Err() == nil {
				fetches := cl.PollFetches(ctx)
				if err := fetches.Err(); err != nil && ctx.Err() == nil {
					b.Error(err)
					return
				}
				read.Add(int64(fetches.NumRecords()))
			}
		})
	}
	meanwhile()
	await(b, "the consumers have every message", func() bool { return b.Failed() || read.Load() == kafkaMessages })
	return time.Since(began)
}
