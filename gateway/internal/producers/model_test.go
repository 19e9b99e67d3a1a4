package producers

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// instance is one run of a program, in one epoch.
type instance struct {
	protoapi.TransactionalProducer
	sequences map[string]int32
}

type modelTransaction struct {
	state protoapi.TransactionState
	logs  map[string]bool
}

// modelID is a transactional id.
type modelID struct {
	// instances has all that there have been, oldest first. live is the one that is not fenced, if any, and bumped the
	// one that has asked for its epoch.
	instances    []*instance
	live, bumped *instance
	// producerID is 0 while the id is not known.
	producerID int64
	last       *modelTransaction
	since      time.Duration
}

type modelRecord struct {
	text string
	of   *modelTransaction
}

type model struct {
	*rig
	ids     map[string]*modelID
	records map[string][]modelRecord
	// given has every producer id and epoch that has been given out.
	given map[protoapi.Producer]bool
}

func TestTheCoordinatorMatchesItsModel(t *testing.T) {
	t.Parallel()
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		x := &model{
			rig: startRig(t, newDir()), ids: map[string]*modelID{"p": {}, "q": {}},
			records: map[string][]modelRecord{}, given: map[protoapi.Producer]bool{},
		}
		defer x.stop()
		x.started("p", x.init("p"), nil)
		x.started("q", x.init("q"), nil)
		t.Repeat(map[string]func(*rapid.T){
			"add":          x.addLog,
			"add more":     x.addLog,
			"produce":      x.send,
			"produce more": x.send,
			"end":          x.endOne,
			"disrupt":      x.disrupt,
		})
		x.wait(timeout)
		x.check()
	})
}

// draw mostly picks the newest instance. why is the reason for which its requests must be refused.
func (x *model) draw(t *rapid.T, fenced reason.Reason) (id *modelID, from *instance, why reason.Reason) {
	id = x.ids[rapid.SampledFrom([]string{"p", "q"}).Draw(t, "id")]
	back := rapid.SampledFrom([]int{1, 1, 1, 1, 1, 2, 3}).Draw(t, "back")
	from = id.instances[max(0, len(id.instances)-back)]
	if from.Producer.ID != id.producerID {
		why = reason.WrongProducerID
	} else if from != id.live {
		why = fenced
	}
	return id, from, why
}

func drawLog(t *rapid.T) string { return rapid.SampledFrom([]string{"a", "b"}).Draw(t, "log") }

func (id *modelID) isOpen() bool { return id.last.state == protoapi.TransactionOpen }

func (x *model) started(name string, from protoapi.TransactionalProducer, bumped *instance) {
	if x.given[from.Producer] {
		x.Fatalf("%+v is given out twice", from.Producer)
	}
	x.given[from.Producer] = true
	id := x.ids[name]
	if id.last != nil && id.isOpen() {
		id.last.state = protoapi.TransactionAborted
	}
	id.live = &instance{from, map[string]int32{}}
	id.bumped = bumped
	id.instances = append(id.instances, id.live)
	id.producerID = from.Producer.ID
	id.last = &modelTransaction{state: protoapi.TransactionNone}
	id.since = x.clock.Uptime()
}

func (x *model) bump(t *rapid.T) {
	id, from, why := x.draw(t, reason.ProducerFenced)
	got, err := x.tryInit(from.TransactionalID, &from.Producer)
	switch {
	case why == "" || id.producerID == 0:
		x.must(err)
		x.started(from.TransactionalID, got, from)
	case from == id.bumped:
		if err != nil || got != id.live.TransactionalProducer {
			t.Fatalf("a repeated request gets %+v and the error %v", got, err)
		}
	default:
		x.want(err, reason.ProducerFenced)
	}
}

func (x *model) addLog(t *rapid.T) {
	id, from, why := x.draw(t, reason.ProducerFenced)
	log := drawLog(t)
	x.want(x.add(from.TransactionalProducer, log, 0), why)
	if why != "" {
		return
	}
	if !id.isOpen() {
		id.last = &modelTransaction{state: protoapi.TransactionOpen, logs: map[string]bool{}}
		id.since = x.clock.Uptime()
	}
	id.last.logs[log] = true
}

func (x *model) send(t *rapid.T) {
	id, from, why := x.draw(t, reason.OldProducerEpoch)
	log := drawLog(t)
	if why == "" && (!id.isOpen() || !id.last.logs[log]) {
		why = reason.TransactionState
	}
	text := strconv.Itoa(len(x.records[log]))
	x.want(x.produce(from.TransactionalProducer, log, from.sequences[log], text), why)
	if why == "" {
		from.sequences[log]++
		x.records[log] = append(x.records[log], modelRecord{text, id.last})
	}
}

func (x *model) endOne(t *rapid.T) {
	id, from, why := x.draw(t, reason.ProducerFenced)
	commit := rapid.Bool().Draw(t, "commit")
	if why == "" && id.isOpen() {
		id.last.state = outcome(commit)
		id.since = x.clock.Uptime()
	}
	if why == "" && id.last.state != outcome(commit) {
		why = reason.TransactionState
	}
	x.want(x.finish(from.TransactionalProducer, commit), why)
	x.check()
}

func (x *model) disrupt(t *rapid.T) {
	switch rapid.IntRange(0, 11).Draw(t, "how") {
	case 0, 1, 2:
		x.bump(t)
	case 3, 4:
		name := rapid.SampledFrom([]string{"p", "q"}).Draw(t, "id")
		x.started(name, x.init(name), nil)
	case 5:
		x.restart()
	case 6:
		x.wait(idExpiry / 2)
	default:
		x.wait(timeout / 2)
	}
	x.check()
}

func (x *model) wait(d time.Duration) {
	x.clock.Advance(d)
	x.tick()
	now := x.clock.Uptime()
	for _, id := range x.ids {
		if id.isOpen() && now-id.since >= timeout {
			id.last.state = protoapi.TransactionAborted
			id.since = now
			id.live, id.bumped = nil, nil
		} else if now-id.since >= idExpiry {
			id.producerID = 0
			id.live, id.bumped = nil, nil
		}
	}
}

func (x *model) check() {
	for log, records := range x.records {
		var want []string
		for _, record := range records {
			if record.of.state == protoapi.TransactionOpen {
				break
			}
			if record.of.state == protoapi.TransactionCommitted {
				want = append(want, record.text)
			}
		}
		if got := x.texts(log); !slices.Equal(got, want) {
			x.Fatalf("log %q shows %q, want %q", log, got, want)
		}
	}

	var want, got Stats
	wantParts, gotParts := 0, 0
	for _, id := range x.ids {
		if id.producerID != 0 {
			want.IDs++
		}
		if id.isOpen() {
			want.Open++
			want.Oldest = max(want.Oldest, x.clock.Uptime()-id.since)
			wantParts += len(id.last.logs)
		}
	}
	x.locked(func(tx *store.Tx) {
		got = x.Stats(tx)
		gotParts = x.openParts
	})
	if got != want || gotParts != wantParts {
		x.Fatalf("the coordinator counts %+v and %d parts, want %+v and %d", got, gotParts, want, wantParts)
	}
}
