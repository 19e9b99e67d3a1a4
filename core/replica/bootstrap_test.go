package replica

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
)

func (m *testNode) hasCopy() bool { return m.opts.Server.Stream(streamName) != nil }

func (m *testNode) leadsOrWaits() bool {
	return m.leading.Load() != nil || strings.Contains(m.log.String(), "takes no writes until")
}

// awaitNoLeader spares a node that is alone the seconds that it would take to notice.
func (c *cluster) awaitNoLeader(m *testNode) {
	c.eventually("the stream has no leader", func() bool {
		m.opts.Server.StepDown(streamName)
		return !m.opts.Server.LeadsStream(streamName) && m.View().Leader().Name == ""
	})
}

// bootstrapWithout has the first two nodes make a stream just as the third goes down. It returns the stream's first
// leader, and the other.
func (c *cluster) bootstrapWithout(absent *testNode) (first, second *testNode) {
	c.open(c.nodes...)
	first, second = c.nodes[0], c.nodes[1]
	// JetStream makes a stream only once it has heard from every node.
	c.eventually(
		"a stream can be made",
		func() bool { return first.stream.create(c.Context(), 3, store.Applied{}, true) == nil },
	)
	c.eventually("it is deleted", func() bool {
		_ = first.stream.delete(c.Context()) // its answer may be lost
		return !first.hasCopy() && !second.hasCopy() && !absent.hasCopy()
	})
	lastWords, _ := json.Marshal(absent.View().Self)
	c.stop(absent)
	first.Start()
	second.Start()
	c.eventually("the stream is made", func() bool {
		first.peers.receive(&nats.Msg{Data: lastWords})
		second.peers.receive(&nats.Msg{Data: lastWords})
		return first.leadsOrWaits() || second.leadsOrWaits()
	})
	if second.leadsOrWaits() {
		return second, first
	}
	return first, second
}

func TestAStreamThatWasMadeWithoutANodeLosesNothingWithItsFirstLeader(t *testing.T) {
	for name, anew := range map[string]bool{"a new cluster": false, "a stream begun anew": true} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, func(opts *Options) { opts.StuckAfter = 5 * time.Second })
			if anew {
				c.start(c.nodes...)
				c.write(2, 10)
				c.expectAlike()
				c.stop(c.nodes...)
				for _, m := range c.nodes {
					c.must(os.RemoveAll(filepath.Join(m.dir, "cluster", "jetstream")))
					m.log.text.Reset()
				}
			}
			absent := c.nodes[2]
			first, second := c.bootstrapWithout(absent)
			if first.leading.Load() != nil {
				t.Error("a node leads though another has nothing of the stream")
				c.write(5, 10)
			}
			c.stop(first)
			c.must(os.RemoveAll(first.dir))
			c.awaitNoLeader(second)
			// The two that have nothing of the stream can elect each other.
			c.start(absent)
			c.eventually("the absent one has a copy", absent.hasCopy)
			c.start(first)
			c.eventually("the wiped one has a copy", first.hasCopy)
			c.stop(second)
			c.start(second)
			c.write(2, 10)
			c.expectAlike()
		})
	}
}

func TestANewStreamWaitsForEveryNodeAndAUsedOneForNone(t *testing.T) {
	self, second := node("a", Joining, 0), node("b", Joining, 0)
	all, oneDown := viewOf(self, second, node("c", Joining, 0)), viewOf(self, second, node("c", Down, 0))
	standIn := viewOf(self, second, node("c", Down, 0), node("d", Joining, 0))
	for name, test := range map[string]struct {
		view    View
		first   string
		seq     uint64
		current int
		waits   bool
	}{
		"before the first claim":      {view: all, first: "8", seq: 7},
		"the same, one down":          {view: oneDown, first: "8", seq: 7, current: 2, waits: true},
		"the same, with a stand-in":   {view: standIn, first: "8", seq: 7, current: 2, waits: true},
		"one lacks the first claim":   {view: all, first: "8", seq: 8, current: 1, waits: true},
		"all have it":                 {view: all, first: "8", seq: 8, current: 2},
		"past it, one down":           {view: oneDown, first: "8", seq: 9},
		"unrecorded, one down":        {view: oneDown, seq: 1},
		"unrecorded, empty, one down": {view: oneDown, current: 1, waits: true},
	} {
		held := &transport.Stream{Metadata: map[string]string{metaFirst: test.first}, Current: test.current}
		if got := test.view.awaitsNodes(held, test.seq); got != test.waits {
			t.Errorf("%s: waits is %v", name, got)
		}
	}
	if standIn.mayRecreateStream() {
		t.Error("a journal is begun anew without a node that may have more")
	}
}

func TestAClusterInUseStartsWithOneNodeDown(t *testing.T) {
	cases := map[string]bool{"its first claim recorded": true, "as earlier releases made it": false}
	for name, recorded := range cases {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, nil)
			c.open(c.nodes...)
			if !recorded {
				c.eventually("the stream is made", func() bool {
					return nil == c.nodes[0].stream.manage(c.Context(), server.JSApiStreamCreateT, server.StreamConfig{
						Name:        streamName,
						Subjects:    []string{streamSubject},
						Storage:     server.FileStorage,
						Replicas:    3,
						AllowDirect: true,
						FirstSeq:    1,
						Metadata:    map[string]string{metaCluster: "1", metaBlank: "true"},
					})
				})
			}
			for _, m := range c.nodes {
				m.Start()
			}
			c.leader()
			c.stop(c.nodes...)
			c.start(c.nodes[1:]...)
			c.write(2, 10)
			c.expectAlike()
		})
	}
}

func TestAReplacedNodeAndAWipedFirstLeaderDoNotGoOnEmpty(t *testing.T) {
	c := startCluster(t, func(opts *Options) { opts.StuckAfter = 5 * time.Second })
	first := c.leader()
	c.write(5, 10)
	c.expectAlike()
	followers := c.followers()
	replaced, survivor := followers[0], followers[1]
	c.stop(replaced, first)
	c.must(errors.Join(os.RemoveAll(replaced.dir), os.RemoveAll(first.dir)))
	c.awaitNoLeader(survivor)
	c.start(replaced, first)
	c.eventually("they have a copy", func() bool { return replaced.hasCopy() && first.hasCopy() })
	c.stop(survivor)
	c.eventually(
		"they miss the survivor",
		func() bool { return !first.View().hearsAll() && !replaced.View().hearsAll() },
	)
	c.start(survivor)
	c.write(2, 10)
	c.expectAlike()
}

func TestADeadMajorityCannotBeRemovedFromALaggingSurvivor(t *testing.T) {
	c := startCluster(t, nil)
	c.write(2, 10)
	c.expectAlike()
	leader, followers := c.leader(), c.followers()
	survivor, dead := followers[0], []*testNode{leader, followers[1]}
	c.stop(survivor)
	c.write(5, 10)
	c.stop(dead...)
	c.start(survivor)
	c.eventually("it has its copy", survivor.hasCopy)
	// The survivor believes in the leader, as it does for some seconds after a crash.
	view := survivor.View()
	view.Nodes = []Status{view.Self, leader.View().Self, dead[1].View().Self}
	view.Nodes[1].Role = Leader
	if err := view.checkRemoval(dead[1].name, furthest(view.Nodes).Applied.Seq); !errors.Is(err, core.Unavailable) {
		t.Errorf("under a leader that is gone: %v", err)
	}
	for _, m := range dead {
		if survivor.Remove(m.name) == nil {
			t.Errorf("%s has been removed", m.name)
		}
	}
	c.start(dead...)
	c.write(1, 10)
	c.expectAlike()
}

func TestANodeIsRemovedOnlyOnceAMajorityHasAllThatItMayHaveConfirmed(t *testing.T) {
	for name, test := range map[string]struct {
		other   Status
		allowed bool
	}{
		"level":     {node("b", Follower, 135), true},
		"lagging":   {node("b", Follower, 32), false},
		"restoring": {node("b", Restoring, 135), false},
		"down":      {node("b", Down, 135), false},
	} {
		leader := node("a", Leader, 140)
		leader.HasStream, test.other.HasStream = true, true
		if err := viewOf(
			leader,
			test.other,
			node("c", Down, 135),
		).checkRemoval("c", 135); (err == nil) != test.allowed {
			t.Errorf("the follower is %s: %v", name, err)
		}
	}
}
