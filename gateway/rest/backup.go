package rest

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

// A download that takes less than backupPiece within the client timeout is cut off, since it pins disk space.
const backupPiece = 256 << 10

// backup streams a snapshot. A failure after the first byte breaks the connection, so no client takes a part for the whole.
func (d *door) backup(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", api.BackupType)
	w.Header().Set("Cache-Control", "no-store")
	if r.Method == http.MethodHead {
		return
	}
	out := &download{ctx: r.Context(), w: w, patience: d.limits.ClientTimeout, control: http.NewResponseController(w)}
	// Shutdown must not wait for a client that has stopped reading.
	defer context.AfterFunc(r.Context(), func() { out.allow(0) })()
	err := d.opts.Backup(r.Context(), out)
	switch {
	case err == nil:
		out.allow(out.patience)
	case out.begun:
		panic(http.ErrAbortHandler)
	default:
		d.fail(w, err)
	}
}

// download is a response whose every piece has a deadline.
type download struct {
	ctx      context.Context
	w        http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	begun    bool
	// mu keeps a new piece's deadline from replacing that of the shutdown.
	mu sync.Mutex
}

func (d *download) allow(patience time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		patience = 0
	}
	_ = d.control.SetWriteDeadline(time.Now().Add(patience)) // a closed connection fails the write too
}

func (d *download) Write(data []byte) (written int, err error) {
	for d.begun = true; written < len(data) && err == nil; {
		d.allow(d.patience)
		var n int
		n, err = d.w.Write(data[written:min(written+backupPiece, len(data))])
		written += n
	}
	return written, err
}
