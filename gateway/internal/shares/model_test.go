package shares_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

const (
	partitions    = 2
	deliveryLimit = 3
	lock          = 30 * time.Second
	queueName     = "jobs~~share.g"
)

type admin struct{}

func (admin) Token() string             { return "admin" }
func (admin) IsAdmin() bool             { return true }
func (admin) CheckView(string) error    { return nil }
func (admin) CheckPublish(string) error { return nil }
func (admin) CheckConsume(string) error { return nil }
func (admin) CheckManage(string) error  { return nil }

type state int

const (
	available state = iota
	acquired
	accepted
	dead
)

// record is what the model knows of one offset.
type record struct {
	state      state
	deliveries int
	holder     string
	until      time.Duration
}

func (r *record) giveBack() {
	r.state = available
	if r.deliveries >= deliveryLimit {
		r.state = dead
	}
}

// machine is a real share group beside a model of it, which has a record for each offset of each partition.
type machine struct {
	*bridge.Bridge
	t     *rapid.T
	dir   string
	clock *clocktest.Clock
	log   uint64

	records  [partitions][]*record
	earliest [partitions]int64
	// epochs has the next epoch of each member's session.
	epochs map[string]int32
}

func TestAShareGroupMatchesItsModel(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		m := &machine{t: rt, dir: t.TempDir(), clock: clocktest.New()}
		m.open()
		defer m.close()
		m.do(func(tx *store.Tx) error {
			if _, err := m.Logs.Put(tx, parse[api.LogEdit](m, `{"name":"jobs","partitions":2}`)); err != nil {
				return err
			}
			log, _ := m.Logs.Find("jobs")
			m.log = uint64(log.ID)
			changes := map[string]*string{
				"share.delivery.count.limit": new(strconv.Itoa(deliveryLimit)),
				"share.session.timeout.ms":   new("3600000"),
			}
			request := &protoapi.AlterGroupConfigsRequest{Group: "g", Changes: changes}
			_, err := m.Shares.AlterConfigs(tx, admin{}, request)
			return err
		})
		m.seekTo(0, 0)

		rt.Repeat(map[string]func(*rapid.T){
			"publish": m.publish, "fetch": m.fetch, "fetch again": m.fetch,
			"settle": m.settle, "settle again": m.settle, "disturb": m.disturb, "": m.check,
		})
	})
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) do(act func(*store.Tx) error) {
	m.t.Helper()
	m.must(m.Store.Do(act))
}

func parse[R any](m *machine, text string) *R {
	request := new(R)
	m.must(api.Bind([]byte(text), request, m.Limits))
	return request
}

func (m *machine) open() {
	s, err := store.Open(store.Options{Dir: m.dir, Clock: m.clock})
	m.must(err)
	m.Bridge, err = bridge.Open(s, core.DefaultLimits())
	m.must(err)
	m.epochs = map[string]int32{}
}

func (m *machine) close() {
	m.Close()
	m.must(m.Store.Close())
}

func (m *machine) each(visit func(partition int, offset int64, r *record)) {
	for partition, records := range m.records {
		for offset, r := range records {
			visit(partition, int64(offset), r)
		}
	}
}

func (m *machine) drawPartition() int { return rapid.IntRange(0, partitions-1).Draw(m.t, "partition") }

func (m *machine) drawMember() string {
	return rapid.SampledFrom([]string{"a", "b"}).Draw(m.t, "member")
}

func (m *machine) publish(t *rapid.T) {
	m.must(m.append(rapid.SliceOfN(rapid.IntRange(0, partitions-1), 1, 8).Draw(t, "partitions")...).Wait())
}

// burst publishes messages that each have their own time. They make more parcels than a queue keeps in memory.
func (m *machine) burst() {
	var last store.Ticket
	for i := range 2 * core.WindowParcels {
		m.clock.Advance(time.Microsecond)
		last = m.append(i % partitions)
	}
	m.must(last.Wait())
}

func (m *machine) append(to ...int) store.Ticket {
	var messages []string
	for _, partition := range to {
		messages = append(messages,
			fmt.Sprintf(`{"partition":%d,"text":"%[1]d/%d"}`, partition, len(m.records[partition])))
		m.records[partition] = append(m.records[partition], &record{})
	}
	request := parse[api.BatchRequest](m, `{"name":"jobs","messages":[`+strings.Join(messages, ",")+`]}`)
	done, err := m.Publish(api.LogMode, request)
	m.must(err)
	return done.Ticket
}

// session returns the id of a member's next request.
func (m *machine) session(member string) protoapi.ShareSession {
	m.epochs[member]++
	return protoapi.ShareSession{Group: "g", Member: member, Epoch: m.epochs[member] - 1}
}

func (m *machine) fetch(t *rapid.T) {
	member := m.drawMember()
	wanted := rapid.SampledFrom([][]int{{0, 1}, {0}, {1}}).Draw(t, "partitions")
	request := &protoapi.ShareFetchRequest{Connection: member}
	request.Max = rapid.SampledFrom([]int{1, 2, 5, 100, 300}).Draw(t, "max")
	request.Session = m.session(member)
	request.Added = []protoapi.SharePartitions{{Log: m.log, Partitions: wanted}}
	if len(wanted) == 1 {
		request.Forgotten = []protoapi.SharePartitions{{Log: m.log, Partitions: []int{1 - wanted[0]}}}
	}
	isAvailable := func(partition int, offset int64, r *record) bool {
		return r.state == available && offset >= m.earliest[partition] && slices.Contains(wanted, partition)
	}
	count := 0
	m.each(func(partition int, offset int64, r *record) {
		if isAvailable(partition, offset, r) {
			count++
		}
	})

	finish, err := m.Shares.Fetch(admin{}, request)
	m.must(err)
	answer, err := finish(t.Context())
	m.must(err)
	if got := answer.Len(); got > request.Max || got == 0 && count > 0 || answer.Failures != nil {
		t.Fatalf("got %d of %d messages, and the failures %v", got, count, answer.Failures)
	}
	var last [partitions]int64
	for _, run := range answer.Runs {
		for offset, got := range run.All {
			r := m.records[run.Partition][offset]
			isRight := string(got.Body) == fmt.Sprintf("%d/%d", run.Partition, offset) && run.Attempt == r.deliveries+1
			if !isRight || !isAvailable(run.Partition, offset, r) || offset < last[run.Partition] {
				t.Fatalf("got %s at offset %d of %+v, and the model has %+v", got.Body, offset, run, r)
			}
			last[run.Partition] = offset
			*r = record{state: acquired, deliveries: run.Attempt, holder: member, until: m.clock.Uptime() + lock}
		}
	}
}

// settle gives verdicts on a range that mostly starts at a message that is held.
func (m *machine) settle(t *rapid.T) {
	partition := m.drawPartition()
	records := m.records[partition]
	first := slices.IndexFunc(records, func(r *record) bool { return r.state == acquired })
	if first < 0 {
		t.Skip()
	}
	member := records[first].holder
	first += rapid.IntRange(0, 1).Draw(t, "skipped")
	verdicts := rapid.SliceOfN(rapid.ByteRange(protoapi.Missing, protoapi.Renew), 1, 3).Draw(t, "verdicts")

	isHeld := func(offset int) bool {
		return offset < len(records) && records[offset].state == acquired && records[offset].holder == member
	}
	isValid := true
	for i, verdict := range verdicts {
		isValid = isValid && (isHeld(first+i) || verdict == protoapi.Missing || int64(first+i) < m.earliest[partition])
	}
	ranges := []protoapi.VerdictRange{{First: int64(first), Last: int64(first + len(verdicts) - 1), Verdicts: verdicts}}
	request := &protoapi.ShareAckRequest{Session: m.session(member), MayRenew: true}
	request.Acks = []protoapi.ShareAcks{{Log: m.log, Partition: partition, Ranges: ranges}}
	var answer *protoapi.ShareAckAnswer
	m.do(func(tx *store.Tx) (err error) {
		answer, err = m.Shares.Acknowledge(tx, admin{}, request)
		return err
	})
	if got := answer.Errs[0]; isValid && got != nil || !isValid && reason.Of(got) != reason.InvalidRecordState {
		t.Fatalf("got %v for %+v", got, request)
	}

	for i, verdict := range verdicts {
		if !isValid || !isHeld(first+i) {
			continue
		}
		switch r := records[first+i]; verdict {
		case protoapi.Accept:
			r.state = accepted
		case protoapi.Release:
			r.giveBack()
		case protoapi.Renew:
			r.until = m.clock.Uptime() + lock
		default:
			r.state = dead
		}
	}
}

// disturb does one of the things that are rarer than fetching and settling.
func (m *machine) disturb(t *rapid.T) {
	actions := []func(){m.wait, m.burst, m.disconnect, m.disconnect, m.redrive, m.truncate, m.seek, m.restart}
	actions[rapid.IntRange(0, len(actions)-1).Draw(t, "disturbance")]()
}

func (m *machine) wait() {
	m.clock.Advance(lock / 2)
	m.each(func(_ int, _ int64, r *record) {
		if r.state == acquired && r.until <= m.clock.Uptime() {
			r.giveBack()
		}
	})
}

func (m *machine) disconnect() {
	member := m.drawMember()
	m.do(func(tx *store.Tx) error {
		_, err := m.Shares.Disconnect(tx, &protoapi.ShareDisconnectRequest{Connection: member})
		return err
	})
	delete(m.epochs, member)
	m.each(func(_ int, _ int64, r *record) {
		if r.state == acquired && r.holder == member {
			r.giveBack()
		}
	})
}

func (m *machine) redrive() {
	_, err := m.Queues.Redrive(m.t.Context(), &api.RedriveRequest{Target: api.Target{Name: queueName}})
	m.must(err)
	m.each(func(_ int, _ int64, r *record) {
		if r.state == dead {
			*r = record{}
		}
	})
}

func (m *machine) drawOffset(partition int) int64 {
	return rapid.Int64Range(m.earliest[partition], int64(len(m.records[partition]))).Draw(m.t, "offset")
}

func (m *machine) truncate() {
	partition := m.drawPartition()
	m.earliest[partition] = m.drawOffset(partition)
	request := &api.TruncateRequest{Target: api.Target{Name: "jobs"}, Partition: &partition}
	request.Before = api.Position(strconv.FormatInt(m.earliest[partition], 10))
	_, err := m.Logs.Truncate(request)
	m.must(err)
	m.must(m.Tidy())
}

func (m *machine) seek() {
	partition := m.drawPartition()
	m.seekTo(partition, m.drawOffset(partition))
}

func (m *machine) seekTo(partition int, to int64) {
	seek := protoapi.ShareSeek{Log: "jobs", Partitions: []int{partition}, Offsets: []int64{to}}
	m.do(func(tx *store.Tx) error {
		_, err := m.Shares.Seek(tx, admin{}, &protoapi.ShareSeekRequest{Group: "g", Logs: []protoapi.ShareSeek{seek}})
		return err
	})
	clear(m.epochs)
	m.each(func(_ int, _ int64, r *record) {
		if r.state == acquired {
			r.giveBack()
		}
	})
	for offset, r := range m.records[partition] {
		*r = record{}
		if int64(offset) < to {
			r.state = accepted
		}
	}
}

func (m *machine) restart() {
	m.close()
	m.open()
	m.each(func(_ int, _ int64, r *record) {
		if r.state == acquired {
			*r = record{deliveries: min(r.deliveries, deliveryLimit-1)}
		}
	})
}

// check compares the group's offsets and its dead letters with the model.
func (m *machine) check(t *rapid.T) {
	m.do(func(tx *store.Tx) error {
		m.Queues.Tick(tx)
		return nil
	})
	m.must(m.Followers.Trim())
	starts := []int64{int64(len(m.records[0])), int64(len(m.records[1]))}
	lags := make([]int64, partitions)
	var wantDead, gotDead []string
	m.each(func(partition int, offset int64, r *record) {
		switch {
		case offset < m.earliest[partition] || r.state == accepted:
		case r.state == dead:
			wantDead = append(wantDead, fmt.Sprintf("%d/%d", partition, offset))
		default:
			starts[partition] = min(starts[partition], offset)
			lags[partition]++
		}
	})

	offsets, err := m.Shares.Offsets(t.Context(), admin{}, &protoapi.ShareOffsetsRequest{Group: "g", All: true})
	m.must(err)
	if got := offsets.Logs[0]; !slices.Equal(got.Starts, starts) || !slices.Equal(got.Lags, lags) {
		t.Fatalf("got %+v, want starts %v and lags %v", got, starts, lags)
	}
	peeked, err := m.Queues.Peek(&api.PeekRequest{Target: api.Target{Name: queueName}, State: api.Dead, Max: 10_000})
	m.must(err)
	for d := range peeked.All {
		gotDead = append(gotDead, fmt.Sprintf("%d/%d", d.Standing.Origin.Partition, d.Standing.Origin.Offset))
	}
	slices.Sort(gotDead)
	slices.Sort(wantDead)
	if !slices.Equal(gotDead, wantDead) {
		t.Fatalf("%v are dead, want %v", gotDead, wantDead)
	}
}
