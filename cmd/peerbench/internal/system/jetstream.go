package system

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
)

const jetStreamConsumers = "; pull consumers that fetch ahead; a work queue, with the last ack of each batch confirmed"

// The JetStream systems. Each sends batches in the way that is fastest with its settings.
var (
	JetStream = System{
		Name:     "jetstream",
		Syncs:    "Nothing before it answers; its files every 2 minutes",
		Unsynced: true,
		Driven:   "nats.go: fast-ingest batches" + jetStreamConsumers,
		start:    jetStreamSetup{nodes: 1, batches: fastBatch}.start,
	}
	JetStreamSynced = System{
		Name:   "jetstream-synced",
		Syncs:  "Each publish or atomic batch (`sync_interval: always`)",
		Driven: "nats.go: atomic batches, which share a sync" + jetStreamConsumers,
		start:  jetStreamSetup{nodes: 1, synced: true, batches: atomicBatch}.start,
	}
	JetStreamCluster = System{
		Name:   "jetstream-cluster",
		Syncs:  "Its Raft log on two of three replicas (`sync_interval: always`)",
		Driven: "nats.go, connected to the stream's leader: atomic batches" + jetStreamConsumers,
		start:  jetStreamSetup{nodes: 3, synced: true, batches: atomicBatch}.start,
	}
)

type jetStreamSetup struct {
	nodes   int
	synced  bool
	batches batching
}

func (s jetStreamSetup) start(ctx context.Context, r *Running) error {
	ports, err := process.FreePorts(2 * s.nodes)
	if err != nil {
		return err
	}
	urls := map[string]string{}
	for node := range s.nodes {
		name := nodeName(node)
		urls[name] = "nats://" + ports[node].Address()
		file := filepath.Join(r.Folder, name+".conf")
		if err := os.WriteFile(file, s.configuration(node, ports), 0o600); err != nil {
			return err
		}
		if err := r.startSelf(jetStreamRole, file); err != nil {
			return err
		}
	}
	create := driverFunc(func(ctx context.Context, name string, queue bool) (bench.Stream, error) {
		stream := &jetStream{jetStreamSetup: s, name: name, queue: queue, url: urls[nodeName(0)]}
		err := stream.create(ctx, urls)
		r.Version = stream.version
		if err != nil {
			stream.closeAll()
		}
		return stream, err
	})
	r.Driver = create
	// Only a stream with a replica on each node shows that every node has joined.
	return r.Await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		probe, err := create(ctx, "probe", false)
		if err != nil {
			return err
		}
		return probe.Delete(ctx)
	})
}

func nodeName(node int) string { return fmt.Sprint("n", node+1) }

// configuration takes the nodes' client ports, followed by their route ports.
func (s jetStreamSetup) configuration(node int, ports []process.Port) []byte {
	sync := ""
	if s.synced {
		sync = ", sync_interval: always"
	}
	text := fmt.Appendf(nil, "server_name: %s\nlisten: %q\njetstream {store_dir: %[1]q%[3]s}\n",
		nodeName(node), ports[node].Address(), sync)
	if s.nodes == 1 {
		return text
	}
	var routes []string
	for _, port := range ports[s.nodes:] {
		routes = append(routes, fmt.Sprintf("%q", "nats://"+port.Address()))
	}
	return fmt.Appendf(text, "cluster {name: bench, listen: %q, routes: [%s]}\n",
		ports[s.nodes+node].Address(), strings.Join(routes, ", "))
}

type jetStream struct {
	jetStreamSetup
	name, url, version string
	queue              bool
	admin              jetstream.JetStream
	stream             jetstream.Stream
	closers
}

func connectNATS(url string, owner *closers) (jetstream.JetStream, error) {
	conn, err := nats.Connect(url, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	owner.onClose(conn.Close)
	return jetstream.New(conn)
}

func (j *jetStream) create(ctx context.Context, urls map[string]string) (err error) {
	j.admin, err = connectNATS(j.url, &j.closers)
	if err != nil {
		return err
	}
	j.version = j.admin.Conn().ConnectedServerVersion()
	config := jetstream.StreamConfig{
		Name: j.name, Storage: jetstream.FileStorage, Replicas: j.nodes,
		AllowAtomicPublish: true, AllowBatchPublish: true,
	}
	if j.queue {
		config.Retention = jetstream.WorkQueuePolicy
	}
	j.stream, err = j.admin.CreateStream(ctx, config)
	if err == nil && j.nodes > 1 {
		j.url = urls[j.stream.CachedInfo().Cluster.Leader]
		if j.url == "" {
			return fmt.Errorf("stream %s has no leader", j.name)
		}
	}
	return err
}

func (j *jetStream) Producer(context.Context) (bench.Producer, error) {
	js, err := connectNATS(j.url, &j.closers)
	if err != nil {
		return nil, err
	}
	return newNATSProducer(js.Conn(), j.name, j.batches)
}

func (j *jetStream) Consumer(ctx context.Context, batch int) (bench.Consumer, error) {
	js, err := connectNATS(j.url, &j.closers)
	if err != nil {
		return nil, err
	}
	ahead := batch
	config := jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1}
	consumer := &pushConsumer[jetstream.Msg]{batch: batch, body: jetstream.Msg.Data}
	if j.queue {
		config = jetstream.ConsumerConfig{
			Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy,
			MaxAckPending: maxAckPending, AckWait: time.Hour,
		}
		ahead, consumer.ack = prefetchBatches*batch, ackJetStream
	}
	source, err := js.CreateOrUpdateConsumer(ctx, j.name, config)
	if err != nil {
		return nil, err
	}
	arrivals, ended := make(chan jetstream.Msg, ahead), make(chan struct{})
	consumer.arrivals = arrivals
	handle := func(message jetstream.Msg) { push(arrivals, message, ended) }
	subscription, err := source.Consume(handle, jetstream.PullMaxMessages(ahead))
	if err != nil {
		return nil, err
	}
	j.onClose(func() {
		close(ended)
		subscription.Stop()
	})
	return consumer, nil
}

// maxAckPending is above all that the consumers can hold, so that it never slows them.
const maxAckPending = 20_000

// ackJetStream waits only for the last ack, since a consumer handles them in order.
func ackJetStream(ctx context.Context, messages []jetstream.Msg) error {
	last := len(messages) - 1
	for _, message := range messages[:last] {
		if err := message.Ack(); err != nil {
			return err
		}
	}
	return messages[last].DoubleAck(ctx)
}

// Len gives a work queue time to remove what is acked, which it does after confirming the ack.
func (j *jetStream) Len(ctx context.Context) (int, error) {
	for before := -1; ; time.Sleep(settleTime) {
		info, err := j.stream.Info(ctx)
		if err != nil {
			return 0, err
		}
		held := int(info.State.Msgs)
		if !j.queue || held == 0 || held == before {
			return held, nil
		}
		before = held
	}
}

func (j *jetStream) Delete(ctx context.Context) error {
	defer j.closeAll()
	return j.admin.DeleteStream(ctx, j.name)
}
