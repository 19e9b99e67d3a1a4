package groups

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// classicModel runs clients that follow the protocol, in any order and with any delays.
type classicModel struct {
	*rig
	clients []*classic
	// syncing has each client's wait for its assignment, and working the clients that have theirs.
	syncing map[*classic]*syncPromise
	working map[*classic]bool
	// generations has what the clients were told of each generation, and newest the last one in which any has worked.
	generations map[int32]string
	newest      int32
}

// step lets a client do whatever comes next for it.
func (x *classicModel) step(c *classic) {
	var err error
	switch promise := x.syncing[c]; {
	case c.joining != nil && !c.joining.IsSettled(), promise != nil && !promise.IsSettled():
	case c.joining != nil:
		err = c.takeAnswer()
	case promise != nil:
		delete(x.syncing, c)
		err = x.takeAssignment(c, promise)
	case x.working[c]:
		err = c.heartbeat()
	case c.joined != nil:
		x.syncing[c], err = c.sync()
	default:
		err = c.join()
	}
	if err == nil {
		return
	}

	why := reason.Of(core.AsError(err))
	if why == reason.UnknownMember {
		c.request.Member.ID = ""
	} else if why != reason.Rebalancing && why != reason.OldGeneration {
		x.Fatalf("%v", err)
	}
	x.reset(c)
}

func (x *classicModel) takeAssignment(c *classic, promise *syncPromise) error {
	answer, err := promise.Wait(context.Background())
	if err != nil {
		return err
	}
	// A static member may get what was assigned to its former id, so only the start of the id must match.
	want := answer.Protocol + c.who().ID
	if instance := c.who().InstanceID; instance != "" {
		want = answer.Protocol + instance
	}
	x.want(string(answer.Assignment[:min(len(want), len(answer.Assignment))]), want)

	generation := c.who().Generation
	if told, known := x.generations[generation]; known {
		x.want(answer.Protocol, told)
	}
	x.generations[generation] = answer.Protocol
	x.newest = max(x.newest, generation)
	x.working[c] = true
	return nil
}

func (x *classicModel) reset(c *classic) {
	c.joining = nil
	c.joined = nil
	delete(x.syncing, c)
	delete(x.working, c)
}

// settle has all clients carry on until they work in one generation.
func (x *classicModel) settle() {
	for range 200 {
		for range 4 {
			for _, c := range x.clients {
				x.step(c)
			}
		}
		described := x.describe()
		isBehind := func(c *classic) bool { return !x.working[c] || c.who().Generation != described.Epoch }
		if len(described.Members) == len(x.clients) && !slices.ContainsFunc(x.clients, isBehind) {
			x.want(described.State, "Stable")
			return
		}
		x.pass(time.Second)
	}
	x.Fatalf("the group does not settle: %+v", x.describe())
}

func TestClassicClientsAlwaysSettleAndOnlyTheNewestGenerationCommits(t *testing.T) {
	t.Parallel()
	dirs := t
	rapid.Check(t, func(t *rapid.T) {
		x := &classicModel{
			rig:     startRig(t, dirs.TempDir()),
			syncing: map[*classic]*syncPromise{}, working: map[*classic]bool{}, generations: map[int32]string{},
		}
		defer func() { x.stop() }()
		x.clients = []*classic{
			x.classic("", "x", "y"), x.classic("", "y", "x"), x.classic("one", "x"), x.classic("two", "y", "x"),
		}
		pick := rapid.SampledFrom(x.clients)
		step := func(t *rapid.T) { x.step(pick.Draw(t, "client")) }
		restarts := 0
		t.Repeat(map[string]func(*rapid.T){
			"step": step, "step again": step, "step once more": step,
			"step all": func(*rapid.T) {
				for _, c := range x.clients {
					x.step(c)
				}
			},
			"settle": func(*rapid.T) { x.settle() },
			"pass": func(t *rapid.T) {
				x.pass(time.Duration(rapid.IntRange(1, 6000).Draw(t, "ms")) * time.Millisecond)
			},
			"lose the connection": func(t *rapid.T) { x.reset(pick.Draw(t, "client")) },
			"crash": func(t *rapid.T) {
				c := pick.Draw(t, "client")
				if rapid.Bool().Draw(t, "leaves") {
					_ = x.leave(c.who().ID) // it may be no member
				}
				x.reset(c)
				c.request.Member.ID = ""
			},
			"commit": func(t *rapid.T) {
				c := pick.Draw(t, "client")
				who := c.who()
				if x.working[c] && x.commit(who, "a", 0, 1) == nil && who.Generation < x.newest {
					t.Fatalf("generation %d has committed after %d began to work", who.Generation, x.newest)
				}
			},
			"restart": func(t *rapid.T) {
				restarts++
				if restarts > 2 || !x.Has(groupName) {
					t.Skip()
				}
				before := fmt.Sprint(*x.describe())
				x.restart()
				x.want(*x.describe(), before)
				for _, c := range x.clients {
					delete(x.syncing, c)
					if c.joining != nil {
						x.reset(c)
					}
				}
			},
		})
		x.settle()

		request := &protoapi.LeaveGroupRequest{Group: groupName}
		for _, c := range x.clients {
			request.Members = append(request.Members, c.who())
		}
		_, err := run(x.rig, x.Leave, request)
		x.must(err)
		x.wantNothingHeld()
	})
}
