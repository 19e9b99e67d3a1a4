package rest

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// decode makes an operation's request from the query, then the body, then the path.
func (s *service) decode(r *http.Request, op *gateway.Operation, body []byte) (any, error) {
	var query url.Values
	var err error
	if r.URL.RawQuery != "" {
		query, err = url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return nil, core.Errorf(core.Invalid,
				"the query is not URL-encoded (%v); escape its values, as curl's --url-query does", err)
		}
	}

	request := op.NewRequest()
	switch into := request.(type) {
	case *api.PublishRequest:
		into.Message, err = s.rawMessage(r, query, body)
	case *api.BatchRequest:
		err = s.bindBatch(r, query, body, into)
	default:
		err = api.BindQuery(query, request, s.limits)
		if err == nil {
			err = s.bindJSON(r, body, request)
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
	api.CarryTrace(request, r.Header.Get, s.limits)
	return request, nil
}

func (s *service) bindJSON(r *http.Request, body []byte, request any) error {
	// The body is JSON whatever type it claims, so only the type's parameters are kept. Under a text type,
	// DecodeCharset would convert the body even if it is UTF-8 already.
	contentType := r.Header.Get("Content-Type")
	if _, parameters, ok := strings.Cut(contentType, ";"); ok {
		contentType = "application/json;" + parameters
	}
	text, _, err := api.DecodeCharset(body, contentType)
	if err != nil {
		return err
	}
	if len(text) > s.limits.RequestBytes {
		return s.limits.ErrRequestTooLarge()
	}
	return api.Bind(text, request, s.limits)
}

func (s *service) bindBatch(r *http.Request, query url.Values, body []byte, into *api.BatchRequest) error {
	for header := range r.Header {
		if field, ok := api.FieldOfHeader(header); ok && field != core.FieldID.String() {
			return core.Errorf(core.Invalid,
				"the header %s is for a single publish; in a batch, give each message that field", core.Quote(header))
		}
	}

	into.ID = r.Header.Get("Tandem-Id")
	err := api.BindQuery(query, into, s.limits)
	if err != nil {
		return err
	}
	if api.MediaType(r.Header.Get("Content-Type")) != api.BinaryType {
		return s.bindJSON(r, body, into)
	}
	into.Messages, err = api.ParseBinaryBatch(body, s.limits)
	return err
}

// rawMessage makes the message of a single publish, whose body is the message's own and whose fields come from the
// query and the headers.
func (s *service) rawMessage(r *http.Request, query url.Values, body []byte) (api.OneMessage, error) {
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
	return raw.Finish(body, r.Header.Get("Content-Type"), s.limits)
}
