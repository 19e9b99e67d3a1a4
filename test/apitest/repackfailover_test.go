package apitest

import (
	"testing"

	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestANewLeaderRepacksWhatTheOldOneLeftSparse(t *testing.T) {
	t.Parallel()
	// The clock stands still, so the old leader never gets to a round of its own.
	frozen := &clock{Clock: clocktest.New()}
	cluster := servertest.StartCluster(t, smallSegments, func(config *server.Config) { config.Clock = frozen.Clock })
	w := &world{T: t, clock: frozen, server: &subject{cluster.Follower(), cluster}, log: &serverLog{}}
	t.Cleanup(w.hangUp)
	c := w.dial(overREST)
	c.passOneIn240("exchange", "")
	c.do("logs.truncate", "all", `{"before":"latest"}`)
	w.must(cluster.Leader().Close())

	w.hangUp()
	w.server.Server = cluster.Follower()
	c = w.dial(overREST)
	if left := c.journalBytes(); left > 2*10*paddedBytes+journalSlack {
		t.Errorf("10 messages keep %d bytes on a follower", left)
	}
	c.contents("logs", "few").hasEvery(240, 10)
}
