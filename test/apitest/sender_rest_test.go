package apitest

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

// routeOf is the contract's table, kept apart from the server's own. A word in
// braces is the name, or a field that REST moves from the JSON into the path.
func routeOf(op string) (method, path string) {
	fixed := map[string]string{
		"activity.history": "/v1/activity/history",
		"node.get":         "/v1/node",
		"tokens.self":      "/v1/token",
		"cluster.get":      "/v1/cluster",
	}
	if path, ok := fixed[op]; ok {
		return http.MethodGet, path
	}
	kind, verb, _ := strings.Cut(op, ".")
	list, item := "/v1/"+kind, "/{name}"
	switch kind {
	case "groups":
		list, item = "/v1/logs/{name}/groups", "/{group}"
	case "bindings":
		list, item = "/v1/exchanges/{name}/bindings", "/{binding}"
	}
	switch verb {
	case "list":
		return http.MethodGet, list
	case "remove":
		return http.MethodDelete, list + "/nodes" + item
	case "run":
		return http.MethodPost, list
	case "put", "patch", "get", "delete":
		return strings.ToUpper(verb), list + item
	case "read", "peek":
		return http.MethodGet, list + item + "/messages"
	case "lookup":
		return http.MethodGet, list + item + "/keys/{key}"
	case "publish":
		return http.MethodPost, list + item + "/messages"
	}
	return http.MethodPost, list + item + "/" + verb
}

func (w *world) restSender(secret string) sender {
	client := w.httpClient()
	return func(op, name, body string) func() reply {
		method, path := routeOf(op)
		path = strings.Replace(path, "{name}", url.PathEscape(name), 1)
		for _, field := range []string{"group", "binding", "key"} {
			if slot := "{" + field + "}"; strings.Contains(path, slot) {
				path = strings.Replace(path, slot, url.PathEscape(gjson.Get(body, field).Str), 1)
				body = without(body, field)
			}
		}
		query := url.Values{}
		if strings.HasSuffix(op, ".publish") {
			raw, fields, headers := w.splitMessage(body)
			for field, text := range fields {
				query.Set(field, text)
			}
			for header, text := range headers {
				query.Set("header."+header, text)
			}
			body = string(raw)
		} else if method == http.MethodGet || method == http.MethodDelete {
			for field, value := range gjson.Parse(body).Map() {
				query.Set(field, value.String())
			}
			body = ""
		}
		if len(query) > 0 {
			path += "?" + query.Encode()
		}
		await := w.beginHTTP(client, w.newRequest(w.Context(), method, path, body, bearer(secret)...))
		return func() reply {
			w.Helper()
			return w.fitsOpenAPI(op, body, await())
		}
	}
}

func bearer(secret string) []string {
	if secret == "" {
		return nil
	}
	return []string{"Authorization: Bearer " + secret}
}

// httpClient neither follows redirects nor unpacks answers, so that a test sees both.
func (w *world) httpClient() *http.Client {
	client := &http.Client{
		Transport: &http.Transport{DisableCompression: true}, Timeout: maxWait,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	w.hangUps = append(w.hangUps, client.CloseIdleConnections)
	return client
}

// newRequest takes headers as "Name: value".
func (w *world) newRequest(ctx context.Context, method, path, body string, headers ...string) *http.Request {
	w.Helper()
	request, err := http.NewRequestWithContext(ctx, method, w.server.HTTPURL()+path, strings.NewReader(body))
	w.must(err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Add(name, strings.TrimSpace(value))
	}
	return request
}

func (w *world) beginHTTP(client *http.Client, request *http.Request) func() reply {
	answer, done := reply{t: w.T}, make(chan error, 1)
	go func() {
		response, err := client.Do(request)
		if err == nil {
			defer response.Body.Close()
			var body []byte
			body, err = io.ReadAll(response.Body)
			answer.json, answer.status, answer.header = string(body), response.StatusCode, response.Header
		}
		done <- err
	}()
	return func() reply {
		w.Helper()
		w.must(<-done)
		return answer
	}
}

// curl sends one HTTP request exactly as given: curl("PUT /v1/logs/a", "").
func (w *world) curl(route, body string, headers ...string) reply {
	w.Helper()
	method, path, _ := strings.Cut(route, " ")
	return w.beginHTTP(w.httpClient(), w.newRequest(w.Context(), method, path, body, headers...))()
}

func without(object, unwanted string) (rest string) {
	for name, value := range gjson.Parse(object).Map() {
		if name != unwanted {
			rest = with(rest, name, value.Raw)
		}
	}
	return rest
}
