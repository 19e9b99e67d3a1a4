package campaign

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/server"
)

// patience only ends a run that hangs.
const patience = time.Minute

// fields are those of a request, or a resource's settings.
type fields map[string]any

func (f fields) MarshalJSON() ([]byte, error) {
	plain := map[string]any{}
	for name, value := range f {
		if d, ok := value.(time.Duration); ok {
			value = d.String()
		}
		plain[name] = value
	}
	return json.Marshal(plain)
}

func (f fields) String() string { return string(must(f.MarshalJSON())) }

// with returns a copy that has the other fields too.
func (f fields) with(other fields) fields {
	both := fields{}
	maps.Copy(both, f)
	maps.Copy(both, other)
	return both
}

// connection carries one operation at a time, and returns its answer or its {"error":...} as REST would.
// The server outlives every fault until it is stopped, so a connection that breaks fails the campaign.
type connection struct {
	call  func(op string, request fields) gjson.Result
	close func()
}

type protocol struct {
	name string
	dial func(s *server.Server, token string) connection
}

func protocols() []protocol {
	return []protocol{{"rest", dialREST}, {"websocket", dialWebSocket}, {"nats", dialNATS}}
}

var pathVariable = regexp.MustCompile(`\{(\w+)[^}]*\}`)

func dialREST(s *server.Server, token string) connection {
	web := &http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: patience}
	routes := map[string]*gateway.Operation{}
	for _, op := range s.Operations() {
		routes[op.Name] = op
	}
	return connection{close: web.CloseIdleConnections, call: func(op string, request fields) gjson.Result {
		route, rest, query := routes[op], request.with(nil), url.Values{}
		path := pathVariable.ReplaceAllStringFunc(route.Path, func(variable string) string {
			name := pathVariable.FindStringSubmatch(variable)[1]
			delete(rest, name)
			return url.PathEscape(request[name].(string))
		})
		var body string
		switch {
		case route.IsRawPublish():
			message := request["message"].(outgoing)
			body, rest = message.body, message.envelope().with(fields{"header.color": message.color})
		case route.Method != http.MethodGet && route.Method != http.MethodDelete:
			body, rest = rest.String(), nil
		}
		for name, value := range rest {
			query.Set(name, fmt.Sprint(value))
		}
		return gjson.ParseBytes(fetch(web, route.Method, s.HTTPURL()+path+"?"+query.Encode(), token, body))
	}}
}

func fetch(web *http.Client, method, address, token, body string) []byte {
	request := must(http.NewRequest(method, address, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := web.Do(request)
	check(err)
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}

func connectWebSocket(s *server.Server, token string) *websocket.Conn {
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}}
	url := s.HTTPURL() + "/v1/ws"
	socket, _, err := websocket.Dial(context.Background(), url, options) //nolint:bodyclose // the library closes it
	check(err)
	socket.SetReadLimit(-1)
	return socket
}

func dialWebSocket(s *server.Server, token string) connection {
	socket := connectWebSocket(s, token)
	return connection{close: func() { _ = socket.CloseNow() }, call: func(op string, request fields) gjson.Result {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		check(socket.Write(ctx, websocket.MessageText, must(request.with(fields{"op": op, "ref": 1}).MarshalJSON())))
		_, frame, err := socket.Read(ctx)
		check(err)
		if result := gjson.GetBytes(frame, "result"); result.Exists() {
			return gjson.Parse(result.Raw)
		}
		return gjson.ParseBytes(frame)
	}}
}

func connectNATS(s *server.Server, token string) *nats.Conn {
	return must(nats.Connect(s.NATSURL(), nats.Token(token), nats.NoReconnect(), nats.Timeout(patience)))
}

func dialNATS(s *server.Server, token string) connection {
	conn := connectNATS(s, token)
	return connection{close: conn.Close, call: func(op string, request fields) gjson.Result {
		sent := nats.NewMsg("tandem." + op)
		if strings.HasSuffix(op, ".publish") {
			message := request["message"].(outgoing)
			sent.Subject += "." + request["name"].(string)
			sent.Data = []byte(message.body)
			sent.Header.Set("color", message.color)
			for name, value := range message.envelope() {
				sent.Header.Set("Tandem-"+strings.ReplaceAll(name, "_", "-"), fmt.Sprint(value))
			}
		} else {
			sent.Data = must(request.MarshalJSON())
		}
		return gjson.ParseBytes(bytes.TrimSpace(must(conn.RequestMsg(sent, patience)).Data))
	}}
}
