package logmode

import (
	"cmp"
	"context"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Reader is a place in a log that moves on with each read. One goroutine uses it.
type Reader struct {
	engine *Engine
	name   string
	// log is set by the first look, so that a later log of the same name is not mistaken for it.
	log    *Log
	only   *int
	at     position
	budget api.Budget
}

// NewReader checks a request without touching the log.
func (e *Engine) NewReader(request *api.ReadRequest) (*Reader, error) {
	budget, err := api.NewBudget(cmp.Or(request.Max, api.DefaultReadMax), request.MaxBytes, request.Wait, e.limits)
	if err != nil {
		return nil, err
	}
	from, err := parsePosition(request.From)
	if err != nil {
		return nil, core.AsError(err).In("from")
	}
	return &Reader{engine: e, name: request.Name, only: from.partitionOf(request.Partition), at: from, budget: budget}, nil
}

// Locate fixes the reader's place, such as "latest", and checks it, without reading.
func (r *Reader) Locate() (api.Position, error) {
	answer, _, err := r.readOnce(api.Budget{})
	if err != nil {
		return "", err
	}
	return answer.Next, nil
}

// Read returns as soon as there is a message, or after wait with none.
func (r *Reader) Read(ctx context.Context, wait time.Duration) (*api.ReadAnswer, error) {
	patience := r.engine.store.Patience(wait)
	defer patience.Stop()
	for {
		answer, changed, err := r.readOnce(r.budget)
		if err != nil || len(answer.Runs) > 0 || answer.More {
			return answer, err
		}
		if again, err := patience.Await(ctx, changed); !again {
			return answer, err
		}
	}
}

func (r *Reader) readOnce(budget api.Budget) (*api.ReadAnswer, <-chan struct{}, error) {
	s, changed, err := r.look()
	if err != nil {
		return nil, nil, err
	}
	defer s.snapshot.Close()
	if err := s.seek(r.at); err != nil {
		return nil, nil, err
	}
	for i := range s.tracks {
		if err := s.tracks[i].checkRange(s.tracks[i].next); err != nil {
			return nil, nil, err
		}
	}
	next := &cursor{log: r.log.ID, only: r.only, offsets: make([]int64, len(s.tracks))}
	if r.at.cursor != nil {
		next.turn = r.at.cursor.turn
	}
	g := gathering{snapshot: s.snapshot, budget: budget}
	if next.turn, err = g.gather(s.tracks, next.turn); err != nil {
		return nil, nil, err
	}
	answer := &api.ReadAnswer{Messages: api.Messages{Runs: g.runs}}
	for i, t := range s.tracks {
		next.offsets[i] = t.next
		answer.More = answer.More || t.next < t.extent.latest
	}
	r.at, answer.Next = position{cursor: next}, next.encode()
	return answer, changed, nil
}

// look waits for a sync only when it must: for an error, or for a log that is not yet on disk.
func (r *Reader) look() (s *sight, changed <-chan struct{}, err error) {
	var defined store.Ticket
	ticket, err := r.engine.store.Inspect(func(tx *store.Tx) (err error) {
		if r.log == nil {
			if r.log, err = r.engine.Find(r.name); err != nil {
				return err
			}
		}
		if r.log.deleted {
			return r.log.errDeleted()
		}
		defined, changed = r.log.defined, r.log.awaitChange()
		s, err = r.log.look(tx, r.only)
		return err
	})
	if err != nil {
		return nil, nil, cmp.Or(ticket.Wait(), err)
	}
	if err := defined.Wait(); err != nil {
		s.snapshot.Close()
		return nil, nil, err
	}
	return s, changed, nil
}
