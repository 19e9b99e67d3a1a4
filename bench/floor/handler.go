package floor

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// maxRequestBytes is far above the workloads' largest batch.
const maxRequestBytes = 8 << 20

// handler serves one journal: publish?messages=N, and fetch?max=N&ack=N&wait=NANOSECONDS.
type handler struct {
	journal *journal
	buffers sync.Pool
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request, publish bool) {
	buffer, ok := h.buffers.Get().(*[]byte)
	if !ok {
		buffer = new([]byte)
	}
	defer h.buffers.Put(buffer)
	query := r.URL.Query()
	number := func(name string) int {
		value, _ := strconv.Atoi(query.Get(name))
		return value
	}
	var err error
	if publish {
		size := int(min(max(r.ContentLength, 0), maxRequestBytes))
		*buffer = slices.Grow((*buffer)[:0], size)[:size]
		_, err = io.ReadFull(r.Body, *buffer)
		if err == nil {
			err = h.journal.commit(*buffer, number("messages"))
		}
	} else {
		*buffer, err = h.fetch(r, (*buffer)[:0], number("ack"), number("max"), time.Duration(number("wait")))
		if err == nil {
			w.Header().Set("Content-Length", strconv.Itoa(len(*buffer)))
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(*buffer)
		}
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (h *handler) fetch(r *http.Request, dst []byte, ack, most int, wait time.Duration) ([]byte, error) {
	if ack > 0 {
		if err := h.journal.commit([]byte(r.URL.RawQuery), -ack); err != nil {
			return dst, err
		}
	}
	timeout := time.After(wait)
	for {
		extents, grown := h.journal.take(most)
		if len(extents) > 0 {
			return h.journal.read(dst, extents)
		}
		select {
		case <-grown:
		case <-timeout:
			return dst, nil
		case <-r.Context().Done():
			return dst, nil
		}
	}
}
