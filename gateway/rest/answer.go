package rest

import (
	"net/http"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/internal/memory"
)

const jsonType = "application/json"

// answer sends a successful operation's answer, as JSON or in its binary form. It reserves the memory for encoding
// and compressing before it does either.
func (s *service) answer(w http.ResponseWriter, r *http.Request, answer any) {
	isBinary := chooseBinary(w, r, answer)
	size := load.JSONSize
	if isBinary {
		size = load.BinarySize
	}
	encodedBytes := size(answer)
	compressedBytes := 0
	if r.Header["Accept-Encoding"] != nil {
		compressedBytes = encodedBytes
	}
	client := s.watch(w)
	defer client.Close()
	sending := s.gateway.Load.Answers.Reserve(client, encodedBytes, compressedBytes)
	defer sending.End()

	buffer := s.buffers.Get()
	defer s.buffers.Put(buffer)
	contentType := jsonType
	var err error
	if isBinary {
		contentType = api.BinaryType
		*buffer, err = api.AppendBinary(sending.Grow(*buffer), answer)
	} else {
		*buffer, err = api.AppendJSON(sending.Grow(*buffer), answer)
		*buffer = append(*buffer, '\n')
	}
	if err != nil {
		s.fail(w, err)
		return
	}

	status := http.StatusOK
	if resource, ok := answer.(interface{ IsNew() bool }); ok && resource.IsNew() {
		status = http.StatusCreated
	}
	body := *buffer
	if name := chooseCoding(w, r, len(body)); name != "" {
		compressed := s.buffers.Get()
		defer s.buffers.Put(compressed)
		*compressed = s.compressor.encode(*compressed, body, name)
		body = *compressed
		w.Header().Set("Content-Encoding", name)
	}
	client.BeginWrite()
	s.send(w, status, contentType, body, sending)
}

// watch registers a response with the memory budget, which cuts off a client that has stopped reading if others need
// the memory that its answer holds.
func (s *service) watch(w http.ResponseWriter) *memory.Client {
	return s.gateway.Load.Memory.Watch(func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
}

// fail sends an error, with the status and headers that go with its kind.
func (s *service) fail(w http.ResponseWriter, err error) {
	s.gateway.Counters.CountFailure(monitor.REST, err)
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
	client := s.watch(w)
	defer client.Close()
	client.BeginWrite()
	body := append(api.AppendError(nil, gateway.Advise(err)), '\n')
	s.send(w, kind.Code(), jsonType, body, nil)
}

func (s *service) send(w http.ResponseWriter, status int, contentType string, body []byte, sending *load.Sending) {
	s.startWriting(w)
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["X-Content-Type-Options"] = []string{"nosniff"}
	w.WriteHeader(status)
	// A client that has gone cannot be told of an error. Any messages that it leased return when their leases expire.
	_ = sending.Write(w, body)
}
