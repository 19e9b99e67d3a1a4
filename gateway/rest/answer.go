package rest

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const jsonType = "application/json"

func (d *door) answer(w http.ResponseWriter, r *http.Request, answer any) {
	buffer := d.buffers.Get()
	defer d.buffers.Put(buffer)
	contentType := jsonType
	var err error
	if api.HasBinaryForm(answer) && strings.Contains(r.Header.Get("Accept"), api.BinaryType) {
		contentType = api.BinaryType
		*buffer, err = api.AppendBinary(*buffer, answer)
	} else {
		*buffer, err = api.AppendJSON(*buffer, answer)
		*buffer = append(*buffer, '\n')
	}
	if err != nil {
		d.fail(w, err)
		return
	}
	status := http.StatusOK
	if resource, ok := answer.(interface{ IsNew() bool }); ok && resource.IsNew() {
		status = http.StatusCreated
	}
	body := *buffer
	if name := chooseCoding(r.Header.Get("Accept-Encoding"), len(body)); name != "" {
		packed := d.buffers.Get()
		defer d.buffers.Put(packed)
		*packed = d.coding.encode(*packed, body, name)
		body = *packed
		w.Header().Set("Content-Encoding", name)
		w.Header().Add("Vary", "Accept-Encoding")
	}
	send(w, status, contentType, body)
}

func (d *door) fail(w http.ResponseWriter, err error) {
	kind := core.AsError(err).Kind
	if kind == core.Busy || kind == core.Unavailable || kind == core.QueueFull {
		w.Header().Set("Retry-After", "1")
	}
	send(w, kind.Code(), jsonType, append(api.AppendError(nil, err), '\n'))
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["X-Content-Type-Options"] = []string{"nosniff"}
	w.WriteHeader(status)
	// A client that has gone cannot be told; what it leased comes back by itself.
	_, _ = w.Write(body)
}
