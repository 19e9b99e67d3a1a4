package load

import (
	"io"
	"slices"

	"github.com/tandem-mq/tandem/internal/memory"
)

// SmallRequest is the size up to which a request is started without waiting for one of the [Turns].
const SmallRequest = 16 << 10

// ReadPiece is the most that a client must send of a large request within the stall timeout.
const ReadPiece = 64 << 10

// Intake is the bytes of all requests between their arrival and their answer.
type Intake struct {
	Quota
	budget *memory.Budget
}

// Claim is one request's part of the intake. One goroutine at a time uses it.
type Claim struct {
	intake *Intake
	memory memory.Reservation
}

// Claim is ClaimFor on a server without tokens.
func (in *Intake) Claim() Claim { return in.ClaimFor(nil) }

// ClaimFor starts an empty claim for a token.
func (in *Intake) ClaimFor(token any) Claim {
	return Claim{intake: in, memory: *in.budget.Reservation(memory.Requests, token)}
}

// Grow adds to the claim, or refuses at once. A request that is alone always fits.
func (c *Claim) Grow(bytes int) error {
	if !c.memory.Cover(c.memory.Bytes() + bytes) {
		return c.intake.refusal
	}
	c.intake.used.Add(int64(bytes))
	return nil
}

// Release gives it all back.
func (c *Claim) Release() {
	c.intake.used.Add(-int64(c.memory.Bytes()))
	c.memory.Release()
}

// ReadAtMost reads a body of unknown length, into spare if that has room, and claims its memory before
// using it. It returns one byte more than the limit if there is more, and after an error what it has.
func (c *Claim) ReadAtMost(spare []byte, r io.Reader, limit int) (body []byte, err error) {
	const firstRead = 2 << 10
	body = spare[:0]
	for claimed := 0; err == nil && len(body) <= limit; {
		if len(body) == claimed {
			more := min(max(len(body), firstRead), limit+1-len(body))
			// The first part is read in any case, since it says whom to refuse.
			if err = c.Grow(more); err != nil && len(body) > 0 {
				break
			}
			body, claimed = slices.Grow(body, more), claimed+more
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
