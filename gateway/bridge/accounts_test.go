package bridge

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

type anyCaller struct{}

func (anyCaller) Token() string             { return "admin" }
func (anyCaller) IsAdmin() bool             { return true }
func (anyCaller) CheckView(string) error    { return nil }
func (anyCaller) CheckPublish(string) error { return nil }
func (anyCaller) CheckConsume(string) error { return nil }
func (anyCaller) CheckManage(string) error  { return nil }

// decide runs an operation of a coordinator, and does not wait for the disk.
func decide[R, A any](b testBridge, op func(*store.Tx, protoapi.Caller, *R) (*A, error), request *R) (a *A, err error) {
	_, err = b.Store.Update(func(tx *store.Tx) (err error) {
		a, err = op(tx, anyCaller{}, request)
		return err
	})
	return a, err
}

func (b testBridge) initProducer(id string) (protoapi.TransactionalProducer, error) {
	from := protoapi.TransactionalProducer{TransactionalID: id}
	_, err := b.Store.Update(func(tx *store.Tx) error {
		request := &protoapi.InitProducerRequest{TransactionalID: id, Timeout: time.Minute}
		producer, err := b.Producers.Init(tx, anyCaller{}, request, func(string) bool { return true })
		if err == nil {
			from.Producer = *producer
		}
		return err
	})
	return from, err
}

func (b testBridge) joinShare(id string) error {
	request := &protoapi.ShareHeartbeatRequest{Group: "shared", Member: id, Subscribes: true, Logs: []string{"a"}}
	_, err := decide(b, b.Shares.Heartbeat, request)
	return err
}

// holders has, for each thing that a client can make a coordinator keep, a function that adds the nth.
var holders = map[string]struct {
	isStored bool
	add      func(b testBridge, from protoapi.TransactionalProducer, n int) error
}{
	"members": {true, func(b testBridge, _ protoapi.TransactionalProducer, n int) error {
		_, _, err := b.Groups.ConsumerHeartbeat(anyCaller{}, &protoapi.ConsumerHeartbeatRequest{
			Member: protoapi.GroupMember{Group: "g", ID: strconv.Itoa(n)},
			Logs:   &[]string{"b"}, RebalanceTimeout: new(time.Minute),
		})
		return err
	}},
	"share members": {false, func(b testBridge, _ protoapi.TransactionalProducer, n int) error {
		return b.joinShare(strconv.Itoa(n))
	}},
	"share sessions": {false, func(b testBridge, _ protoapi.TransactionalProducer, n int) error {
		b.must(b.joinShare("0"))
		request := &protoapi.ShareFetchRequest{}
		request.Session = protoapi.ShareSession{Group: "shared", Member: strconv.Itoa(n)}
		finish, err := b.Shares.Fetch(anyCaller{}, request)
		b.must(err)
		_, err = finish(b.t.Context())
		return err
	}},
	"transactional ids": {true, func(b testBridge, _ protoapi.TransactionalProducer, n int) error {
		_, err := b.initProducer(strconv.Itoa(n))
		return err
	}},
	"transactions' parts": {true, func(b testBridge, from protoapi.TransactionalProducer, n int) error {
		_, err := decide(b, b.Producers.AddGroup, &protoapi.AddGroupRequest{From: from, Group: strconv.Itoa(n)})
		return err
	}},
	"pending offsets": {true, func(b testBridge, from protoapi.TransactionalProducer, n int) error {
		stage := &protoapi.StageOffsetsRequest{From: from}
		stage.Commit.Member = protoapi.GroupMember{Group: "g", Generation: protoapi.NoGeneration}
		stage.Commit.Offsets = []protoapi.GroupOffset{{Log: "a", Partition: n, Metadata: string(make([]byte, 4096))}}
		_, err := decide(b, b.Producers.AddGroup, &protoapi.AddGroupRequest{From: stage.From, Group: "g"})
		b.must(err)
		_, err = decide(b, b.Producers.StageOffsets, stage)
		return err
	}},
}

func TestWhatCoordinatorsKeepCountsAgainstTheBudget(t *testing.T) {
	const scale = 256
	for name, holder := range holders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, clock := t.TempDir(), clocktest.New()
			budget := memory.New(memory.DefaultBytes/scale, 0)
			held := func() int64 { return budget.Used(memory.Coordination) }
			open := func() testBridge {
				b := testBridge{t: t}
				s, err := store.Open(store.Options{Dir: dir, Clock: clock})
				b.must(err)
				b.Bridge, err = OpenWithin(s, core.DefaultLimits(), budget)
				b.must(err)
				t.Cleanup(func() {
					b.Close()
					b.must(s.Close())
				})
				return b
			}
			b := open()
			putAll(b, b.Logs.Put, `{"name":"a","partitions":128}`)
			from, err := b.initProducer("t")
			b.must(err)
			count := 0
			fill := func() int64 {
				for ; count < 10_000; count++ {
					err := holder.add(b, from, count)
					if errors.Is(err, core.Busy) {
						return held()
					}
					b.must(err)
				}
				t.Fatal("nothing is refused")
				return 0
			}

			others := budget.Reservation(memory.Waiting, nil)
			others.Set(int(budget.Limit()))
			least := fill()
			others.Release()
			most := fill()
			if least < 1<<20/scale || least > 3<<20/scale || most < 90<<20/scale || most > 97<<20/scale {
				t.Fatalf("it holds %d bytes of a budget that is spent, and %d of one that is free", least, most)
			}

			// A term's requests may still be running when it ends.
			b.Close()
			b.must(holder.add(b, from, count))
			b.must(b.Store.Close())
			if held() != 0 {
				t.Fatalf("%d bytes are held after the end", held())
			}

			others.Set(int(budget.Limit()))
			b = open()
			if holder.isStored && held() < most {
				t.Fatalf("%d bytes are held after a restart, and %d before it", held(), most)
			}
			for range 20 { // each tick does a bounded amount
				clock.Advance(24 * time.Hour)
				b.must(b.Store.Do(func(tx *store.Tx) error {
					b.Producers.Tick(tx)
					b.Groups.Tick(tx)
					return nil
				}))
			}
			if held() != 0 {
				t.Fatalf("%d bytes are held after all has expired", held())
			}
		})
	}
}
