package store

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

const (
	modelKeys = 40
	// versionKey counts the transactions, and so tells which of them a power cut has spared.
	versionKey = 1000
)

// model is what the store should hold after one transaction.
type model struct {
	plain, bodies map[int]string
	// floor is where the body keys that were not dropped start.
	floor int
}

type pinned struct {
	snapshot *Snapshot
	model    model
}

// modelRun runs the store beside its model.
type modelRun struct {
	*rig
	// history has a model for each transaction, and tickets that transaction's ticket.
	history []model
	tickets []Ticket
	pins    []pinned
}

func TestStoreMatchesItsModel(t *testing.T) {
	newDir := t.TempDir
	rapid.Check(t, func(t *rapid.T) {
		x := &modelRun{history: []model{{plain: map[int]string{}, bodies: map[int]string{}}}, tickets: []Ticket{{}}}
		x.rig = startRig(t, newDir(), func(o *Options) {
			o.SegmentBytes = int64(rapid.IntRange(4, 16).Draw(t, "segment KiB")) << 10
			o.CheckpointBytes = rapid.SampledFrom([]int{500, 4000, 1 << 20}).Draw(t, "checkpoint bytes")
		})
		defer func() { x.kill() }()
		actions := map[string]func(*rapid.T){
			"checkpoint": func(*rapid.T) { x.must(x.Checkpoint()) },
			"wait":       func(*rapid.T) { x.clock.Advance(sparseGrace/2 + time.Second) },
			"read": func(*rapid.T) {
				x.settle()
				x.pin()
				x.check(x.pins[len(x.pins)-1])
			},
			"pin":     func(*rapid.T) { x.pin() },
			"reclaim": x.reclaimAll,
			"stop":    x.stop,
		}
		for i := range 6 {
			actions[fmt.Sprint("change ", i)] = x.change
		}
		t.Repeat(actions)
		x.reclaimAll(t)
	})
}

func (x *modelRun) now() model { return x.history[len(x.history)-1] }

func (x *modelRun) settle() { x.must(x.tickets[len(x.tickets)-1].Wait()) }

func (x *modelRun) change(t *rapid.T) { x.must(x.tryChange(t)) }

// tryChange runs one transaction of several steps, and does not wait for its sync.
func (x *modelRun) tryChange(t *rapid.T) error {
	m := model{plain: maps.Clone(x.now().plain), bodies: maps.Clone(x.now().bodies), floor: x.now().floor}
	m.plain[versionKey] = strconv.Itoa(len(x.history))
	steps := []func(*Tx){put(versionKey, m.plain[versionKey])}
	for range rapid.IntRange(1, 8).Draw(t, "steps") {
		steps = append(steps, m.step(t))
	}
	ticket, err := x.Update(func(tx *Tx) error {
		for _, step := range steps {
			step(tx)
		}
		return nil
	})
	if err == nil {
		x.history = append(x.history, m)
		x.tickets = append(x.tickets, ticket)
	}
	return err
}

// step changes the model, and returns the same change for the store.
func (m *model) step(t *rapid.T) func(*Tx) {
	n := rapid.IntRange(0, modelKeys).Draw(t, "key")
	other := rapid.IntRange(0, modelKeys).Draw(t, "other key")
	_, exists := m.plain[n]
	_, held := m.bodies[m.floor+n]
	shared, canShare := m.bodies[m.floor+other]
	kinds := []string{"body", "put", "body", "delete", "share", "body", "scan", "drop"}
	kind := rapid.SampledFrom(kinds).Draw(t, "step")
	switch {
	case kind == "put":
		value := strings.Repeat(m.plain[versionKey], other%3)
		m.plain[n] = value
		if !exists {
			return func(tx *Tx) { tx.Insert(plainKey(n), []byte(value)) }
		}
		return put(n, value)
	case kind == "delete":
		delete(m.plain, n)
		return func(tx *Tx) { tx.Delete(plainKey(n)) }
	case kind == "scan":
		return m.scanStep(n, other)
	case kind == "drop":
		// From 0, so that it overlaps the drops before it.
		m.floor += n % 8
		floor := m.floor
		maps.DeleteFunc(m.bodies, func(n int, _ string) bool { return n < floor })
		return func(tx *Tx) { tx.Drop(bodyKey(0), bodyKey(floor)) }
	case held:
		delete(m.bodies, m.floor+n)
		return release(m.floor + n)
	case kind == "share" && canShare:
		n = m.floor + n
		other = m.floor + other
		m.bodies[n] = shared
		return func(tx *Tx) { hold(tx, n, HeldBatch(tx.Get(bodyKey(other)))) }
	default:
		m.bodies[m.floor+n] = strings.Repeat(fmt.Sprint(m.plain[versionKey], ":", n, " "), 10*other)
		return publish(m.floor+n, m.bodies[m.floor+n])
	}
}

// scanStep reads staged keys. A mismatch stops the store, which the next action reports.
func (m *model) scanStep(from, most int) func(*Tx) {
	var want []string
	for _, n := range slices.Sorted(maps.Keys(m.plain)) {
		if n >= from && len(want) <= most {
			want = append(want, fmt.Sprint(n, "=", m.plain[n]))
		}
	}
	value, exists := m.plain[from]
	return func(tx *Tx) {
		var got []string
		tx.Scan(Key(testResource, 0, plainTable), plainKey(from), func(key string, value []byte) bool {
			got = append(got, fmt.Sprint(KeyNumber(key, 0), "=", string(value)))
			return len(got) <= most
		})
		if one := tx.Get(plainKey(from)); !slices.Equal(got, want) || string(one) != value || (one != nil) != exists {
			tx.Must(fmt.Errorf("from key %d the writer gets %q and scans %q, want %q", from, one, got, want))
		}
	}
}

// pin takes a snapshot, which must show a whole transaction and none older than the last that was confirmed.
func (x *modelRun) pin() {
	confirmed := len(x.tickets) - 1
	for !x.tickets[confirmed].Done() || x.tickets[confirmed].Wait() != nil {
		confirmed--
	}
	s := x.Snapshot()
	value, err := s.Get(plainKey(versionKey))
	version, _ := strconv.Atoi(string(value))
	if err != nil || version < confirmed || version >= len(x.history) {
		x.t.Fatalf("a snapshot shows transaction %d with error %v, and transaction %d was confirmed",
			version, err, confirmed)
	}
	x.pins = append(x.pins, pinned{s, x.history[version]})
}

func (x *modelRun) check(p pinned) {
	x.expectIn(p.snapshot, plainTable, p.model.plain)
	bodies, err := contents(p.snapshot, bodyTable)
	maps.DeleteFunc(bodies, func(n int, _ string) bool { return n < p.model.floor })
	if err != nil || !maps.Equal(bodies, p.model.bodies) {
		x.t.Fatalf("the bodies are %.12v with error %v, want %.12v", bodies, err, p.model.bodies)
	}
}

func (x *modelRun) unpin() {
	for _, p := range x.pins {
		x.check(p)
		p.snapshot.Close()
	}
	x.pins = nil
}

// stop ends the store in one of several ways, and goes on from what it recovers.
func (x *modelRun) stop(t *rapid.T) {
	x.unpin()
	nth := rapid.IntRange(1, 12).Draw(t, "call")
	seed := rapid.Uint64().Draw(t, "seed")
	runIntoFault := func() {
		for x.tryChange(t) == nil && x.tickets[len(x.tickets)-1].Wait() == nil {
			if seed%2 == 0 {
				_ = x.Reclaim() // a fault here fails the next change too
			}
		}
	}
	switch rapid.SampledFrom([]string{"cut later", "cut now", "failed sync", "kill", "close"}).Draw(t, "how") {
	case "cut later":
		x.disk.CutPowerAt(nth, seed)
		runIntoFault()
	case "cut now":
		x.disk.CutPowerUnevenly(seed)
	case "failed sync":
		x.disk.FailSync(nth)
		runIntoFault()
	case "close":
		x.must(x.Close())
		x.settle()
	}
	x.kill()
	x.open()
	x.pin()
	version, _ := strconv.Atoi(x.pins[0].model.plain[versionKey])
	x.history = x.history[:version+1]
	x.tickets = make([]Ticket, version+1)
	x.unpin()
}

// reclaimAll checks the store's books: references, usage, and which files are left.
func (x *modelRun) reclaimAll(*rapid.T) {
	x.must(x.Reclaim())
	x.unpin()
	// The background must not move anything between the checkpoint and the look at the files.
	x.reclaimMu.Lock()
	defer x.reclaimMu.Unlock()
	x.must(x.Checkpoint())
	x.expect(bodyTable, x.now().bodies)

	refs := map[BatchID]int{}
	usage := map[uint64]schema.Usage{}
	files := x.disk.Files()
	s := x.Snapshot()
	defer s.Close()
	each := func(prefix string, visit func(number uint64, value []byte)) {
		x.must(s.Scan(prefix, "", func(key string, value []byte) bool {
			visit(KeyNumber(key, 0), value)
			return true
		}))
	}
	each(Key(testResource, 0, bodyTable), func(_ uint64, value []byte) { refs[HeldBatch(value)]++ })
	each(Key(schema.LocalResource, 0, schema.TableBatch), func(id uint64, _ []byte) {
		l, err := s.view.Locate(id)
		if err != nil || l.Refs != refs[BatchID(id)] {
			x.t.Fatalf("batch %d counts %d references with error %v, and %d keys hold it",
				id, l.Refs, err, refs[BatchID(id)])
		}
		sum := usage[l.Segment]
		usage[l.Segment] = schema.Usage{Batches: sum.Batches + 1, Bytes: sum.Bytes + int64(l.Bytes)}
	})
	each(Key(schema.LocalResource, 0, schema.TableSegment), func(segment uint64, value []byte) {
		var stored schema.Usage
		if !stored.Decode(value) || stored != usage[segment] {
			x.t.Fatalf("segment %d records %+v and holds %+v", segment, stored, usage[segment])
		}
		delete(files, x.segments.Path(segment))
	})
	if len(files) > 1 {
		x.t.Fatalf("these segments hold nothing live: %v", slices.Sorted(maps.Keys(files)))
	}
}
