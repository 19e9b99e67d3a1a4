package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// upgrade is a faultRun whose nodes start as an earlier release, and end as the working tree's build.
type upgrade struct {
	*faultRun
	oldBinary, newBinary string
	// passes counts the changes of leader, by the kinds of the two nodes.
	passes map[string]int
	// committed has the ids of the transactions that were prepared before a restart and committed after it.
	committed []string
}

func TestAClusterIsUpgradedNodeByNode(t *testing.T) {
	u := &upgrade{
		oldBinary: buildRelease(t),
		newBinary: filepath.Join(installed, "tandem"),
		passes:    map[string]int{},
	}
	// A faultRun starts whichever tandem is first on PATH.
	path := os.Getenv("PATH")
	t.Setenv("PATH", filepath.Dir(u.oldBinary)+string(os.PathListSeparator)+path)
	runFaults(t, drawSeed(t), 50*time.Millisecond, fault{"upgrade", func(fr *faultRun, leader *node) {
		t.Setenv("PATH", path)
		u.faultRun = fr
		u.run(leader)
	}})
	t.Logf("changes of leader: %v; transactions prepared across a restart: %d", u.passes, len(u.committed))
}

// buildRelease skips the test unless a release is named.
func buildRelease(t *testing.T) (binary string) {
	t.Helper()
	commit := os.Getenv("E2E_UPGRADE_FROM")
	if commit == "" {
		t.Skip("it builds a release from the Git history: E2E_UPGRADE_FROM=4e8247a go test ./test/e2e -run Upgraded -v")
	}
	checkout := exec.CommandContext(t.Context(), filepath.Join(repository, "test", "compat", "checkout"), commit)
	checkout.Stderr = os.Stderr
	source, err := checkout.Output()
	check(t, err)
	binary = filepath.Join(t.TempDir(), "tandem")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", binary, "./cmd/tandem")
	build.Dir = strings.TrimSpace(string(source))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", commit, err, output)
	}
	return binary
}

// run passes the lead to a new node and back to an old one while one node is new, and again while two are. The wide
// format must be refused until the last is new, and must then keep the release out.
func (u *upgrade) run(leader *node) {
	for _, n := range u.nodes {
		if u.kindOf(n) != "old" {
			u.t.Fatalf("%s has started as %s, and not as the release", n.name, n.cmd.Path)
		}
	}
	u.declareRoute(leader.tandem)
	_, err := leader.tandem.Log(wideLog).Put(u.t.Context(), client.LogSettings{})
	check(u.t, err)
	for range len(u.nodes) - 1 {
		followers := u.but(leader)
		old := followers[slices.IndexFunc(followers, func(n *node) bool { return u.kindOf(n) == "old" })]
		leader = u.restart(old, u.newBinary)
		leader = u.passLeadTo("new", leader)
		u.checkWideIsRefused(leader)
		leader = u.passLeadTo("old", leader)
		u.checkWideIsRefused(leader)
	}
	u.checkCommitted(u.restart(leader, u.newBinary).tandem)
	for _, n := range u.nodes {
		if u.kindOf(n) != "new" {
			u.t.Errorf("%s has not been upgraded", n.name)
		}
	}
	u.checkWideIsStored()
	u.checkReleaseIsKeptOut()
}

func (u *upgrade) kindOf(n *node) string {
	if n.cmd.Path == u.oldBinary {
		return "old"
	}
	return "new"
}

// passLeadTo restarts leaders as they are until one of that kind leads, since no call chooses the successor.
func (u *upgrade) passLeadTo(kind string, leader *node) *node {
	const mostRestarts = 30
	for restarts := 0; u.kindOf(leader) != kind; restarts++ {
		if restarts == mostRestarts {
			u.t.Fatalf("no %s node leads after %d restarts", kind, restarts)
		}
		leader = u.restart(leader, leader.cmd.Path)
	}
	return leader
}

// restart does what the manual tells an operator to, while a prepared transaction waits. It returns the leader
// afterwards.
func (u *upgrade) restart(n *node, binary string) (leader *node) {
	before := u.settle()
	kindBefore := u.kindOf(before)
	id := fmt.Sprint("upgrade-", len(u.committed))
	u.repeat("prepare "+id, func(ctx context.Context) error {
		tx := n.tandem.Transaction(id)
		tx.Publish(n.tandem.Exchange(upgradeName), &client.Message{Key: []byte(id), Body: []byte(id)})
		_, err := tx.Prepare(ctx)
		return err
	})

	u.duringCalls(func() { u.terminate(n) })
	u.awaitService(u.but(n)...)
	n.argv[0] = binary
	u.start(n)
	leader = u.settle()
	u.awaitService(u.nodes...)

	u.repeat("commit "+id, func(ctx context.Context) error {
		_, err := n.tandem.Transaction(id).Commit(ctx)
		return err
	})
	u.committed = append(u.committed, id)
	if leader != before {
		u.passes[kindBefore+" to "+u.kindOf(leader)]++
	}
	u.t.Logf("restarted %s as %s; %s leads, which is %s", n.name, u.kindOf(n), leader.name, u.kindOf(leader))
	return leader
}

// repeat is for calls that are safe to repeat. Only the errors of a failover are reason to.
func (u *upgrade) repeat(what string, call func(context.Context) error) {
	u.t.Helper()
	eventually(u.t, what, func() error {
		err := call(u.t.Context())
		if err != nil && !errors.Is(err, client.Unavailable) && !errors.Is(err, client.OutcomeUnknown) {
			u.t.Fatalf("%s: %v", what, err)
		}
		return err
	})
}

// upgradeName names the exchange that the prepared transactions publish to, and the log behind it.
const upgradeName = "upgrade"

func (u *upgrade) declareRoute(tandem *client.Client) {
	ctx := u.t.Context()
	_, err := tandem.Log(upgradeName).Put(ctx, client.LogSettings{})
	check(u.t, err)
	_, err = tandem.Exchange(upgradeName).Put(ctx, client.ExchangeSettings{})
	check(u.t, err)
	binding := client.BindingSettings{To: client.Destination{Log: upgradeName}, Transform: new("{id: key}")}
	_, err = tandem.Exchange(upgradeName).Binding("all").Put(ctx, binding)
	check(u.t, err)
}

func (u *upgrade) checkCommitted(tandem *client.Client) {
	var got, want []string
	for _, id := range u.committed {
		want = append(want, fmt.Sprintf(`{"id":%q}`, id))
	}
	for message, err := range tandem.Log(upgradeName).Scan(u.t.Context(), client.ReadOptions{}) {
		check(u.t, err)
		got = append(got, string(message.Body))
	}
	if !slices.Equal(got, want) {
		u.t.Errorf("the prepared transactions left %q, and not %q", got, want)
	}
}
