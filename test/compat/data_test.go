package compat

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

// fixture is a release's files, unpacked, with a clock that stands where the release opened them.
type fixture struct {
	transcript
	folder string
	clock  *clocktest.Clock
}

func eachFixture(t *testing.T, name string, test func(*testing.T, compattest.Release, *fixture)) {
	t.Parallel()
	compattest.EachRelease(t, func(t *testing.T, release compattest.Release) {
		f := &fixture{folder: unpack(t, release.Path(name+".tar.zst")), clock: clocktest.New()}
		release.ReadJSON(t, name+".json", &f.transcript)
		f.clock.Jump(f.Opened.Sub(f.clock.Wall()))
		test(t, release, f)
	})
}

func (f *fixture) configure(config *server.Config) {
	config.Data, config.Token, config.Clock = f.folder, adminToken, f.clock
	if config.Cluster != nil {
		config.Data = filepath.Join(f.folder, config.Cluster.Node)
		config.Cluster.Secret = clusterSecret
	}
}

func TestAKilledServersFolderOpensWhole(t *testing.T) {
	eachFixture(t, "lone", func(t *testing.T, release compattest.Release, f *fixture) {
		checkFolder(t, f.folder)
		s := servertest.Start(t, f.configure)
		f.replay(t, s.HTTPURL())
		release.CheckLines(t, "metrics-lone.txt", metricsOf(t, s.HTTPURL()))
		s.Restart()
		f.checkDeadlines(t, s.HTTPURL())
		check(t, s.Close())
		checkFolder(t, f.folder)
	})
}

func TestABackupRestoresWhole(t *testing.T) {
	eachFixture(t, "backup", func(t *testing.T, _ compattest.Release, f *fixture) {
		file, err := os.Open(filepath.Join(f.folder, backupFile))
		check(t, err)
		defer file.Close()
		backup, err := store.ReadBackup(file)
		check(t, err)
		f.folder = t.TempDir()
		check(t, bridge.Restore(t.Context(), backup, f.folder))

		s := servertest.Start(t, f.configure)
		f.replay(t, s.HTTPURL())
		f.checkDeadlines(t, s.HTTPURL())
	})
}

func TestAKilledClustersFoldersOpenWhole(t *testing.T) {
	eachFixture(t, "cluster", func(t *testing.T, release compattest.Release, f *fixture) {
		cluster := servertest.StartCluster(t, f.configure)
		url := cluster.Follower().HTTPURL()
		f.replay(t, url)
		release.CheckLines(t, "metrics-cluster.txt", metricsOf(t, url))
		f.checkDeadlines(t, url)

		// One node was killed before the others, and has had to apply the release's part of the stream.
		leader := cluster.Leader()
		goal := leader.Applied()
		for _, node := range cluster.Nodes {
			eventually(t, "a node catches up", func() error {
				if applied := node.Applied(); applied < goal {
					return fmt.Errorf("%s has applied %d of %d", node.Config.Cluster.Node, applied, goal)
				}
				return nil
			})
		}
		for _, node := range cluster.Nodes {
			if node != leader {
				check(t, node.Close())
			}
		}
		check(t, leader.Close())
		for _, node := range cluster.Nodes {
			checkFolder(t, node.Config.Data)
		}
	})
}

// checkDeadlines lets time pass, which a recording cannot. The stored lease and delay must both end.
func (f *fixture) checkDeadlines(t *testing.T, url string) {
	t.Helper()
	expect := func(want string) {
		t.Helper()
		eventually(t, "the queue's deadlines", func() error {
			_, body := send(t, url, request{Method: http.MethodGet, Path: "/v1/queues/timed/messages?state=ready"})
			if got := gjson.GetBytes(body, "messages.#.text").Raw; got != want {
				return fmt.Errorf("%s are ready, and not %s", got, want)
			}
			return nil
		})
	}
	expect(`[]`)
	f.clock.Advance(90 * time.Minute)
	expect(`["leased for an hour"]`)
	f.clock.Advance(time.Hour)
	expect(`["leased for an hour","delayed for two hours"]`)
}

func checkFolder(t *testing.T, folder string) {
	t.Helper()
	inspection, err := bridge.Inspect(t.Context(), folder, nil)
	check(t, err)
	check(t, inspection.Close())
	if !inspection.Sound || inspection.Logs == 0 || inspection.Queues == 0 {
		t.Errorf("the check of %s finds %+v", folder, inspection.Findings)
	}
}
