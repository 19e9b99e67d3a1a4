package logmode

import (
	"cmp"
	"context"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Reader is a place in a log that moves on with each read. One goroutine uses it.
type Reader struct {
	log    *Log
	only   *int
	at     position
	budget api.Budget
	sieve  *sieve
	// onlyWarms is set on the copy that reads ahead.
	onlyWarms bool
}

// NewReader checks a request and finds its log.
func (e *Engine) NewReader(request *api.ReadRequest) (r *Reader, err error) {
	r = &Reader{}
	r.budget, err = api.NewBudget(cmp.Or(request.Max, api.DefaultReadMax), request.MaxBytes, request.Wait, e.limits)
	if err != nil {
		return nil, err
	}
	r.at, err = parsePosition("from", request.From)
	if err != nil {
		return nil, err
	}
	r.sieve, err = newSieve(request.Key, request.Filter, e.limits)
	if err != nil {
		return nil, err
	}
	r.only = r.at.partitionOf(request.Partition)
	r.log, err = e.open(request.Name)
	return r, err
}

// Locate fixes the reader's place, such as "latest", and checks it, without reading.
func (r *Reader) Locate() (api.Position, error) {
	answer, _, err := r.readOnce(api.Budget{}, nil)
	return answer.Next, err
}

// Read returns as soon as there is a message, or after wait with none. With a
// filter it also returns, with More set, when it has scanned all that one call may.
func (r *Reader) Read(ctx context.Context, wait time.Duration) (*api.ReadAnswer, error) {
	patience := r.log.engine.store.Patience(wait)
	defer patience.Stop()
	r.log.beginRead()
	defer r.log.endRead()
	for {
		var answer *api.ReadAnswer
		var changed <-chan struct{}
		messages := memory.HoldOf(ctx).Messages()
		err := messages.Scan(ctx, r.log.engine.limits, func() (err error) {
			answer, changed, err = r.readOnce(r.budget, messages)
			return err
		})
		if err != nil {
			return nil, err
		}
		if len(answer.Runs) > 0 || answer.More {
			r.log.served.Add(int64(answer.Len()))
			r.expectMore(answer)
			return answer, nil
		}
		if again, err := patience.Await(ctx, changed); !again {
			return answer, err
		}
	}
}

func (r *Reader) readOnce(budget api.Budget, messages *memory.Reservation) (answer *api.ReadAnswer, changed <-chan struct{}, err error) {
	answer = &api.ReadAnswer{}
	err = r.log.inspect(r.only, func(*store.Tx) { changed = r.log.awaitChange() }, func(s *sight) (err error) {
		if err := s.seekWithin(r.at); err != nil {
			return err
		}
		next := &cursor{log: r.log.mark(), only: r.only, offsets: make([]int64, len(s.tracks))}
		if r.at.cursor != nil {
			next.turn = r.at.cursor.turn
		}
		g := gathering{snapshot: s.snapshot, budget: budget, sieve: r.sieve.fresh(), onlyWarms: r.onlyWarms, memory: messages}
		next.turn, err = g.gather(s.tracks, next.turn)
		if err != nil {
			return err
		}
		for i, t := range s.tracks {
			next.offsets[i] = t.next
			answer.More = answer.More || t.next < t.extent.latest
		}
		r.at, answer.Runs, answer.Next = position{cursor: next}, g.runs, next.encode()
		return nil
	})
	return answer, changed, err
}
