package fuzztest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
)

const (
	overREST = iota
	overSocket
	overNATS
)

var protocols = []string{overREST: "REST", overSocket: "WebSocket", overNATS: "NATS"}

// answer is the start of a result's JSON, or an error with its kind.
type answer struct{ json, kind string }

// unsendable is the kind of answer to a request that its protocol cannot carry.
const unsendable = "unsendable"

// keptBytes is how much of an answer is kept. The client shares the server's heap, and must not count for much in it.
const keptBytes = 2 << 20

func readAnswer(from io.Reader) (answer, error) {
	var text strings.Builder
	_, err := io.Copy(&text, io.LimitReader(from, keptBytes))
	if err == nil {
		_, err = io.Copy(io.Discard, from)
	}
	return answer{json: text.String(), kind: gjson.Get(text.String(), "error.kind").Str}, err
}

// client has a connection of each protocol, as the admin. It is safe for concurrent use.
type client struct {
	url    string
	http   *http.Client
	nats   *nats.Conn
	socket *websocket.Conn

	mu      sync.Mutex
	refs    int
	waiting map[string]chan answer
	// subscriptions has the refs of those that are open.
	subscriptions []int
	// closed is closed when the socket has ended, and ended says why.
	closed chan struct{}
	ended  error
}

func dial(ctx context.Context, httpURL, natsURL string) (c *client, err error) {
	c = &client{url: httpURL, waiting: map[string]chan answer{}, closed: make(chan struct{})}
	c.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: atOnce, DisableCompression: true}}
	c.nats, err = nats.Connect(natsURL, nats.Token(adminSecret), nats.NoReconnect(), nats.Timeout(maxWait))
	if err != nil {
		return nil, err
	}
	options := &websocket.DialOptions{
		HTTPClient: c.http,
		HTTPHeader: http.Header{"Authorization": {"Bearer " + adminSecret}},
	}
	//nolint:bodyclose // the library closes it
	c.socket, _, err = websocket.Dial(ctx, httpURL+"/v1/ws", options)
	if err != nil {
		c.nats.Close()
		return nil, err
	}
	c.socket.SetReadLimit(-1)
	go func() {
		defer close(c.closed)
		for c.ended == nil {
			c.ended = c.readFrame()
		}
	}()
	return c, nil
}

func (c *client) close() {
	c.nats.Close()
	_ = c.socket.CloseNow() // it may have ended already
	<-c.closed
	c.http.CloseIdleConnections()
}

// send returns an error only if no answer came.
func (c *client) send(ctx context.Context, r *request, secret string) (answer, error) {
	switch {
	case r.op == subscribe:
		return c.subscribe(ctx, r)
	case r.protocol == overSocket:
		a, _, err := c.ask(ctx, r.op.Name, r.json)
		return a, err
	case r.protocol == overNATS:
		return c.sendNATS(ctx, r)
	}
	return c.sendREST(ctx, r, secret)
}

// splitMessage splits a message for the protocols that publish its bare body. Fields are named as in a URL.
func splitMessage(message gjson.Result) (body string, fields url.Values) {
	fields = url.Values{}
	for name, value := range message.Map() {
		switch name {
		case "value":
			body = value.Raw
		case "text":
			body = value.Str
		case "base64":
			decoded, _ := base64.StdEncoding.DecodeString(value.Str) // the test made it
			body = string(decoded)
		case "headers":
			for header, text := range value.Map() {
				fields.Set("header."+header, text.Str)
			}
		default:
			fields.Set(name, value.String())
		}
	}
	return body, fields
}

const (
	// longestURL stays below what an HTTP server takes.
	longestURL = 32 << 10
	// drainedBytes is how much of a refused body net/http reads, to keep the connection.
	drainedBytes = 256 << 10
)

func (c *client) sendREST(ctx context.Context, r *request, secret string) (answer, error) {
	path, query := strings.ReplaceAll(r.op.Path, ":.*}", "}"), url.Values{}
	var members []string
	gjson.Parse(r.json).ForEach(func(name, value gjson.Result) bool {
		switch variable := "{" + name.Str + "}"; {
		case strings.Contains(path, variable):
			path = strings.Replace(path, variable, url.PathEscape(value.Str), 1)
		case r.inQuery && value.Type != gjson.JSON && len(value.Raw) < longestURL/8:
			query.Set(name.Str, value.String())
		default:
			members = append(members, name.Raw+":"+value.Raw)
		}
		return true
	})
	body := "{" + strings.Join(members, ",") + "}"
	if r.op.IsRawPublish() {
		body, query = splitMessage(gjson.Get(r.json, "message"))
	}
	path += "?" + query.Encode()
	if len(path) > longestURL {
		return answer{kind: unsendable}, nil
	}
	return c.call(ctx, r.op.Method, path, body, secret)
}

func (c *client) call(ctx context.Context, method, path, body, secret string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Authorization", "Bearer "+secret)
	response, err := c.http.Do(request)
	// A server that refuses a large body unread closes the connection, which may cost the answer.
	if err != nil && ctx.Err() == nil && len(body) > drainedBytes {
		return answer{kind: unsendable}, nil
	}
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	a, err := readAnswer(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices && a.kind == "" {
		err = fmt.Errorf("status %d comes with no error of the API: %.200q", response.StatusCode, a.json)
	}
	return a, err
}

var fitsSubject = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

func (c *client) sendNATS(ctx context.Context, r *request) (answer, error) {
	message := nats.NewMsg("tandem." + r.op.Name)
	message.Data = []byte(r.json)
	if r.op.IsRawPublish() {
		name := gjson.Get(r.json, "name").Str
		body, fields := splitMessage(gjson.Get(r.json, "message"))
		if !fitsSubject.MatchString(name) || len(fields.Encode()) > longestURL {
			return answer{kind: unsendable}, nil
		}
		message.Subject, message.Data = message.Subject+"."+name, []byte(body)
		message.Header.Set("Tandem-Escaped", fields.Encode())
	}
	reply, err := c.nats.RequestMsgWithContext(ctx, message)
	if errors.Is(err, nats.ErrMaxPayload) {
		return answer{kind: unsendable}, nil
	} else if err != nil {
		return answer{}, err
	}
	return readAnswer(strings.NewReader(string(reply.Data[:min(len(reply.Data), keptBytes)])))
}

func (c *client) ask(ctx context.Context, op, json string) (a answer, ref int, err error) {
	answered := make(chan answer, 1)
	c.mu.Lock()
	c.refs++
	ref = c.refs
	c.waiting[fmt.Sprint(ref)] = answered
	c.mu.Unlock()
	frame := fmt.Sprintf(`{"ref":%d,"op":%q}`, ref, op)
	if json != "{}" {
		frame = frame[:len(frame)-1] + "," + json[1:]
	}
	if err := c.socket.Write(ctx, websocket.MessageText, []byte(frame)); err != nil {
		return a, ref, err
	}
	select {
	case a = <-answered:
	case <-c.closed:
		err = c.ended
	case <-ctx.Done():
		err = ctx.Err()
	}
	return a, ref, err
}

// readFrame passes an answer to whoever waits for it, and drops a delivery.
func (c *client) readFrame() error {
	_, reader, err := c.socket.Reader(context.Background())
	if err != nil {
		return err
	}
	a, err := readAnswer(reader)
	head := a.json[:min(len(a.json), 64)]
	c.mu.Lock()
	defer c.mu.Unlock()
	ref := gjson.Get(head, "ref").Raw
	answered := c.waiting[ref]
	delete(c.waiting, ref)
	switch {
	case answered == nil && isFault(a.kind):
		return fmt.Errorf("a subscription ended with %.500s", a.json)
	case answered != nil && a.kind == "":
		_, a.json, _ = strings.Cut(a.json, `"result":`)
		fallthrough
	case answered != nil:
		answered <- a
	}
	return err
}

// subscribe keeps the newest few subscriptions open while other requests go on.
func (c *client) subscribe(ctx context.Context, r *request) (answer, error) {
	const open = 3
	a, ref, err := c.ask(ctx, r.op.Name, r.json)
	if err != nil || a.kind != "" {
		return a, err
	}
	c.mu.Lock()
	c.subscriptions = append(c.subscriptions, ref)
	oldest, tooMany := c.subscriptions[0], len(c.subscriptions) > open
	if tooMany {
		c.subscriptions = c.subscriptions[1:]
	}
	c.mu.Unlock()
	if tooMany {
		_, _, err = c.ask(ctx, "unsubscribe", fmt.Sprintf(`{"sub":%d}`, oldest))
	}
	return a, err
}
