package rest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/gorilla/mux"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// A body past the request limit is read to its end, unless it is this many times larger.
const oversizeFactor = 4

// decode makes an operation's request from the query, then the body, then the path.
func (d *door) decode(r *http.Request, op *gateway.Operation) (any, error) {
	var query url.Values
	var err error
	if r.URL.RawQuery != "" {
		if query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
			return nil, core.Errorf(core.Invalid, "the query is not URL-encoded (%v); escape its values, as curl's --url-query does", err)
		}
	}
	body, err := d.readBody(r)
	if err != nil {
		return nil, err
	}
	request := op.NewRequest()
	switch into := request.(type) {
	case *api.PublishRequest:
		into.Message, err = d.rawMessage(r, query, body)
	case *api.BatchRequest:
		err = d.bindBatch(r, query, body, into)
	default:
		if err = api.BindQuery(query, request, d.limits); err == nil {
			err = api.Bind(body, request, d.limits)
		}
	}
	if err != nil {
		return nil, err
	}
	for name, escaped := range mux.Vars(r) {
		// net/http has refused a path that cannot be unescaped.
		value, _ := url.PathUnescape(escaped)
		api.SetText(request, name, value)
	}
	return request, nil
}

func (d *door) bindBatch(r *http.Request, query url.Values, body []byte, into *api.BatchRequest) error {
	for header := range r.Header {
		if field, ok := api.FieldOfHeader(header); ok && field != core.FieldID.String() {
			return core.Errorf(core.Invalid, "the header %s is for a single publish; in a batch, give each message that field", core.Quote(header))
		}
	}
	into.ID = r.Header.Get("Tandem-Id")
	err := api.BindQuery(query, into, d.limits)
	if err != nil {
		return err
	}
	if api.MediaType(r.Header.Get("Content-Type")) != api.BinaryType {
		return api.Bind(body, into, d.limits)
	}
	into.Messages, err = api.ParseBinaryBatch(body, d.limits)
	return err
}

func (d *door) rawMessage(r *http.Request, query url.Values, body []byte) (api.OneMessage, error) {
	var raw api.RawMessage
	if err := raw.SetQuery(query); err != nil {
		return api.OneMessage{}, err
	}
	for _, header := range slices.Sorted(maps.Keys(r.Header)) {
		if name, ok := api.FieldOfHeader(header); ok {
			for _, value := range r.Header[header] {
				if err := raw.Set(name, value); err != nil {
					return api.OneMessage{}, core.AsError(err).In("header %s", core.Quote(header))
				}
			}
		}
	}
	return raw.Finish(body, r.Header.Get("Content-Type"), d.limits)
}

func (d *door) readBody(r *http.Request) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	if r.ContentLength > int64(d.limits.RequestBytes) {
		// A client that waits for "100 Continue" has sent nothing yet.
		if r.Header.Get("Expect") == "" {
			d.discardBody(r)
		}
		return nil, d.limits.ErrRequestTooLarge()
	}
	var body []byte
	var err error
	if r.ContentLength > 0 {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, err = readAtMost(r.Body, d.limits.RequestBytes)
	}
	if err != nil {
		return nil, core.Errorf(core.Invalid, "the request's body broke off (%v); send it again", err)
	}
	if len(body) <= d.limits.RequestBytes {
		body, err = d.coding.decode(body, r.Header.Get("Content-Encoding"))
	} else {
		d.discardBody(r)
	}
	if len(body) > d.limits.RequestBytes {
		return nil, d.limits.ErrRequestTooLarge()
	}
	return body, err
}

// discardBody lets a client that writes before it reads get as far as the error.
func (d *door) discardBody(r *http.Request) {
	if most := oversizeFactor * int64(d.limits.RequestBytes); r.ContentLength <= most {
		_, _ = io.CopyN(io.Discard, r.Body, most) // the request is refused either way
	}
}

// readAtMost returns one byte more than the limit if there is more.
func readAtMost(r io.Reader, limit int) ([]byte, error) {
	var body bytes.Buffer
	_, err := body.ReadFrom(io.LimitReader(r, int64(limit)+1))
	return body.Bytes(), err
}
