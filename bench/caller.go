package bench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
)

// The transport is tuned as the Go client's is, so that only the servers differ.
const (
	idleConnections  = 512
	writeBufferBytes = 128 << 10
)

// Caller makes plain HTTP requests with as little work as net/http allows.
type Caller struct{ transport *http.Transport }

// NewCaller returns a caller with a connection pool of its own.
func NewCaller() Caller {
	return Caller{&http.Transport{
		MaxIdleConnsPerHost: idleConnections,
		WriteBufferSize:     writeBufferBytes,
		DisableCompression:  true,
	}}
}

// Call sends a request and returns the response body, reusing the memory of dst.
// Any status but 200 is an error.
func (c Caller) Call(ctx context.Context, method, url string, body, dst []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer := bytes.NewBuffer(dst[:0])
	if response.ContentLength != 0 {
		_, err = answer.ReadFrom(response.Body)
	}
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(answer.Bytes()))
	}
	return answer.Bytes(), err
}

// Close closes the idle connections.
func (c Caller) Close() { c.transport.CloseIdleConnections() }
