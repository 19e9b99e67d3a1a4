package replica

import (
	"errors"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func TestEveryFlippedBitAndEveryGapIsNoticed(t *testing.T) {
	start := store.Applied{Cluster: 1}
	claim, at := appendMessage(nil, start, messageVersion, kindClaim, nil)
	entry, after := appendMessage(nil, at, messageVersion, kindLast, []byte("entry"))
	for bit := range 8 * len(entry) {
		c, flipped := assembler{at: at}, slices.Clone(entry)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, whole, err := c.add(2, flipped); whole || !errors.Is(err, errDiverged) {
			t.Fatalf("bit %d: %v, %v", bit, whole, err)
		}
	}
	c := assembler{at: start}
	if _, _, err := c.add(2, entry); !errors.Is(err, errGap) {
		t.Errorf("a gap: %v", err)
	}
	if _, _, err := c.add(1, entry); !errors.Is(err, errDiverged) {
		t.Errorf("a gap that the sequence hides: %v", err)
	}
	_, _, err := c.add(1, claim)
	effects, whole, fault := c.add(2, entry)
	if err != nil || fault != nil || !whole || string(effects) != "entry" || c.at != after {
		t.Errorf("the sound ones: %q, %v, %v, %v at %v", effects, whole, err, fault, c.at)
	}
}

func node(name string, role Role, seq uint64) Status {
	return Status{Name: name, Version: "1", Role: role, Applied: store.Applied{Cluster: 1, Seq: seq}, HasData: true}
}

func viewOf(nodes ...Status) View { return View{Self: nodes[0], Size: 3, Nodes: nodes} }

func TestTheStreamIsKeptForWhoeverCanStillUseIt(t *testing.T) {
	const first, limit = 10, 1000
	leader, near := node("a", Leader, 100), node("b", Follower, 90)
	restoring := Status{Name: "c", Version: "1", Role: Restoring, Awaited: 50}
	for name, test := range map[string]struct {
		others      []Status
		bytes, want uint64
	}{
		"all up":                     {[]Status{near, node("c", Follower, 95)}, 1, 90},
		"one down":                   {[]Status{near, node("c", Down, 20)}, limit, 20},
		"one down for too long":      {[]Status{near, node("c", Down, 20)}, limit + 1, 90},
		"one lost already":           {[]Status{near, node("c", Down, 5)}, 1, 90},
		"one never heard":            {[]Status{near, {Name: "c", Role: Down}}, 1, 0},
		"one never heard, too long":  {[]Status{near, {Name: "c", Role: Down}}, limit + 1, 90},
		"one restoring":              {[]Status{near, restoring}, limit + 1, 50},
		"one restoring for too long": {[]Status{near, restoring}, core.RestoringBytes + 1, 90},
		"never past the majority":    {[]Status{node("b", Follower, 30), node("c", Follower, 20)}, 1 << 40, 30},
		"no majority has a store":    {[]Status{{Name: "b", Version: "1", Role: Joining}, restoring}, 1 << 40, 0},
	} {
		if got := viewOf(
			append([]Status{leader}, test.others...)...).trimPoint(first, test.bytes, limit); got != test.want {
			t.Errorf("%s: trimmed through %d, want %d", name, got, test.want)
		}
	}
}

func TestOnlyOneStoreBootstrapsACluster(t *testing.T) {
	empty := func(name string) Status { return Status{Name: name, Role: Joining} }
	lone := func(name string) Status { return Status{Name: name, Role: Joining, HasData: true} }
	withStream := Status{Name: "c", Role: Joining, HasStream: true}
	inTerm := Status{Name: "c", Role: Leader, Claimed: true}
	for name, test := range map[string]struct {
		view    View
		want    string
		refused bool
	}{
		"all empty":         {view: viewOf(empty("a"), empty("b"), empty("c")), want: "a"},
		"one is not heard":  {view: viewOf(empty("a"), empty("b"), Status{Name: "c", Role: Down})},
		"one has a stream":  {view: viewOf(empty("a"), empty("b"), withStream)},
		"one ends its term": {view: viewOf(node("a", Joining, 7), node("b", Joining, 7), inTerm)},
		"one has data":      {view: viewOf(empty("a"), lone("b"), empty("c")), want: "b"},
		"two have":          {view: viewOf(empty("a"), lone("b"), lone("c")), refused: true},
		"a cluster and an alien": {
			view:    viewOf(lone("a"), node("b", Joining, 1), node("c", Joining, 1)),
			refused: true,
		},
		"the stream is lost": {view: viewOf(empty("a"), node("b", Joining, 7), node("c", Joining, 8)), want: "c"},
	} {
		if got, err := test.view.bootstrapNode(); got.Name != test.want || (err != nil) != test.refused {
			t.Errorf("%s: %q, %v", name, got.Name, err)
		}
	}
}

func TestOnlyTheFurthestStoreBeginsANewJournalAndOnlyWithAllPresent(t *testing.T) {
	self, behind := node("a", Follower, 9), node("b", Follower, 5)
	for name, third := range map[string]Status{
		"":                 node("c", Joining, 9),
		"one is down":      node("c", Down, 5),
		"one leads":        node("c", Leader, 9),
		"one is further":   node("c", Follower, 10),
		"one is loading":   {Name: "c", Role: Follower, Claimed: true},
		"one may get more": {Name: "c", Role: Joining, Unread: 10},
	} {
		if got := viewOf(self, behind, third).mayRecreateStream(); got != (name == "") {
			t.Errorf("%q: %v", name, got)
		}
	}
}

func TestAStoreIsGivenUpOnlyIfOthersCanMakeUpForIt(t *testing.T) {
	self, down := node("a", Follower, 100), node("c", Down, 100)
	view := viewOf(self, node("b", Joining, 50), down)
	if view.repairSource(52).Name != "" || view.repairSource(51).Name != "b" {
		t.Errorf(
			"across a gap %q repairs it, and without one %q",
			view.repairSource(52).Name,
			view.repairSource(51).Name,
		)
	}
	for role, want := range map[Role]bool{Follower: true, Restoring: false, Joining: false, Down: false} {
		if got := viewOf(self, node("b", Leader, 100), node("c", role, 100)).isServedWithoutSelf(); got != want {
			t.Errorf("the third node is %s: %v", role, got)
		}
	}
}

func TestACopyIsFetchedAnewOnlyIfOthersServeAndARestartHasNotHelped(t *testing.T) {
	for name, test := range map[string]struct {
		stopped, restarted, full, needed, keeps bool
	}{
		"stalled":                     {},
		"stalled and needed":          {needed: true, keeps: true},
		"stopped":                     {stopped: true, keeps: true},
		"stopped again":               {stopped: true, restarted: true},
		"stopped again and needed":    {stopped: true, restarted: true, needed: true, keeps: true},
		"stopped again with low disk": {stopped: true, restarted: true, full: true, keeps: true},
	} {
		self, third := node("a", Joining, 1), node("c", Follower, 9)
		self.DiskFull = test.full
		if test.needed {
			third.Role = Down
		}
		p := watchdog{restarted: test.restarted}
		if got := p.keepsCopy(viewOf(self, node("b", Leader, 9), third), test.stopped); got != test.keeps {
			t.Errorf("%s: keeps it: %v", name, got)
		}
	}
}
