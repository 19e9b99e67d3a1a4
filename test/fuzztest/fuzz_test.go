package fuzztest

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "the seed of the first round, or 0 for a fresh one")
	roundsFlag = flag.Int("rounds", 0, "run that many long rounds in place of the short one")
	setupFlag  = flag.String("setup", "", "give every long round this setup: default, widest or cluster")
)

const (
	shortRound = 2500
	longRound  = 6000
	// atOnce is how many copies of a request are under way together.
	atOnce = 16
	// largestRoom leaves some of a request's 8 MiB to its other fields.
	largestRoom = 7 << 20
)

// subscribe is the one operation that is not in the table, since only a WebSocket has it.
var subscribe = &gateway.Operation{Name: "subscribe", Request: reflect.TypeFor[api.SubscribeRequest]()}

// setups are taken in turn. The widest keeps the default size of a request, so that it runs in a few hundred megabytes.
func setups() []setup {
	usual, widest := core.DefaultLimits(), core.WidestLimits()
	widest.RequestBytes = usual.RequestBytes
	widest.AnswerBytes = usual.AnswerBytes
	widest.MessageBytes = usual.MessageBytes
	widest.InFlightBytes, widest.Wait, widest.ClientTimeout = usual.InFlightBytes, usual.Wait, usual.ClientTimeout
	widest.MemoryBytes = usual.MemoryBytes
	all := []setup{{"default", usual, 1}, {"widest", widest, 1}, {"cluster", usual, 3}}
	return slices.DeleteFunc(all, func(s setup) bool { return *setupFlag != "" && s.name != *setupFlag })
}

// tally is what all rounds have done.
type tally struct {
	sent, accepted int
	// successes counts the accepted requests by operation, by protocol, and by the kinds of harvested value in them.
	successes map[string]int
	heap      int64
	stalls    map[string]stall
}

func (t *tally) count(r *request, a answer) {
	t.sent++
	if a.kind != "" {
		return
	}
	t.accepted++
	for _, what := range append([]string{r.op.Name, protocols[r.protocol]}, r.harvested...) {
		t.successes[what]++
	}
}

// lacking lists what has yet to succeed.
func (t *tally) lacking(ops []*gateway.Operation) []string {
	wanted := append([]string{"receipts", "cursor"}, protocols...)
	for _, op := range ops {
		// Only a dead node can be removed, and no round has one.
		if op.Name != "cluster.remove" {
			wanted = append(wanted, op.Name)
		}
	}
	return slices.DeleteFunc(wanted, func(what string) bool { return t.successes[what] > 0 })
}

func TestExtremeOperationsLeaveTheServerUpAndWithinItsBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves hundreds of megabytes")
	}
	seed, all := *seedFlag, setups()
	if len(all) == 0 {
		t.Fatalf("there is no setup %q", *setupFlag)
	}
	if seed == 0 {
		seed = rand.Uint64N(1 << 32)
	}
	total := &tally{successes: map[string]int{}, stalls: map[string]stall{}}
	for n := range max(1, *roundsFlag) {
		s, seed := all[n%len(all)], seed+uint64(n)
		t.Run(fmt.Sprintf("%s,seed=%d", s.name, seed), func(t *testing.T) {
			f := &fuzzer{round: startRound(t, s, total), random: rand.New(rand.NewPCG(seed, 0)), long: *roundsFlag > 0}
			f.run()
		})
	}
	t.Logf("%d of %d operations succeeded; with default limits the live heap was at most %s above its level at rest",
		total.accepted, total.sent, core.RoundSize(total.heap))
	if total.accepted < total.sent/2 {
		t.Error("most requests were refused, so they proved little")
	}
	reportStalls(t, total.stalls)
}

// fuzzer makes the choices of one round.
type fuzzer struct {
	*round
	random *rand.Rand
	long   bool
	ops    []*gateway.Operation
}

func (f *fuzzer) run() {
	f.ops = append(slices.Clone(f.node.Operations()), subscribe)
	// An operation is drawn as often as it has fields.
	var weighted []*gateway.Operation
	for _, op := range f.ops {
		weighted = append(weighted, slices.Repeat([]*gateway.Operation{op}, 1+countFields(op.Request))...)
	}
	length := shortRound
	if f.long {
		length = longRound
	}
	const restarts = 3
	for range restarts {
		for end := f.tally.sent + length/restarts; f.tally.sent < end; {
			f.step(pick(f.random, weighted...))
		}
		// What was stored under wider limits must load under the default ones too.
		if f.limits != core.DefaultLimits() {
			f.restart(core.DefaultLimits())
		}
		f.restart(f.limits)
	}
	f.catchUp()
	f.passTime(48 * time.Hour)
	f.finish()
}

// catchUp goes on with ordinary requests until everything has succeeded, so that chance does not decide whether the
// test passes.
func (f *fuzzer) catchUp() {
	const mostRequests = 20_000
	for end := f.tally.sent + mostRequests; ; {
		lacking := f.tally.lacking(f.ops)
		if len(lacking) == 0 {
			return
		}
		if f.tally.sent > end {
			f.Fatalf("these never succeeded, so values_test.go must say more about them: %v", lacking)
		}
		f.send(f.ordinary(pick(f.random, f.ops...)))
		for _, op := range f.ops {
			if op.Name == lacking[0] {
				f.send(f.ordinary(op))
			}
		}
	}
}

func countFields(t reflect.Type) (count int) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t == reflect.TypeFor[core.Batch]() || t == reflect.TypeFor[api.OneMessage]() {
		t = reflect.TypeFor[message]()
	}
	if t.Kind() != reflect.Struct {
		return 0
	}
	for _, f := range fieldsOf(t) {
		count += 1 + countFields(f.kind)
	}
	return count
}

func (f *fuzzer) recipe(op *gateway.Operation) recipe {
	rooms := []int{16 << 10, 16 << 10, 512 << 10, 3 << 19}
	if f.long {
		rooms = append(rooms, 16<<10, 64<<10, largestRoom)
	}
	r := recipe{
		op:        op,
		seed:      f.random.Uint64(),
		extremes:  map[string]int{},
		filler:    pick(f.random, fillers...),
		room:      pick(f.random, rooms...),
		protocol:  f.random.IntN(len(protocols)),
		inQuery:   f.random.IntN(2) == 0,
		withToken: f.random.IntN(8) == 0,
	}
	// A filler that grows when it is sent must leave the request within its room.
	r.room = r.room * len(r.filler) / len(escaper.Replace(r.filler))
	if op == subscribe {
		r.protocol = overSocket
	}
	return r
}

func (f *fuzzer) build(r recipe) *request { return r.build(f.known, f.limits) }

// ordinary makes a request, after an attempt to get what that needs.
func (f *fuzzer) ordinary(op *gateway.Operation) *request {
	r := f.recipe(op)
	for _, noun := range f.build(r).missing {
		// With one seed, the suppliers name the same things.
		seed := f.random.Uint64()
		for _, name := range suppliersOf(noun) {
			if at := slices.IndexFunc(f.ops, func(op *gateway.Operation) bool { return op.Name == name }); at >= 0 {
				supplier := f.recipe(f.ops[at])
				supplier.seed = seed
				f.send(f.build(supplier))
			}
		}
	}
	return f.build(r)
}

// step sends an ordinary request, and may go on from it to an extreme one, and to many of those at once.
func (f *fuzzer) step(op *gateway.Operation) {
	r := f.ordinary(op)
	accepted := f.send(r) > 0
	if accepted && f.random.IntN(3) == 0 {
		r = f.escalate(r)
	}
	if accepted && f.random.IntN(40) == 0 {
		f.flood(r)
	}
	if f.random.IntN(100) == 0 {
		f.passTime(pick(f.random, time.Second, 5*time.Second, time.Minute, time.Hour))
	}
}

// escalate pushes some fields to their extremes one by one, and returns the last request that the server accepted.
// A field that was refused is tried again at the end, since another's change may have made room for it.
func (f *fuzzer) escalate(from *request) *request {
	const mostFields = 6
	paths := slices.Clone(from.paths)
	f.random.Shuffle(len(paths), reflect.Swapper(paths))
	paths = paths[:min(len(paths), mostFields)]
	try := func(path string, extreme int) bool {
		r := from.recipe
		r.extremes = maps.Clone(r.extremes)
		r.extremes[path] = extreme
		next := f.build(r)
		accepted := f.send(next) > 0
		if accepted {
			from = next
		}
		return accepted
	}
	var refused []string
	for _, path := range paths {
		// Mostly it is the largest of a field's extremes.
		if !try(path, pick(f.random, 0, 0, f.random.IntN(60))) {
			refused = append(refused, path)
		}
	}
	for _, path := range refused {
		if !try(path, 0) {
			try(path, 1+f.random.IntN(60))
		}
	}
	return from
}

// flood repeats a request through all protocols at once. In a long round a small one makes hundreds of whatever it
// makes.
func (f *fuzzer) flood(model *request) {
	waves := 1
	if f.long && len(model.json) < 1<<10 && model.op.Method != http.MethodGet {
		waves = pick(f.random, 1, 4, 32)
	}
	for range waves {
		var requests []*request
		for i := range atOnce {
			r := model.recipe
			if r.op != subscribe {
				r.protocol = i % len(protocols)
			}
			requests = append(requests, f.build(r))
		}
		f.send(requests...)
	}
}
