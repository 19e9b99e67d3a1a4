package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// rival writes as a node would that has taken over without the leader's knowing.
func (c *cluster) rival(through *testNode, leading *store.Store) *writer {
	return &writer{ctx: c.Context(), stream: through.stream, at: leading.Applied(), local: leading}
}

func TestALeaderThatWasReplacedNeitherCommitsNorReads(t *testing.T) {
	c := startCluster(t, nil)
	for _, act := range []func(*store.Store) error{
		func(s *store.Store) error { return s.Confirm(s.Mark()) },
		func(s *store.Store) error {
			// Staged one behind the other, as a pipelining leader would have sent them.
			first, _ := s.Update(func(tx *store.Tx) error {
				stage(tx, 900, 10)
				return nil
			})
			second, refused := s.Update(func(tx *store.Tx) error {
				stage(tx, 901, 10)
				return nil
			})
			if first.Wait() == nil || refused == nil && second.Wait() == nil {
				return nil
			}
			return first.Wait()
		},
	} {
		c.write(3, 10)
		old := c.leader().leading.Load()
		c.must(old.Confirm(old.Mark()))
		c.must(c.rival(c.followers()[0], old).write(kindClaim, nil))
		if err := act(old); !errors.Is(err, core.OutcomeUnknown) && !errors.Is(err, core.Unavailable) {
			t.Fatalf("behind another's claim: %v", err)
		}
	}
	c.write(1, 10)
	if all := c.expectAlike(); strings.Contains(all, "900:") || strings.Contains(all, "901:") {
		t.Errorf("what was staged and never committed is in the stores: %s", all)
	}
}

// lostConfirmation commits an entry and then says that it has not.
type lostConfirmation struct{ *writer }

func (u lostConfirmation) Commit(effects []byte) (store.Applied, error) {
	_, err := u.writer.Commit(effects)
	return store.Applied{}, errors.Join(err, context.DeadlineExceeded)
}

func (lostConfirmation) Admit() error { return nil }

func TestAnEntryWhoseConfirmationWasLostReachesEveryStore(t *testing.T) {
	c := startCluster(t, nil)
	c.write(1, 10)
	leader := c.leader()
	s := leader.leading.Load()
	s.Lead(lostConfirmation{c.rival(leader, s)})
	c.written++
	err := s.Do(
		func(tx *store.Tx) error {
			stage(tx, c.written, 10)
			return nil
		},
	)
	if !errors.Is(err, core.OutcomeUnknown) {
		t.Fatal(err)
	}
	c.write(2, 10)
	c.expectAlike()
}

func TestALargeEntryIsSplitAndOnlyAWholeOneIsApplied(t *testing.T) {
	c := startCluster(t, nil)
	c.write(2, 3*core.PartBytes+10)
	// A leader dies between two parts.
	s := c.leader().leading.Load()
	c.must(c.rival(c.followers()[0], s).write(kindPart, []byte("the first half")))
	c.write(2, 10)
	c.expectAlike()
	for _, m := range c.nodes {
		if strings.Contains(m.log.String(), "copying a peer's store") {
			t.Errorf("%s took the abandoned part for damage", m.name)
		}
	}
}

func TestMessagesCarryNoHeaderButTheExpectedSequence(t *testing.T) {
	c := startCluster(t, nil)
	follower := c.followers()[0]
	sent, err := follower.stream.conn.SubscribeSync(streamSubject)
	c.must(errors.Join(err, follower.stream.conn.Flush()))
	c.eventually("a message is overheard", func() bool {
		c.write(1, 10)
		message, err := sent.NextMsg(time.Millisecond)
		if err == nil && (len(message.Header) != 1 || message.Header.Get(server.JSExpectedLastSeq) == "") {
			t.Errorf("its headers are %v", message.Header)
		}
		return err == nil
	})
}

func TestANodeThatMeetsAGapStopsAndCopiesAPeer(t *testing.T) {
	for name, fromEnd := range map[string]uint64{"in the middle": 2, "at the end": 0} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, nil)
			c.write(2, 10)
			c.expectAlike()
			behind := c.followers()[0]
			c.stop(behind)
			c.write(6, 10)
			c.expectAlike()
			leader := c.leader()
			c.must(
				leader.stream.manage(
					c.Context(),
					server.JSApiMsgDeleteT,
					server.JSApiMsgDeleteRequest{Seq: leader.leading.Load().Applied().Seq - fromEnd},
				),
			)
			c.start(behind)
			c.expectLogged(behind, "the store has been copied")
			c.write(2, 10)
			c.expectAlike()
		})
	}
}

func TestTheStreamStaysBoundedWhileANodeIsDown(t *testing.T) {
	const limit = 1 << 20
	c := startCluster(t, func(opts *Options) { opts.StreamBytes = limit })
	c.write(1, 10)
	c.expectAlike()
	behind := c.followers()[0]
	c.stop(behind)
	c.write(40, limit/10)
	c.eventually(
		"the stream is trimmed",
		func() bool { return c.leader().opts.Server.Stream(streamName).Bytes <= limit },
	)
	c.start(behind)
	c.expectLogged(behind, "the store has been copied")
	c.write(1, 10)
	c.expectAlike()
}

func flipByte(c *cluster, pattern string, at func(size int) int) {
	files, _ := filepath.Glob(pattern)
	if len(files) == 0 {
		c.Fatalf("nothing matches %s", pattern)
	}
	data, err := os.ReadFile(files[0])
	c.must(err)
	data[at(len(data))] ^= 0x10
	c.must(os.WriteFile(files[0], data, 0o600))
}

func TestADamagedOrWipedNodeRepairsItself(t *testing.T) {
	for name, harm := range map[string]func(*cluster, string){
		"wiped":       func(c *cluster, dir string) { c.must(os.RemoveAll(dir)) },
		"store wiped": func(c *cluster, dir string) { c.must(os.RemoveAll(dir + "/shard-0")) },
		"state broken": func(c *cluster, dir string) {
			flipByte(c, dir+"/shard-0/state/MANIFEST", func(int) int { return 0 })
		},
		"a batch broken": func(c *cluster, dir string) {
			flipByte(c, dir+"/shard-0/journal/*.seg", func(int) int { return 25_000 })
		},
		"stream broken": func(c *cluster, dir string) {
			flipByte(c, dir+"/cluster/jetstream/*/streams/*/msgs/*.blk", func(size int) int { return size / 2 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, nil)
			c.write(3, 16_000)
			c.expectAlike()
			harmed := c.followers()[0]
			c.stop(harmed)
			harm(c, harmed.dir)
			c.write(3, 10)
			c.start(harmed)
			c.expectAlike()
			// It must now count toward a majority.
			for _, m := range c.followers() {
				if m != harmed && c.leader() != harmed {
					c.stop(m)
				}
			}
			c.write(3, 10)
			c.expectAlike()
		})
	}
}

func TestAStreamThatIsLostEverywhereGoesOnFromTheFurthestStore(t *testing.T) {
	c := startCluster(t, nil)
	c.write(2, 10)
	c.expectAlike()
	c.stop(c.followers()[0])
	c.write(3, 10)
	c.stop(c.nodes...)
	for _, m := range c.nodes {
		c.must(os.RemoveAll(filepath.Join(m.dir, "cluster", "jetstream")))
	}
	c.start(c.nodes...)
	c.write(2, 10)
	c.expectAlike()
}

func TestAMessageThatNoNodeCanReadIsLeftBehind(t *testing.T) {
	c := startCluster(t, func(opts *Options) { opts.StuckAfter = 2 * time.Second })
	c.write(2, 10)
	c.expectAlike()
	leader := c.leader()
	c.must(
		leader.stream.append(c.Context(), leader.leading.Load().Applied().Seq, []byte("not a message of the journal")),
	)
	c.write(2, 10)
	c.expectAlike()
	if !strings.Contains(fmt.Sprint(&c.nodes[0].log, &c.nodes[1].log, &c.nodes[2].log), "beginning a new journal") {
		t.Error("no node has said what it did")
	}
}

func TestANodeWhoseJetStreamHasStoppedStartsItAgain(t *testing.T) {
	c := startCluster(t, func(opts *Options) { opts.StuckAfter = 3 * time.Second })
	c.write(2, 10)
	c.expectAlike()
	followers := c.followers()
	c.must(followers[1].opts.Server.ResetJetStream())
	c.write(2, 10)
	c.expectAlike()
	// This is what JetStream does by itself when a write fails.
	c.must(followers[0].opts.Server.StopJetStream())
	c.eventually("it no longer counts as caught up", func() bool { return !followers[0].HasCaughtUp() })
	c.write(2, 10)
	c.expectAlike()
	if strings.Contains(followers[0].log.String(), "fetching it anew") {
		t.Error("a sound copy was deleted")
	}
	c.stop(followers[1])
	c.write(2, 10)
	c.expectAlike()
	// Now there is no majority without it.
	c.must(followers[0].opts.Server.StopJetStream())
	c.write(2, 10)
	c.expectAlike()
}

func TestAClusterThatHasLostEveryStoreDoesNotGoOnEmpty(t *testing.T) {
	c := startCluster(t, func(opts *Options) { opts.StuckAfter = 2 * time.Second })
	c.write(2, 10)
	c.expectAlike()
	leader := c.leader()
	c.must(leader.stream.trim(c.Context(), leader.View().Self.Applied.Seq))
	for _, m := range c.nodes {
		c.eventually("its copy is trimmed", func() bool {
			held := m.opts.Server.Stream(streamName)
			return held != nil && held.First > 1
		})
	}
	c.stop(c.nodes...)
	for _, m := range c.nodes {
		c.must(m.opts.Home.SetAside())
	}
	c.start(c.nodes...)
	c.expectLogged(c.nodes[0], "the cluster stays down")
	c.stop(c.nodes...)
	c.must(leader.opts.Home.TakeBack())
	c.start(c.nodes...)
	c.write(1, 10)
	c.expectAlike()
}

func TestOnlyDamageDuringALoadCostsAStore(t *testing.T) {
	faults := make(chan error, 5)
	outOfFiles := errors.New("open 7.sst: " + syscall.EMFILE.Error())
	for _, fault := range []error{core.Unavailable, core.OutcomeUnknown, core.DiskFull, syscall.ENOSPC, outOfFiles} {
		faults <- fault
	}
	c := startCluster(t, func(opts *Options) {
		lead := opts.Lead
		opts.Lead = func(s *store.Store) (func(), error) {
			select {
			case fault := <-faults:
				return nil, fmt.Errorf("cannot load: %w", fault)
			default:
				return lead(s)
			}
		}
	})
	logs := func() string { return fmt.Sprint(&c.nodes[0].log, &c.nodes[1].log, &c.nodes[2].log) }
	c.write(1, 10)
	c.expectAlike()
	if slices.ContainsFunc(c.nodes, func(m *testNode) bool { return m.damaged.Load() }) ||
		strings.Contains(logs(), errDamaged.Error()) {
		t.Fatal("a sound store was taken for damaged")
	}
	faults <- core.Damaged
	c.leader().opts.Server.StepDown(streamName)
	c.eventually(
		"the damaged one is replaced",
		func() bool { return strings.Contains(logs(), "the old store has been kept") },
	)
}

// shrinking is a real disk that can claim to be nearly full.
type shrinking struct {
	store.Disk
	low atomic.Bool
}

func (d *shrinking) Space(dir string) (total, free int64, err error) {
	total, free, err = d.Disk.Space(dir)
	if d.low.Load() {
		free = core.MinFreeBytes / 2
	}
	return total, free, err
}

func TestALeaderWithALowDiskHandsOverAndAMajorityOfThemRefusesMessages(t *testing.T) {
	disks := map[string]*shrinking{"n1": {}, "n2": {}, "n3": {}}
	c := startCluster(
		t,
		func(opts *Options) { opts.Store.FS, opts.Store.MinFreeBytes = disks[opts.Name], core.MinFreeBytes },
	)
	admits := func() error {
		if s := c.leader().leading.Load(); s != nil {
			return s.Do(func(tx *store.Tx) error { return tx.Admit(1) })
		}
		return store.ErrDeposed
	}
	c.write(1, 10)
	first := c.leader()
	disks[first.name].low.Store(true)
	c.eventually("another leads", func() bool { return c.leader() != first && admits() == nil })
	for _, m := range c.followers() {
		disks[m.name].low.Store(true)
	}
	c.eventually("messages are refused", func() bool { return errors.Is(admits(), core.DiskFull) })
	disks[first.name].low.Store(false)
	c.eventually("they are taken again", func() bool { return admits() == nil })
}
