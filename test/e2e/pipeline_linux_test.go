package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/internal/longtest"
)

// A pipeline is Kafka's read-process-write loop, run by franz-go. Idempotent producers write inputs. A group of workers
// turns each into a result, in transactions that also commit the group's offsets. The workers abort some transactions
// and are killed in others, and so is the server. In the end each input must have exactly one result.

const (
	inputsTopic   = "inputs"
	resultsTopic  = "results"
	workersGroup  = "workers"
	watchersGroup = "watchers"

	pipelinePartitions = 4
	pipelineProducers  = 2
	pipelineWorkers    = 3
)

// pipelineForm says which of Kafka's groups a pipeline uses.
type pipelineForm struct {
	name string
	// serverAssigns chooses the protocol of KIP-848 for the workers, and hasWatcher has a share group read the results.
	serverAssigns, hasWatcher bool
}

type pipeline struct {
	pipelineForm
	t       *testing.T
	seed    uint64
	brokers []string
	admin   *kgo.Client
	trap    trap
	book    book
	// commits and workerKills count what the workers have done so far.
	commits, workerKills atomic.Int64
}

func eachPipelineForm(t *testing.T, run func(*testing.T, pipelineForm)) {
	t.Parallel()
	forms := []pipelineForm{
		{name: "classic"},
		{name: "KIP-848 and a share group", serverAssigns: true, hasWatcher: true},
	}
	for _, form := range longtest.Choose(forms[:1], forms) {
		t.Run(form.name, func(t *testing.T) {
			t.Parallel()
			run(t, form)
		})
	}
}

func TestAKafkaPipelineOutlastsKills(t *testing.T) {
	eachPipelineForm(t, func(t *testing.T, form pipelineForm) {
		s := newServer(t)
		address := s.serveKafka()
		s.start()
		p := newPipeline(t, form, address)
		p.run(longtest.Choose(3, 30), func() (kill, restart func()) { return s.kill, s.start })
		p.audit(s.client)
	})
}

func TestAKafkaPipelineOutlastsKilledLeaders(t *testing.T) {
	eachPipelineForm(t, func(t *testing.T, form pipelineForm) {
		c := startCluster(t)
		c.settle()
		p := newPipeline(t, form, c.nodes[0].kafka, c.nodes[1].kafka, c.nodes[2].kafka)
		p.run(longtest.Choose(1, 15), func() (kill, restart func()) {
			leader := c.settle()
			restart = func() {
				p.awaitCommits() // under the next leader, with a node down
				c.start(leader)
			}
			return func() { c.kill(leader) }, restart
		})
		p.audit(c.settle().tandem)
	})
}

func newPipeline(t *testing.T, form pipelineForm, brokers ...string) *pipeline {
	p := &pipeline{pipelineForm: form, t: t, seed: drawSeed(t), brokers: brokers, book: newBook()}
	p.admin = p.connect()
	for _, topic := range []string{inputsTopic, resultsTopic} {
		_, err := kadm.NewClient(p.admin).CreateTopic(t.Context(), pipelinePartitions, -1, nil, topic)
		check(t, err)
	}
	if form.serverAssigns {
		// A killed worker keeps its partitions until its session is over.
		p.configure(workersGroup, "consumer.heartbeat.interval.ms", "500")
		p.configure(workersGroup, "consumer.session.timeout.ms", "3000")
	}
	if form.hasWatcher {
		p.configure(watchersGroup, "share.auto.offset.reset", "earliest")
	}
	return p
}

func (p *pipeline) options(more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{kgo.SeedBrokers(p.brokers...)}, more...)
}

func (p *pipeline) connect(options ...kgo.Opt) *kgo.Client {
	cl, err := kgo.NewClient(p.options(options...)...)
	check(p.t, err)
	p.t.Cleanup(cl.Close)
	return cl
}

func (p *pipeline) configure(group, name, value string) {
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig,
		ResourceName: group,
		Configs:      []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}}
	response, err := request.RequestWith(p.t.Context(), p.admin)
	check(p.t, err)
	check(p.t, kerr.ErrorForCode(response.Resources[0].ErrorCode))
}

// begin runs count copies of a loop, until the function that it returns is called.
func (p *pipeline) begin(count int, loop func(ctx context.Context, number int)) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	for number := range count {
		running.Go(func() { loop(ctx, number) })
	}
	return func() { cancel(); running.Wait() }
}

// run kills a server that many times, and returns when all inputs are processed. aim chooses the next one to kill.
func (p *pipeline) run(kills int, aim func() (kill, restart func())) {
	stopProducers := p.begin(pipelineProducers, p.produce)
	defer stopProducers()
	stopWorkers := p.begin(pipelineWorkers, p.employ)
	defer stopWorkers()
	if p.hasWatcher {
		defer p.begin(1, p.watch)()
	}

	random := rand.New(rand.NewPCG(p.seed, 0))
	for n := range kills {
		p.awaitCommits()
		kill, restart := aim()
		p.trap.spring(p.t, n, random, kill)
		restart()
	}
	p.awaitCommits()
	eventually(p.t, "a worker has been killed and one has aborted", func() error {
		if p.workerKills.Load() == 0 || p.book.count(abortedOnPurpose) == 0 {
			return fmt.Errorf("there have been %d commits", p.commits.Load())
		}
		return nil
	})

	stopProducers()
	eventually(p.t, "the group's offsets are at the end", p.checkOffsets)
	if p.hasWatcher {
		eventually(p.t, "the share group has had every result", p.book.checkAllWatched)
	}
	p.t.Logf("%d kills of the server and %d of workers; transactions: %d committed, %d aborted on purpose, "+
		"%d aborted otherwise, %d without a known end", kills, p.workerKills.Load(), p.book.count(committed),
		p.book.count(abortedOnPurpose), p.book.count(aborted), p.book.count(undecided))
}

func (p *pipeline) awaitCommits() {
	p.t.Helper()
	goal := p.commits.Load() + 5
	eventually(p.t, "the workers commit", func() error {
		if commits := p.commits.Load(); commits < goal {
			return fmt.Errorf("they stand at %d commits", commits)
		}
		return nil
	})
}

func (p *pipeline) checkOffsets() error {
	offsets, err := kadm.NewClient(p.admin).FetchOffsets(p.t.Context(), workersGroup)
	if err != nil {
		return err
	}
	for partition, end := range p.book.inputEnds() {
		if found, _ := offsets.Lookup(inputsTopic, partition); found.At != end {
			return fmt.Errorf("partition %d stands at %d of %d (%w)", partition, found.At, end, found.Err)
		}
	}
	return nil
}

// audit compares what each protocol shows with what the clients were told.
func (p *pipeline) audit(tandem *client.Client) {
	t := p.t
	// A worker may have been stopped within a transaction. Its successor would end that.
	for number := range pipelineWorkers {
		_, _, err := p.connect(kgo.TransactionalID(workerName(number))).ProducerID(t.Context())
		check(t, err)
	}
	check(t, p.checkOffsets())

	readers := []struct {
		name string
		read func(topic string) []placed
	}{
		{"read_committed", func(topic string) []placed {
			return fetchAll(t, p.options(kgo.FetchIsolationLevel(kgo.ReadCommitted())), topic)
		}},
		{"read_uncommitted", func(topic string) []placed { return fetchAll(t, p.options(), topic) }},
		{"REST", func(topic string) []placed { return scanAll(t, tandem, topic) }},
	}
	for _, reader := range readers {
		faults := p.book.audit(reader.read(inputsTopic), reader.read(resultsTopic))
		if len(faults) > 0 {
			t.Errorf("%s shows %d faults, such as: %q", reader.name, len(faults), faults[:min(len(faults), 5)])
		}
	}
	t.Logf("%d inputs", len(p.book.inputs))
}
