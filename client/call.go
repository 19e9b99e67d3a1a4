package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const jsonType = "application/json"

// call describes one HTTP request.
type call struct {
	method, path string
	query        url.Values
	contentType  string
	body         []byte
	// answer points to where the response is decoded. The binary encoding is used if its type has one.
	answer any
	effect effect
}

// do makes a call, with failover if the client has several addresses.
func (c *Client) do(ctx context.Context, call call) (status int, err error) {
	if call.method == http.MethodGet {
		call.effect = reads
	}
	err = c.withFailover(ctx, call.effect, func(ctx context.Context, server string) (err error) {
		status, err = c.roundTrip(ctx, server, call)
		return err
	})
	return status, err
}

// roundTrip sends a call to one server, once, and decodes the answer.
func (c *Client) roundTrip(ctx context.Context, server string, call call) (status int, err error) {
	address := server + call.path
	if len(call.query) > 0 {
		address += "?" + call.query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, call.method, address, bytes.NewReader(call.body))
	if err != nil {
		return 0, err
	}
	if call.contentType != "" {
		request.Header.Set("Content-Type", call.contentType)
	}
	decode := json.Unmarshal
	if api.HasBinaryForm(call.answer) {
		request.Header.Set("Accept", api.BinaryType)
		decode = api.DecodeBinary
	}
	response, err := c.send(server, request)
	if err != nil {
		return 0, err
	}

	defer func() { _ = response.Body.Close() }()
	body, err := readSuccess(server, response)
	if err != nil {
		return 0, err
	}
	if err := decode(body, call.answer); err != nil {
		return 0, unexpectedAnswer(server, Internal, response.StatusCode, body)
	}
	return response.StatusCode, nil
}

// readSuccess returns the body of a successful response. It turns any other response into an error.
func readSuccess(server string, response *http.Response) ([]byte, error) {
	body, err := readAnswer(response)
	switch {
	case err != nil:
		return nil, &ConnectionError{Server: server, Err: err}
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, errorFromAnswer(server, response.StatusCode, body)
	}
	return body, nil
}

// readAnswer reads a body into a new buffer. The buffer cannot be pooled, because the messages that the caller gets
// point into it.
func readAnswer(response *http.Response) ([]byte, error) {
	if size := response.ContentLength; size >= 0 && size <= maxAnswerBytes {
		body := make([]byte, size)
		_, err := io.ReadFull(response.Body, body)
		return body, err
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
}

// endpoint is the REST path of one resource: a name within a collection, such as "orders" within "logs".
type endpoint struct {
	client *Client
	// parent is set for a nested collection, such as a log's groups.
	parent           *endpoint
	collection, name string
	// check validates name. If it is nil, core.CheckName does. Queue patterns and transaction ids have other rules.
	check func(string) error
}

func (e endpoint) child(collection, name string) endpoint {
	return endpoint{client: e.client, parent: &e, collection: collection, name: name}
}

// do makes a call whose path is relative to the resource.
func (e endpoint) do(ctx context.Context, call call) (status int, err error) {
	check := e.check
	if check == nil {
		check = core.CheckName
	}
	if err := check(e.name); err != nil {
		return 0, err
	}
	call.path = "/" + url.PathEscape(e.name) + call.path
	return e.doOnCollection(ctx, call)
}

// doOnCollection makes a call whose path is relative to the collection.
func (e endpoint) doOnCollection(ctx context.Context, call call) (status int, err error) {
	call.path = "/" + e.collection + call.path
	if e.parent != nil {
		return e.parent.do(ctx, call)
	}
	call.path = "/v1" + call.path
	return e.client.do(ctx, call)
}

// invoke makes a call on a resource and returns its decoded answer.
func invoke[Answer any](ctx context.Context, e endpoint, call call) (*Answer, error) {
	answer := new(Answer)
	call.answer = answer
	if _, err := e.do(ctx, call); err != nil {
		return nil, err
	}
	return answer, nil
}

// post sends request as JSON. It is not repeated if its outcome is unknown.
func post[Answer any](ctx context.Context, e endpoint, path string, request any) (*Answer, error) {
	return postCall[Answer](ctx, e, call{path: path}, request)
}

// postIdempotent is post for a request that does no harm if it is made twice.
func postIdempotent[Answer any](ctx context.Context, e endpoint, path string, request any) (*Answer, error) {
	return postCall[Answer](ctx, e, call{path: path, effect: writesIdempotently}, request)
}

func postCall[Answer any](ctx context.Context, e endpoint, call call, request any) (*Answer, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	call.method = http.MethodPost
	call.contentType = jsonType
	call.body = body
	return invoke[Answer](ctx, e, call)
}

// byPathOrQuery makes a call that names a key or a transaction id, which can be any text. A proxy may rewrite a path
// such as "x/../a", so anything but a plain name is sent in the query string. If the server is too old to have the
// route that takes a query, the call falls back to the path.
func byPathOrQuery(text string, byPath, byQuery func() error) error {
	if core.CheckName(text) == nil {
		return byPath()
	}
	err := byQuery()
	refusal, ok := errors.AsType[*Error](err)
	if ok && refusal.Kind == NotFound && strings.HasPrefix(refusal.Description, "there is no route ") {
		return byPath()
	}
	return err
}

// getPath makes a GET request for a path that is not that of a named resource.
func getPath[Answer any](ctx context.Context, c *Client, path string) (*Answer, error) {
	answer := new(Answer)
	if _, err := c.do(ctx, call{method: http.MethodGet, path: path, answer: answer}); err != nil {
		return nil, err
	}
	return answer, nil
}
