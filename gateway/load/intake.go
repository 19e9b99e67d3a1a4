package load

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/internal/memory"
)

// SmallRequest is the size up to which a request starts without queueing for admission; see [Turns].
const SmallRequest = 16 << 10

// ReadPiece is the most that a client must send of a large request within the stall timeout.
const ReadPiece = 64 << 10

// Intake counts the bytes of all requests between their arrival and their answer.
type Intake struct {
	Quota
	budget *memory.Budget
}

// Claim is the memory reserved for one request. One goroutine at a time uses it.
type Claim struct {
	intake *Intake
	memory memory.Reservation
	// prepaid is the part of memory that Grow has yet to hand out.
	prepaid int
}

// Claim is ClaimFor on a server without tokens.
func (in *Intake) Claim() Claim { return in.ClaimFor(nil) }

// ClaimFor starts an empty claim for a token.
func (in *Intake) ClaimFor(token any) Claim {
	return Claim{intake: in, memory: *in.budget.Reservation(memory.Requests, token)}
}

// Grow adds to the claim, or refuses at once. A request that is alone always fits.
func (c *Claim) Grow(bytes int) error {
	more := max(0, bytes-c.prepaid)
	if !c.memory.Cover(c.memory.Bytes() + more) {
		return c.intake.refusal
	}
	c.prepaid -= bytes - more
	c.intake.used.Add(int64(more))
	return nil
}

// Prepay waits until an empty claim can grow by that much without a refusal, for at most timeout. It is for a protocol
// that slows its clients down by not reading. All is taken at once, since waiting while holding some could deadlock.
func (c *Claim) Prepay(ctx context.Context, bytes int, timeout time.Duration) error {
	if !c.memory.Cover(bytes) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if c.memory.Await(ctx, bytes) != nil {
			return c.intake.refusal
		}
	}
	c.prepaid = bytes
	c.intake.used.Add(int64(bytes))
	return nil
}

// PrepayIfPlenty is Prepay without a wait, and only if that leaves half of the memory for requests to others.
func (c *Claim) PrepayIfPlenty(bytes int) bool {
	isAllowed := c.intake.used.Add(int64(bytes)) <= c.intake.limit/2
	isCovered := isAllowed && c.memory.Cover(bytes)
	if !isCovered {
		c.intake.used.Add(-int64(bytes))
		return false
	}
	c.prepaid = bytes
	return true
}

// Shrink makes some of the claim count as prepaid again, so that it can be used for something else.
func (c *Claim) Shrink(bytes int) { c.prepaid += bytes }

// Trim gives back what was prepaid and has not been used.
func (c *Claim) Trim() {
	c.intake.used.Add(-int64(c.prepaid))
	c.memory.Set(c.memory.Bytes() - c.prepaid)
	c.prepaid = 0
}

// Release gives back all of the claim.
func (c *Claim) Release() {
	c.intake.used.Add(-int64(c.memory.Bytes()))
	c.memory.Release()
	c.prepaid = 0
}

// ReadAtMost reads a body of unknown length, into spare if that has room, and claims memory before using it. If the
// body is longer than limit, it returns limit+1 bytes. With an error it returns what it has read.
func (c *Claim) ReadAtMost(spare []byte, r io.Reader, limit int) (body []byte, err error) {
	const firstRead = 2 << 10
	body = spare[:0]
	for claimed := 0; err == nil && len(body) <= limit; {
		if len(body) == claimed {
			more := min(max(len(body), firstRead), limit+1-len(body))
			// The first part is read even without memory, since it says which request is being refused.
			err = c.Grow(more)
			if err != nil && len(body) > 0 {
				break
			}
			body = slices.Grow(body, more)
			claimed += more
			if err != nil {
				n, _ := io.ReadFull(r, body[:more])
				return body[:n], err
			}
		}
		var n int
		n, err = r.Read(body[len(body):claimed])
		body = body[:len(body)+n]
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one is a connection that broke
		return body, nil
	}
	return body, err
}
