package system

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
)

// kafkaClient is a way to set up franz-go.
type kafkaClient struct {
	// suffix ends the names of its systems.
	suffix, driven string
	codec          kgo.CompressionCodec
}

var (
	plainKafka  = kafkaClient{"", "franz-go, idempotent, without compression", kgo.NoCompression()}
	snappyKafka = kafkaClient{"-snappy", "franz-go, idempotent, with its default of snappy", kgo.SnappyCompression()}
)

// Tandem through Kafka's protocol, and franz-go's fake broker. The fake keeps each batch in memory as it came, and so
// shows what the client alone allows.
var (
	TandemKafka       = plainKafka.onTandem()
	TandemKafkaSnappy = snappyKafka.onTandem()
	Kfake             = plainKafka.onKfake()
	KfakeSnappy       = snappyKafka.onKfake()
)

func (k kafkaClient) onTandem() System {
	start := func(ctx context.Context, r *Running) error {
		ports, err := process.FreePorts(1)
		if err != nil {
			return err
		}
		if _, err := startTandem(ctx, r, 1, "--kafka", ports[0].Address()); err != nil {
			return err
		}
		return k.drive(ctx, r, ports[0])
	}
	name := "tandem-kafka" + k.suffix
	return System{Name: name, Needs: NeedsTandem, Syncs: tandemSyncs, Driven: k.driven, start: start}
}

func (k kafkaClient) onKfake() System {
	start := func(ctx context.Context, r *Running) error {
		ports, err := process.FreePorts(1)
		if err != nil {
			return err
		}
		if err := r.startSelf(kfakeRole, fmt.Sprint(ports[0])); err != nil {
			return err
		}
		r.Version = "franz-go's"
		return k.drive(ctx, r, ports[0])
	}
	const syncs = "Nothing. It is a fake for tests, which keeps its batches in memory"
	return System{Name: "kfake" + k.suffix, Syncs: syncs, Driven: k.driven, Unsynced: true, start: start}
}

// serveKfake returns only if it cannot start.
func serveKfake(port string) error {
	number, err := strconv.Atoi(port)
	if err != nil {
		return err
	}
	if _, err := kfake.NewCluster(kfake.Ports(number)); err != nil {
		return err
	}
	select {}
}

func (k kafkaClient) drive(ctx context.Context, r *Running, port process.Port) error {
	if err := r.Await(ctx, listening(port.Address())); err != nil {
		return err
	}
	options := []kgo.Opt{kgo.SeedBrokers(port.Address()), kgo.ProducerBatchCompression(k.codec)}
	admin, err := kadm.NewOptClient(options...)
	if err != nil {
		return err
	}
	r.onClose(admin.Close)
	r.Driver = driverFunc(func(ctx context.Context, name string, queue bool) (bench.Stream, error) {
		if queue {
			return nil, errors.New("only logs are measured through Kafka's protocol")
		}
		_, err := admin.CreateTopic(ctx, 1, 1, nil, name)
		return &kafkaTopic{name: name, admin: admin, options: options}, err
	})
	return nil
}

type kafkaTopic struct {
	name    string
	admin   *kadm.Client
	options []kgo.Opt
	closers
}

// connect returns a client that has reached the broker.
func (t *kafkaTopic) connect(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(options, t.options...)...)
	if err != nil {
		return nil, err
	}
	t.onClose(client.Close)
	return client, client.Ping(ctx)
}

func (t *kafkaTopic) Producer(ctx context.Context) (bench.Producer, error) {
	client, err := t.connect(ctx, kgo.DefaultProduceTopic(t.name))
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		return nil, err
	}
	var records []*kgo.Record
	return producerFunc(func(ctx context.Context, bodies [][]byte) error {
		for len(records) < len(bodies) {
			records = append(records, new(kgo.Record))
		}
		for i, body := range bodies {
			*records[i] = kgo.Record{Value: body}
		}
		return client.ProduceSync(ctx, records[:len(bodies)]...).FirstErr()
	}), nil
}

func (t *kafkaTopic) Consumer(ctx context.Context, batch int) (bench.Consumer, error) {
	client, err := t.connect(ctx)
	return &kafkaConsumer{client: client, topic: t.name, batch: batch}, err
}

func (t *kafkaTopic) Len(ctx context.Context) (int, error) {
	ends, err := t.admin.ListEndOffsets(ctx, t.name)
	end, _ := ends.Lookup(t.name, 0)
	return int(end.Offset), cmp.Or(err, end.Err)
}

func (t *kafkaTopic) Delete(ctx context.Context) error {
	t.closeAll()
	_, err := t.admin.DeleteTopic(ctx, t.name)
	return err
}

type kafkaConsumer struct {
	client  *kgo.Client
	topic   string
	batch   int
	started bool
}

func (c *kafkaConsumer) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) error {
	// The client fetches ahead as soon as it has a topic, so it gets that only once the timing has begun.
	if !c.started {
		c.started = true
		c.client.AddConsumeTopics(c.topic)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	fetches := c.client.PollRecords(ctx, c.batch)
	for record := range fetches.RecordsAll() {
		each(record.Value)
	}
	if err := fetches.Err(); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
