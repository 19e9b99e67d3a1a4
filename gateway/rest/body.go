package rest

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
)

const (
	// A body that is refused is read to its end, unless it is this many times larger than the limit.
	oversizeFactor = 4
	// requestOverhead is about what a request costs beside its body.
	requestOverhead = 8 << 10
)

// readBody reads and decompresses a request's body. It claims the memory for that first.
func (s *service) readBody(w http.ResponseWriter, r *http.Request, claim *load.Claim) (body []byte, err error) {
	limit := s.limits.RequestBytes
	if r.ContentLength > int64(limit) {
		err = s.limits.ErrRequestTooLarge()
	} else {
		err = claim.Grow(requestOverhead + int(max(r.ContentLength, 0)))
	}
	if r.ContentLength == 0 {
		return nil, err
	}

	source := s.withReadDeadlines(w, r)
	switch {
	case err != nil && r.Header.Get("Expect") != "":
		// A client that waits for "100 Continue" has sent nothing yet.
		return nil, err
	case err != nil:
	case r.ContentLength > 0:
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(source, body)
	default:
		body, err = claim.ReadAtMost(nil, source, limit)
		if len(body) > limit {
			err = s.limits.ErrRequestTooLarge()
		}
	}
	if err != nil {
		claim.Release()
		return nil, s.refuseBody(source, r.ContentLength, err)
	}

	body, err = s.compressor.decode(body, r.Header["Content-Encoding"], claim)
	if len(body) > limit {
		return nil, s.limits.ErrRequestTooLarge()
	}
	return body, err
}

// refuseBody returns the error for a body that was not read. If the server refused it, the rest is read and dropped,
// since many clients write their whole request before they read an answer.
func (s *service) refuseBody(body io.Reader, length int64, cause error) error {
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		return core.Errorf(core.Invalid, "the request's body came too slowly; send it again, "+
			"in smaller requests if the link is slow, or raise --client-timeout")
	}
	if _, refused := errors.AsType[*core.Error](cause); !refused {
		return core.Errorf(core.Invalid, "the request's body broke off (%v); send it again", cause)
	}
	if most := oversizeFactor * int64(s.limits.RequestBytes); length <= most {
		_, _ = io.CopyN(io.Discard, body, most) // the request is refused either way
	}
	return cause
}

// withReadDeadlines returns a reader that gives up on a large body if the client stalls. The client could otherwise
// hold its memory until the HTTP server's ReadTimeout.
func (s *service) withReadDeadlines(w http.ResponseWriter, r *http.Request) io.Reader {
	if 0 <= r.ContentLength && r.ContentLength <= load.SmallRequest {
		return r.Body
	}
	return &deadlineBody{
		body:  r.Body,
		conn:  http.NewResponseController(w),
		stall: s.limits.StallTimeout(),
		end:   time.Now().Add(s.limits.ClientTimeout),
	}
}

// deadlineBody is a request's body with two timeouts: each read may take as long as stall, and the last must finish
// by end.
type deadlineBody struct {
	body  io.Reader
	conn  *http.ResponseController
	stall time.Duration
	end   time.Time
	ended bool
}

// Read sets no deadline once the body has ended. net/http then keeps reading to notice a hang-up, and a deadline
// would cut a long poll short.
func (b *deadlineBody) Read(into []byte) (n int, err error) {
	if b.ended {
		return 0, io.EOF
	}
	timeout := min(b.stall, time.Until(b.end))
	_ = b.conn.SetReadDeadline(time.Now().Add(timeout)) // if the connection has failed, the read fails too
	n, err = b.body.Read(into)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}
