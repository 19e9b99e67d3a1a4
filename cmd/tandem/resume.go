package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// resumption is where a publish ended with a batch in doubt. Sent again under
// its id, that batch is stored unless the server remembers having done so.
type resumption struct {
	// stored counts the messages before the batch.
	stored int
	client.Doubt
	// window is the target's dedup window at the time.
	window time.Duration
}

const resumptionForm = "%d.%d.%x.%x.%s"

// String ends with a checksum, since a mistyped id would store the batch again.
func (r *resumption) String() string {
	text := fmt.Sprintf(resumptionForm, r.stored, r.Messages, r.Sent.Unix(), int64(r.window/time.Second), r.ID)
	return fmt.Sprintf("%s.%08x", text, crc32.ChecksumIEEE([]byte(text)))
}

func parseResumption(text string) (*resumption, error) {
	var sent, window int64
	r := &resumption{}
	_, err := fmt.Sscanf(text, resumptionForm, &r.stored, &r.Messages, &sent, &window, &r.ID)
	r.ID, _, _ = strings.Cut(r.ID, ".")
	r.Sent, r.window = time.Unix(sent, 0), time.Duration(window)*time.Second
	if err != nil || r.String() != text || r.stored < 0 || r.Messages < 1 {
		return nil, errors.New("that is not what a publish printed; copy it whole")
	}
	return r, nil
}

// deadline leaves a tenth of the dedup window, which may have shrunk since, for the request to arrive.
func (r *resumption) deadline(windowNow time.Duration) time.Time {
	return r.Sent.Add(min(r.window, windowNow) / 10 * 9)
}

// dedupWindow is 0 if it cannot be learnt.
func dedupWindow(ctx context.Context, c *client.Client, to client.Destination) time.Duration {
	switch {
	case to.Log != "":
		if info, err := lookAt(ctx, c.Log(to.Log)); err == nil {
			return time.Duration(*info.DedupWindow)
		}
	case to.Queue != "":
		if info, err := lookAt(ctx, c.Queue(to.Queue)); err == nil {
			return time.Duration(*info.DedupWindow)
		}
	default:
		if info, err := lookAt(ctx, c.Exchange(to.Exchange)); err == nil {
			return time.Duration(*info.DedupWindow)
		}
	}
	return 0
}

// settle sends the batch in doubt again. The doubt stays unless the server's answer ends it.
func (u *upload) settle(ctx context.Context, doubt *resumption) error {
	u.settling.Lock()
	defer u.settling.Unlock()
	left := time.Until(doubt.deadline(u.window))
	if left <= 0 {
		return errors.New("the target's dedup_window has passed, so --resume could store them twice")
	}
	batch := client.Batch{ID: doubt.ID}
	for i := range u.repeated {
		batch.Add(&u.repeated[i])
	}
	attempt, cancel := context.WithTimeout(ctx, min(left, answerTimeout))
	defer cancel()
	results, err := u.target.PublishBatch(attempt, &batch)
	// A batch that had been stored would have been answered as a duplicate, not refused for what it holds.
	refused := slices.ContainsFunc([]error{client.Invalid, client.TooLarge, client.Unroutable, client.TransformFailed, client.QueueFull},
		func(kind error) bool { return errors.Is(err, kind) })
	if err != nil && !refused {
		return err
	}
	u.mu.Lock()
	u.unsettled = nil
	if !refused {
		for result := range results.All {
			u.settled.Stored++
			if result.Duplicate {
				u.settled.Duplicates++
			}
			if u.to.Exchange != "" && len(result.Routed) == 0 {
				u.settled.Unrouted++
			}
		}
	}
	u.mu.Unlock()
	for i := 0; refused && i < len(u.repeated); i++ {
		if _, err := u.producer.Send(ctx, &u.repeated[i]); err != nil {
			return err
		}
	}
	return nil
}
