package scale

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// longestPause has a writer on each of these nodes while disturb runs, and until each has had a second's
// writes confirmed after it. It returns the longest that one of them went from a confirmation to the next.
func (c cluster) longestPause(disturb func()) time.Duration {
	const breath, lastWrites = 5 * time.Millisecond, 200
	b := c[0].b
	var over atomic.Bool
	var writers sync.WaitGroup
	longest := make([]time.Duration, len(c))
	for i, node := range c {
		log := node.Log("pulse")
		writers.Go(func() {
			for confirmed, left := time.Now(), lastWrites; left > 0; time.Sleep(breath) {
				// A write that the node leaves hanging counts in full.
				ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
				_, err := log.Publish(ctx, &client.Message{Body: make([]byte, 100)})
				cancel()
				if err == nil {
					longest[i], confirmed = max(longest[i], time.Since(confirmed)), time.Now()
					if over.Load() {
						left--
					}
				} else if time.Since(confirmed) > time.Minute || !isFailover(err) {
					b.Errorf("writes did not resume: %v", err)
					return
				}
			}
		})
	}
	time.Sleep(time.Second)
	disturb()
	over.Store(true)
	writers.Wait()
	return slices.Max(longest)
}

func notePauses(b *testing.B, what string, pauses []time.Duration, most float64) {
	b.Helper()
	note(what+", shortest and median", "%.2f s and %.2f s of %d", slices.Min(pauses).Seconds(),
		median(pauses).Seconds(), len(pauses))
	goal(b, what+", longest", slices.Max(pauses).Seconds(), most, "s")
}

// A killed process's connections are closed for it. A frozen one's stay silent, as when a machine loses power.
func BenchmarkClusterFailover(b *testing.B) {
	const rounds = 10
	nodes := startCluster(b)
	nodes.settle().createLog("pulse", client.LogSettings{})
	for _, loss := range []struct {
		name   string
		signal syscall.Signal
	}{{"killed", syscall.SIGKILL}, {"silent", syscall.SIGSTOP}} {
		var pauses []time.Duration
		for range rounds {
			leader := nodes.settle()
			pauses = append(pauses,
				nodes.but(leader).longestPause(func() { must(b, syscall.Kill(leader.pid, loss.signal)) }))
			leader.kill()
			leader.start()
		}
		notePauses(b, "pause for a "+loss.name+" leader", pauses, 12)
	}
}

// A pause is measured from before a node gets SIGTERM until after it is ready again.
func BenchmarkClusterRollingRestart(b *testing.B) {
	const rounds = 5
	nodes := startCluster(b)
	nodes.settle().createLog("pulse", client.LogSettings{})
	pauses := map[bool][]time.Duration{}
	for range rounds {
		for _, node := range nodes {
			leads := node == nodes.settle()
			pauses[leads] = append(pauses[leads], nodes.but(node).longestPause(func() {
				node.restart()
				nodes.settle()
			}))
		}
	}
	notePauses(b, "pause as a leader restarts", pauses[true], 1)
	if len(pauses[false]) > 0 {
		notePauses(b, "pause as a follower restarts", pauses[false], 1)
	}
}

// isFailover reports the errors that a change of leader may cause.
func isFailover(err error) bool {
	return errors.Is(err, client.Unavailable) || errors.Is(err, client.OutcomeUnknown)
}
