package scale

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	tailGroups   = 100
	tailRounds   = 100
	tailPerRound = 100
	tailInterval = 300 * time.Millisecond
)

// tailSide is a server and what its groups have got.
type tailSide struct {
	*process
	commits       bool
	read, answers atomic.Int64
}

// BenchmarkLogTailing gives three servers the same messages at the same times:
// one has no readers, one has groups that never commit, and one groups that commit every answer.
func BenchmarkLogTailing(b *testing.B) {
	alone, reading, committing := &tailSide{}, &tailSide{}, &tailSide{commits: true}
	sides := []*tailSide{alone, reading, committing}
	ctx, cancel := context.WithCancel(b.Context())
	var members sync.WaitGroup
	defer members.Wait()
	defer cancel()
	for _, side := range sides {
		side.process = startProcess(b)
		log := side.createLog("events", client.LogSettings{})
		for group := 0; group < tailGroups && side != alone; group++ {
			member := log.Group(fmt.Sprint("g", group)).Member("m")
			joined, err := member.Poll(ctx, client.PollOptions{})
			must(b, err)
			members.Go(func() { side.tail(ctx, member, joined.Next) })
		}
	}

	const checkpointed = 3 * time.Second
	time.Sleep(checkpointed)
	before := map[*tailSide]int64{alone: alone.written(), reading: reading.written(), committing: committing.written()}
	pace := time.NewTicker(tailInterval)
	defer pace.Stop()
	for round := range tailRounds {
		<-pace.C
		for _, side := range sides {
			batch := load{first: round * tailPerRound, count: tailPerRound, bodyBytes: 1000, perBatch: tailPerRound}
			batch.publish(b, side.Log("events").Target)
		}
	}
	const deliveries = tailGroups * tailRounds * tailPerRound
	behind := await(b, "every group has every message", func() bool {
		return b.Failed() || reading.read.Load() == deliveries && committing.read.Load() == deliveries
	})
	time.Sleep(checkpointed)

	wrote := func(side *tailSide) float64 { return float64(side.written() - before[side]) }
	note("groups caught up after the last write", "%v", behind.Round(time.Millisecond))
	note("written with no, reading and committing groups", "%.1f, %.1f and %.1f MB", wrote(alone)/megabyte,
		wrote(reading)/megabyte, wrote(committing)/megabyte)
	note("commits", "%d, for 1,000 MB delivered", committing.answers.Load())
	// The margin is for checkpoints, which fall on other entries in each server.
	goal(b, "writes with 100 groups that only read, over none", wrote(reading)/wrote(alone), 1.02, "times")
	// A sync writes at least one page.
	goal(b, "further writes for each commit", (wrote(committing)-wrote(alone))/float64(committing.answers.Load()),
		float64(os.Getpagesize()), "bytes")
}

func (s *tailSide) tail(ctx context.Context, member *client.Member, cursor client.Position) {
	for {
		options := client.PollOptions{After: cursor, Max: 10_000, Wait: time.Minute}
		if s.commits {
			options.Commit, options.After = cursor, ""
		}
		answer, err := member.Poll(ctx, options)
		if err != nil {
			if ctx.Err() == nil {
				s.b.Error(err)
			}
			return
		}
		cursor = answer.Next
		s.answers.Add(1)
		s.read.Add(int64(answer.Len()))
	}
}
