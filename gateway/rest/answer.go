package rest

import (
	"net/http"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

const jsonType = "application/json"

func (d *door) answer(w http.ResponseWriter, r *http.Request, answer any) {
	sending := d.gateway.Load.Answers.Begin(answer, func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
	defer sending.End()
	if sending != nil {
		d.startWriting(w) // now, since later it could undo a cut-off
	}
	buffer := d.buffers.Get()
	defer d.buffers.Put(buffer)
	contentType := jsonType
	var err error
	if chooseBinary(w, r, answer) {
		contentType = api.BinaryType
		*buffer, err = api.AppendBinary(*buffer, answer)
	} else {
		*buffer, err = api.AppendJSON(sending.Grow(*buffer), answer)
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
	if name := chooseCoding(w, r, len(body)); name != "" {
		packed := d.buffers.Get()
		defer d.buffers.Put(packed)
		*packed = d.coding.encode(*packed, body, name)
		body = *packed
		w.Header().Set("Content-Encoding", name)
	}
	d.send(w, status, contentType, body, sending)
}

func (d *door) fail(w http.ResponseWriter, err error) {
	d.gateway.Counters.CountFailure(monitor.REST, err)
	kind := core.AsError(err).Kind
	switch kind {
	case core.Busy, core.Unavailable, core.QueueFull:
		w.Header().Set("Retry-After", "1")
	case core.DiskFull:
		w.Header().Set("Retry-After", "5")
	case core.Unauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="tandem"`)
		w.Header().Set("Connection", "close")
	}
	d.send(w, kind.Code(), jsonType, append(api.AppendError(nil, err), '\n'), nil)
}

func (d *door) send(w http.ResponseWriter, status int, contentType string, body []byte, sending *load.Sending) {
	if sending == nil {
		d.startWriting(w)
	}
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["X-Content-Type-Options"] = []string{"nosniff"}
	w.WriteHeader(status)
	// A client that has gone cannot be told; what it leased comes back by itself.
	_ = sending.Write(w, body)
}
