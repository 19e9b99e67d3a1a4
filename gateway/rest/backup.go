package rest

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

// backupPiece is how much a download must take within the client timeout. A slower one is cut off, since a running
// backup keeps disk space from being freed.
const backupPiece = 256 << 10

// backup streams a snapshot. A failure after the first byte breaks the connection, so that no client mistakes a part
// for the whole.
func (s *service) backup(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", api.BackupType)
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return
	}

	out := &download{ctx: r.Context(), w: w, timeout: s.limits.ClientTimeout, control: http.NewResponseController(w)}
	// Shutdown must not wait for a client that has stopped reading.
	stop := context.AfterFunc(r.Context(), func() { out.setTimeout(0) })
	defer stop()
	err := s.opts.Backup(r.Context(), out)
	switch {
	case err == nil:
		out.setTimeout(out.timeout)
	case out.begun:
		panic(http.ErrAbortHandler)
	default:
		s.fail(w, err)
	}
}

// download writes a response in pieces, each with a deadline of its own.
type download struct {
	ctx     context.Context
	w       http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	begun   bool
	// mu keeps a new piece's deadline from replacing that of the shutdown.
	mu sync.Mutex
}

// setTimeout sets the deadline for the next write. Once the request's context has ended, the deadline is now.
func (d *download) setTimeout(timeout time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		timeout = 0
	}
	_ = d.control.SetWriteDeadline(time.Now().Add(timeout)) // a closed connection fails the write too
}

func (d *download) Write(data []byte) (written int, err error) {
	d.begun = true
	for written < len(data) && err == nil {
		d.setTimeout(d.timeout)
		piece := data[written:min(written+backupPiece, len(data))]
		var n int
		n, err = d.w.Write(piece)
		written += n
	}
	return written, err
}
