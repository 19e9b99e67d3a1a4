package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// resumeToken is the value of --resume. It records where a publish stopped with a batch in doubt, that is, one whose
// outcome is unknown. The next run sends that batch again under the same id, and the server drops it if it has it.
type resumeToken struct {
	// stored counts the messages before the batch.
	stored int
	client.Doubt
	// window is the target's dedup window at the time.
	window time.Duration
}

const resumeTokenFormat = "%d.%d.%x.%x.%s"

// String encodes the token. It ends with a checksum, because a mistyped id would store the batch twice.
func (r *resumeToken) String() string {
	text := fmt.Sprintf(resumeTokenFormat, r.stored, r.Messages, r.Sent.Unix(), int64(r.window/time.Second), r.ID)
	return fmt.Sprintf("%s.%08x", text, crc32.ChecksumIEEE([]byte(text)))
}

func parseResumeToken(text string) (*resumeToken, error) {
	var sent, window int64
	r := &resumeToken{}
	_, err := fmt.Sscanf(text, resumeTokenFormat, &r.stored, &r.Messages, &sent, &window, &r.ID)
	r.ID, _, _ = strings.Cut(r.ID, ".")
	r.Sent = time.Unix(sent, 0)
	r.window = time.Duration(window) * time.Second
	if err != nil || r.String() != text || r.stored < 0 || r.Messages < 1 {
		return nil, errors.New("that is not what a publish printed; copy it whole")
	}
	return r, nil
}

// deadline is the last safe time to resend the batch. It leaves a tenth of the dedup window for the request to arrive,
// and allows for a window that has been shortened since.
func (r *resumeToken) deadline(windowNow time.Duration) time.Time {
	return r.Sent.Add(min(r.window, windowNow) / 10 * 9)
}

// dedupWindow returns the destination's dedup window, or 0 if the request fails.
func dedupWindow(ctx context.Context, c *client.Client, to client.Destination) time.Duration {
	switch {
	case to.Log != "":
		if info, err := getInfo(ctx, c.Log(to.Log)); err == nil {
			return time.Duration(*info.DedupWindow)
		}
	case to.Queue != "":
		if info, err := getInfo(ctx, c.Queue(to.Queue)); err == nil {
			return time.Duration(*info.DedupWindow)
		}
	default:
		if info, err := getInfo(ctx, c.Exchange(to.Exchange)); err == nil {
			return time.Duration(*info.DedupWindow)
		}
	}
	return 0
}

// resend publishes the batch in doubt again. It stays in doubt unless the server stores it or rejects its content. If
// the server rejects it, its messages go to the producer, which stores those before the bad one.
func (u *upload) resend(ctx context.Context, doubt *resumeToken) error {
	u.resending.Lock()
	defer u.resending.Unlock()
	left := time.Until(doubt.deadline(u.window))
	if left <= 0 {
		return errors.New("the target's dedup_window has passed, so --resume could store them twice")
	}
	batch := client.Batch{ID: doubt.ID}
	for i := range u.toResend {
		batch.Add(&u.toResend[i])
	}
	attempt, cancel := context.WithTimeout(ctx, min(left, answerTimeout))
	defer cancel()
	results, err := u.target.PublishBatch(attempt, &batch)
	// A rejection proves that the first attempt stored nothing, or the server would have reported a duplicate.
	refused := isBadMessage(err) || errors.Is(err, client.QueueFull)
	if err != nil && !refused {
		return err
	}
	u.mu.Lock()
	u.inDoubt = nil
	if !refused {
		for result := range results.All {
			u.resent.Stored++
			if result.Duplicate {
				u.resent.Duplicates++
			}
			if u.to.Exchange != "" && len(result.Routed) == 0 {
				u.resent.Unrouted++
			}
		}
	}
	u.mu.Unlock()
	for i := 0; refused && i < len(u.toResend); i++ {
		if _, err := u.producer.Send(ctx, &u.toResend[i]); err != nil {
			return err
		}
	}
	return nil
}
