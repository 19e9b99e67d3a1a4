package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const jsonType = "application/json"

// call is one request. Its answer comes in the binary form if it has one.
type call struct {
	method, path string
	query        url.Values
	contentType  string
	body         []byte
	answer       any
	effect       effect
}

func (c *Client) do(ctx context.Context, call call) (status int, err error) {
	if call.method == http.MethodGet {
		call.effect = reads
	}
	err = c.onANode(ctx, call.effect, func(ctx context.Context, server string) (err error) {
		status, err = c.exchange(ctx, server, call)
		return err
	})
	return status, err
}

// exchange makes one request of one server.
func (c *Client) exchange(ctx context.Context, server string, call call) (status int, err error) {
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
	if decode(body, call.answer) != nil {
		return 0, foreignAnswer(server, Internal, response.StatusCode, body)
	}
	return response.StatusCode, nil
}

// readSuccess returns the body of a success, and any other answer as its error.
func readSuccess(server string, response *http.Response) ([]byte, error) {
	body, err := readAnswer(response)
	switch {
	case err != nil:
		return nil, &ConnectionError{Server: server, Err: err}
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, refusal(server, response.StatusCode, body)
	}
	return body, nil
}

// readAnswer returns a buffer of its own, since the messages in it live as long as the caller likes.
func readAnswer(response *http.Response) ([]byte, error) {
	if size := response.ContentLength; size >= 0 && size <= maxAnswerBytes {
		body := make([]byte, size)
		_, err := io.ReadFull(response.Body, body)
		return body, err
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
}

// endpoint is a name within a collection, such as "logs".
type endpoint struct {
	client *Client
	// parent is set for a collection that belongs to a name, as groups do to a log.
	parent           *endpoint
	collection, name string
	// check replaces the rule for names, for a pattern or an id.
	check func(string) error
}

func (e endpoint) child(collection, name string) endpoint {
	return endpoint{client: e.client, parent: &e, collection: collection, name: name}
}

// do makes a call whose path follows the endpoint's.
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

// doOnCollection makes a call whose path follows the collection's.
func (e endpoint) doOnCollection(ctx context.Context, call call) (status int, err error) {
	call.path = "/" + e.collection + call.path
	if e.parent != nil {
		return e.parent.do(ctx, call)
	}
	call.path = "/v1" + call.path
	return e.client.do(ctx, call)
}

// ask makes a call and returns its answer.
func ask[Answer any](ctx context.Context, e endpoint, call call) (*Answer, error) {
	answer := new(Answer)
	call.answer = answer
	if _, err := e.do(ctx, call); err != nil {
		return nil, err
	}
	return answer, nil
}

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
	call.method, call.contentType, call.body = http.MethodPost, jsonType, body
	return ask[Answer](ctx, e, call)
}
