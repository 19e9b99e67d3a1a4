package producers

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/seedtest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/gateway/internal/groups"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

const timeout = time.Minute

func TestMain(m *testing.M) { seedtest.Main(m, 15, 150) }

func TestAStoredProducerIsThatOfEachPinnedRelease(t *testing.T) {
	compattest.KeepsJSON[store.Definition[record]](t, "producer")
}

// token is a named token that may do everything.
type token string

func (t token) Token() string           { return string(t) }
func (token) IsAdmin() bool             { return false }
func (token) CheckView(string) error    { return nil }
func (token) CheckPublish(string) error { return nil }
func (token) CheckConsume(string) error { return nil }
func (token) CheckManage(string) error  { return nil }

const owner = token("owner")

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig is a coordinator on a real store, with the logs "a" and "b". No timer runs unless the test calls it.
type rig struct {
	failer
	*Coordinator
	dir   string
	clock *clocktest.Clock
	disk  *storetest.Disk
}

func newRig(t *testing.T) *rig {
	r := startRig(t, t.TempDir())
	t.Cleanup(r.stop)
	return r
}

func startRig(t failer, dir string) *rig {
	r := &rig{failer: t, dir: dir, clock: clocktest.New(), disk: storetest.NewDisk()}
	r.start()
	r.createLog("a", 1)
	r.createLog("b", 1)
	return r
}

func (r *rig) start() {
	s, err := store.Open(store.Options{Dir: r.dir, Clock: r.clock, FS: r.disk})
	r.must(err)
	limits := core.DefaultLimits()
	r.must(s.Load(func(tx *store.Tx) error {
		logs, err := logmode.Open(tx, s, &limits)
		if err != nil {
			return err
		}
		consumers, err := groups.Open(tx, s, logs, &limits)
		if err != nil {
			return err
		}
		r.Coordinator, err = Open(tx, s, logs, consumers)
		return err
	}))
}

func (r *rig) stop() { r.must(r.store.Close()) }

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// want checks that err has a reason, or is nil if that is empty.
func (r *rig) want(err error, why reason.Reason) {
	r.Helper()
	if err == nil && why != "" || err != nil && (why == "" || reason.Of(core.AsError(err)) != why) {
		r.Fatalf("got the error %v, want the reason %q", err, why)
	}
}

func (r *rig) locked(step func(*store.Tx)) {
	r.Helper()
	r.must(r.store.Do(func(tx *store.Tx) error {
		step(tx)
		return nil
	}))
}

func (r *rig) createLog(name string, partitions int) {
	edit := &api.LogEdit{}
	r.must(api.Bind(fmt.Appendf(nil, `{"partitions":%d}`, partitions), edit, new(core.DefaultLimits())))
	edit.Name = name
	r.must(r.store.Do(func(tx *store.Tx) error {
		_, err := r.logs.Put(tx, edit)
		return err
	}))
}

func anyToken(string) bool { return true }

func (r *rig) tryInit(id string, current *protoapi.Producer) (from protoapi.TransactionalProducer, err error) {
	request := &protoapi.InitProducerRequest{TransactionalID: id, Timeout: timeout, Current: current}
	err = r.store.Do(func(tx *store.Tx) error {
		producer, err := r.Init(tx, owner, request, anyToken)
		if err == nil {
			from = protoapi.TransactionalProducer{TransactionalID: id, Producer: *producer}
		}
		return err
	})
	return from, err
}

func (r *rig) init(id string) protoapi.TransactionalProducer {
	r.Helper()
	from, err := r.tryInit(id, nil)
	r.must(err)
	return from
}

func (r *rig) add(from protoapi.TransactionalProducer, log string, partitions ...int32) error {
	request := &protoapi.AddPartitionsRequest{
		From: from, Logs: []protoapi.LogPartitions{{Log: log, Partitions: partitions}},
	}
	return r.store.Do(func(tx *store.Tx) error {
		outcomes, err := r.AddPartitions(tx, owner, request)
		if err == nil && outcomes.Errs[0] != nil {
			return outcomes.Errs[0]
		}
		return err
	})
}

func (r *rig) produce(from protoapi.TransactionalProducer, log string, sequence int32, text string) error {
	batch := protoapi.ProduceBatch{
		Log: protoapi.LogRef{Name: log}, Producer: from.Producer, Sequence: sequence, Transactional: true,
	}
	batch.Records.Append(core.Record{Kind: core.Text, Body: []byte(text)})
	request := &protoapi.ProduceRequest{TransactionalID: from.TransactionalID, Batches: []protoapi.ProduceBatch{batch}}
	answer, ticket, err := r.logs.Produce(owner, request, r.Coordinator, nil)
	r.must(errors.Join(err, ticket.Wait()))
	if err := answer.Results[0].Err; err != nil {
		return err
	}
	return nil
}

func (r *rig) finish(from protoapi.TransactionalProducer, commit bool) error {
	return r.store.Do(func(tx *store.Tx) error {
		_, err := r.End(tx, owner, &protoapi.EndTransactionRequest{From: from, Commit: commit})
		return err
	})
}

func (r *rig) tick() { r.locked(func(tx *store.Tx) { r.Tick(tx) }) }

// texts returns what a reader sees of a log.
func (r *rig) texts(log string) (texts []string) {
	r.must(r.logs.RemoveAborted())
	request := &api.ReadRequest{From: api.Earliest}
	request.Name = log
	request.Max = 1000
	reader, err := r.logs.NewReader(request)
	r.must(err)
	page, err := reader.Read(context.Background(), 0)
	r.must(err)
	for delivery := range page.All {
		texts = append(texts, string(delivery.Body))
	}
	return texts
}
