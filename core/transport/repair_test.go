package transport

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/internal/porttest"
)

const (
	metaGroup = "$SYS/_js_/_meta_/"
	// sentinel is a file that only a wipe removes.
	sentinel = "$SYS/witness"
)

// isolatedNode is a node whose peers never come.
type isolatedNode struct {
	*testing.T
	Options
}

func newIsolatedNode(t *testing.T) isolatedNode {
	t.Parallel()
	routes := []string{porttest.Reserve(t), porttest.Reserve(t), porttest.Reserve(t)}
	n := isolatedNode{
		t,
		Options{
			Address:    "127.0.0.1:0",
			MaxPayload: 1 << 20,
			Logger:     slog.New(slog.DiscardHandler),
			Cluster: &Cluster{
				Node:    "a",
				Address: routes[0],
				Peers:   routes,
				Secret:  "the-secret-of-this-test",
				Dir:     t.TempDir(),
			},
		},
	}
	n.plant(sentinel)
	return n
}

func (n isolatedNode) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// plant writes a file that JetStream can make no sense of.
func (n isolatedNode) plant(name string) {
	path := filepath.Join(n.Cluster.folder(), name)
	n.must(os.MkdirAll(filepath.Dir(path), 0o700))
	n.must(os.WriteFile(path, append([]byte{64, 0, 0, 0}, make([]byte, 60)...), 0o600))
}

func (n isolatedNode) isWiped() bool {
	_, err := os.Stat(filepath.Join(n.Cluster.folder(), sentinel))
	return err != nil
}

func (n isolatedNode) start() *Server {
	n.Helper()
	s, err := Start(n.Options)
	n.must(err)
	n.Cleanup(s.Close)
	return s
}

// A folder in a file's place cannot be opened by root either, so it stands for a lack of rights or of descriptors.
func TestAFileThatCannotBeOpenedCostsNoCopy(t *testing.T) {
	for _, file := range []string{"msgs/9.blk", "snapshots/snap.9.9"} {
		for _, when := range []string{"start", "restart"} {
			t.Run(when+" "+file, func(t *testing.T) {
				n := newIsolatedNode(t)
				var s *Server
				begin := func() (err error) {
					s, err = Start(n.Options)
					if err == nil {
						t.Cleanup(s.Close)
					}
					return err
				}
				if when == "restart" {
					s = n.start()
					begin = s.RestartJetStream
				}
				n.plant(metaGroup + file + "/obstacle")
				if err := begin(); err == nil || !strings.Contains(err.Error(), filepath.Base(file)) ||
					s != nil && s.RunsJetStream() {
					t.Fatalf("JetStream runs, or does not say why not: %v", err)
				}
				n.must(os.RemoveAll(filepath.Join(n.Cluster.folder(), metaGroup, file)))
				n.must(begin())
				if n.isWiped() || !s.RunsJetStream() {
					t.Errorf("wiped: %v, running: %v", n.isWiped(), s.RunsJetStream())
				}
			})
		}
	}
}

func TestDamageHasJetStreamBeginFromNothing(t *testing.T) {
	for _, file := range []string{"msgs/9.blk", "snapshots/snap.9.9"} {
		t.Run(file, func(t *testing.T) {
			n := newIsolatedNode(t)
			n.plant(metaGroup + file)
			s := n.start()
			if !n.isWiped() {
				t.Error("it starts from the damaged files")
			}
			n.must(s.StopJetStream())
			n.plant(sentinel)
			n.plant(metaGroup + file)
			n.must(s.RestartJetStream())
			if !n.isWiped() || !s.RunsJetStream() {
				t.Errorf("after a restart, wiped: %v, running: %v", n.isWiped(), s.RunsJetStream())
			}
		})
	}
}

func TestAWipeIsNeverSeenHalfDone(t *testing.T) {
	const files = 200
	n := newIsolatedNode(t)
	for i := 1; i < files; i++ {
		n.plant(fmt.Sprint(i))
	}
	done := make(chan error, 1)
	go func() { done <- n.Cluster.wipe() }()
	for len(done) == 0 {
		left, _ := os.ReadDir(n.Cluster.folder())
		// A listing that began before the rename goes on in the renamed folder.
		if _, err := os.Stat(n.Cluster.folder()); err == nil && len(left) != files {
			t.Errorf("a crash now would leave %d files of %d", len(left), files)
			break
		}
	}
	n.must(<-done)
	if left, _ := os.ReadDir(n.Cluster.Dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
