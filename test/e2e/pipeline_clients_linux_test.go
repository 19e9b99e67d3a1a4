package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/client"
)

// produce writes inputs at a steady pace, whether the server is up or not. Each must be stored in the end.
func (p *pipeline) produce(ctx context.Context, number int) {
	const mostUnanswered = 200
	cl, err := kgo.NewClient(p.options(kgo.Dialer(p.trap.dialer(byProducer)))...)
	if err != nil {
		p.t.Error(err)
		return
	}
	defer cl.Close()
	for n := 0; ctx.Err() == nil; n++ {
		time.Sleep(5 * time.Millisecond)
		if cl.BufferedProduceRecords() >= mostUnanswered {
			continue
		}
		input := fmt.Sprintf("p%d-%d", number, n)
		record := &kgo.Record{Topic: inputsTopic, Key: []byte(input), Value: []byte(input)}
		cl.Produce(context.Background(), record, func(record *kgo.Record, err error) {
			if err != nil {
				p.t.Errorf("input %s has failed: %v", input, err)
				return
			}
			p.book.noteInput(placedRecord(record))
		})
	}

	flushing, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxWait)
	defer cancel()
	if err := cl.Flush(flushing); err != nil {
		p.t.Errorf("the last inputs have no answer: %v", err)
	}
}

func workerName(number int) string { return fmt.Sprint("worker-", number) }

// employ starts a worker again whenever it is killed or gives up, as a supervisor would.
func (p *pipeline) employ(ctx context.Context, number int) {
	random := rand.New(rand.NewPCG(p.seed, uint64(1+number)))
	for ctx.Err() == nil {
		if err := p.work(ctx, workerName(number), random); err != nil {
			p.t.Logf("%s gives up: %v", workerName(number), err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// work is one life of a worker. Once that is killed, its client sends nothing more: no abort, and no leave.
func (p *pipeline) work(ctx context.Context, name string, random *rand.Rand) (err error) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	// With an instance id, the successor of a killed worker need not wait for its session to end.
	membership := kgo.InstanceID(name)
	if p.serverAssigns {
		membership = kgo.ServerSideBalancer()
	}
	session, err := kgo.NewGroupTransactSession(p.options(
		kgo.WithContext(ctx), kgo.Dialer(p.trap.dialer(byWorker)), kgo.TransactionalID(name), membership,
		kgo.ConsumerGroup(workersGroup), kgo.ConsumeTopics(inputsTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)...)
	if err != nil {
		return err
	}
	defer session.Close()

	// This fences the predecessor, whose open transaction may hold the group's offsets.
	_, _, err = session.Client().ProducerID(ctx)
	for err == nil && ctx.Err() == nil {
		if inputs := session.PollRecords(ctx, 50).Records(); len(inputs) > 0 {
			err = p.transact(ctx, session, inputs, random, kill)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (p *pipeline) transact(
	ctx context.Context, session *kgo.GroupTransactSession, inputs []*kgo.Record, random *rand.Rand, kill func(),
) error {
	if err := session.Begin(); err != nil {
		return err
	}
	attempt := p.book.beginAttempt()
	var results []*kgo.Record
	for _, input := range inputs {
		result := resultOf(placedRecord(input), attempt)
		results = append(results, &kgo.Record{Topic: resultsTopic, Key: []byte(result), Value: []byte(result)})
	}
	if err := session.ProduceSync(ctx, results...).FirstErr(); err != nil {
		return err
	}
	for _, result := range results {
		p.book.noteResult(attempt, placedRecord(result))
	}

	const ways = 40
	switch way := random.IntN(ways); {
	case way == 0:
		p.workerKills.Add(1)
		kill()
		return nil
	case way == 1:
		p.workerKills.Add(1)
		time.AfterFunc(time.Duration(random.IntN(10_000))*time.Microsecond, kill) // within its commit, with luck
		defer func() { <-ctx.Done() }()
	case way < ways/5:
		p.book.endAttempt(attempt, abortedOnPurpose)
		_, err := session.End(ctx, kgo.TryAbort)
		return err
	}

	p.book.endAttempt(attempt, undecided)
	isCommitted, err := session.End(ctx, kgo.TryCommit)
	switch {
	case err != nil:
	case isCommitted:
		p.book.endAttempt(attempt, committed)
		p.commits.Add(1)
	default:
		p.book.endAttempt(attempt, aborted)
	}
	return err
}

// watch takes the results as a member of a share group, and accepts each.
func (p *pipeline) watch(ctx context.Context, _ int) {
	var failures atomic.Int64
	onAnswer := kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
		for _, result := range results {
			if result.Err != nil {
				failures.Add(1)
			}
		}
	})
	cl, err := kgo.NewClient(p.options(kgo.ShareGroup(watchersGroup), kgo.ConsumeTopics(resultsTopic), onAnswer)...)
	if err != nil {
		p.t.Error(err)
		return
	}
	defer cl.Close()
	for ctx.Err() == nil {
		records := cl.PollFetches(ctx).Records()
		failuresBefore := failures.Load()
		for _, record := range records {
			record.Ack(kgo.AckAccept)
		}
		isAccepted := cl.FlushAcks(ctx) == nil && failures.Load() == failuresBefore
		for _, record := range records {
			p.book.noteWatched(placedRecord(record), isAccepted)
		}
	}
}

func placedRecord(record *kgo.Record) placed {
	return placed{string(record.Value), record.Partition, record.Offset}
}

// fetchAll reads a topic through Kafka, up to the true end of each partition.
func fetchAll(t *testing.T, options []kgo.Opt, topic string) (all []placed) {
	ctx, cancel := context.WithTimeout(t.Context(), maxWait)
	defer cancel()
	// Where the last offsets have no records, a control record shows the end.
	cl, err := kgo.NewClient(append(options, kgo.ConsumeTopics(topic), kgo.KeepControlRecords())...)
	check(t, err)
	defer cl.Close()
	ends, err := kadm.NewClient(cl).ListEndOffsets(ctx, topic)
	check(t, err)
	check(t, ends.Error())

	unfinished := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unfinished[partition] = end.Offset
		}
	}
	for len(unfinished) > 0 {
		fetches := cl.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("%s is not read to the ends %v: %v", topic, unfinished, err)
		}
		for _, record := range fetches.Records() {
			if !record.Attrs.IsControl() {
				all = append(all, placedRecord(record))
			}
			if record.Offset+1 >= unfinished[record.Partition] {
				delete(unfinished, record.Partition)
			}
		}
	}
	return all
}

func scanAll(t *testing.T, tandem *client.Client, log string) (all []placed) {
	for message, err := range tandem.Log(log).Scan(t.Context(), client.ReadOptions{}) {
		check(t, err)
		all = append(all, placed{string(message.Body), int32(message.Partition), message.Offset})
	}
	return all
}
