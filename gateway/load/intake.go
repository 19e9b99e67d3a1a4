package load

import (
	"io"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// SmallRequest is the size up to which a request may use the share of the
// intake that larger ones may not, so that acks get through a flood of publishes.
const SmallRequest = 16 << 10

// ReadPiece is the most that a client must send of a large request within the stall timeout.
const ReadPiece = 64 << 10

// longestTurnWait is about when clients give up, after which the work would be wasted. It runs on the machine's clock, as theirs do.
const longestTurnWait = 5 * time.Second

// Intake is the bytes of all requests between their arrival and their answer.
type Intake struct {
	Quota
	// working has a token for each large request that is being parsed, routed and staged.
	working chan struct{}
}

// Claim is one request's part of the intake. One goroutine at a time uses it.
type Claim struct {
	intake *Intake
	bytes  int64
}

// Claim starts an empty claim.
func (in *Intake) Claim() Claim { return Claim{intake: in} }

// Grow adds to the claim, or refuses at once. A request that is alone always fits.
func (c *Claim) Grow(bytes int) error {
	in, wanted := c.intake, c.bytes+int64(bytes)
	limit := in.limit
	if wanted > SmallRequest {
		limit -= limit / 8
	}
	if used := in.used.Add(int64(bytes)); used > limit && used != wanted {
		in.used.Add(-int64(bytes))
		return in.refusal
	}
	c.bytes = wanted
	return nil
}

// Release gives it all back.
func (c *Claim) Release() {
	c.intake.used.Add(-c.bytes)
	c.bytes = 0
}

// AwaitTurn comes before the costly part of a large request that arrived at since. Taking turns bounds
// the memory of that work, and leaves time to refuse the others. EndTurn must follow a success.
func (in *Intake) AwaitTurn(since time.Time) error {
	left := longestTurnWait - time.Since(since)
	if left <= 0 {
		return errBehind()
	}
	patience := time.NewTimer(left)
	defer patience.Stop()
	select {
	case in.working <- struct{}{}:
		return nil
	case <-patience.C:
		return errBehind()
	}
}

// EndTurn lets the next one in.
func (in *Intake) EndTurn() { <-in.working }

func errBehind() error {
	return core.Errorf(core.Busy, "requests arrive faster than they can be stored, and this one waited %s for its turn; slow down and send it again", longestTurnWait)
}

// ReadAtMost reads a body of unknown length, and claims its memory before using
// it. It returns one byte more than the limit if there is more, and after an error what it has.
func (c *Claim) ReadAtMost(r io.Reader, limit int) (body []byte, err error) {
	const firstRead = 512
	for err == nil && len(body) <= limit {
		if len(body) == cap(body) {
			more := min(max(len(body), firstRead), limit+1-len(body))
			// The first part is read in any case, since it says whom to refuse.
			if err = c.Grow(more); err != nil && len(body) > 0 {
				break
			}
			body = slices.Grow(body, more)[: len(body) : len(body)+more]
			if err != nil {
				n, _ := io.ReadFull(r, body[:more])
				return body[:n], err
			}
		}
		var n int
		n, err = r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one is a connection that broke
		return body, nil
	}
	return body, err
}
