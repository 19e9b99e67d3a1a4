package apitest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core/seedtest"
	"github.com/tandem-mq/tandem/internal/longtest"
)

// A sender sends an operation's JSON in its protocol's way, and returns a function that
// waits for the answer. The JSON of a publish is the message itself.
type sender func(op, name, body string) (await func() reply)

type protocol string

const (
	overREST   protocol = "rest"
	overSocket protocol = "websocket"
	overNATS   protocol = "nats"
)

func allProtocols() []protocol { return []protocol{overREST, overSocket, overNATS} }

// caller is a user of one protocol.
type caller struct {
	*world
	over  protocol
	begin sender
}

// anyProtocol runs a scenario about the engines, in parallel with other tests. One protocol serves for that, except in
// the long run.
func anyProtocol(t *testing.T, scenario func(c *caller), options ...option) {
	runThrough(t, longtest.Choose(inRotation(t), allProtocols()), scenario, options)
}

// eachProtocol runs a scenario whose outcome the protocols have a part in. With -short, as under the race detector,
// it takes only one of them.
func eachProtocol(t *testing.T, scenario func(c *caller), options ...option) {
	protocols := allProtocols()
	if testing.Short() {
		protocols = inRotation(t)
	}
	runThrough(t, protocols, scenario, options)
}

// inRotation picks one protocol by the test's name. A fresh seed moves the choice on, and so does -short, so that
// the two runs of CI take different protocols, and later runs take the others.
func inRotation(t *testing.T) []protocol {
	position := uint64(crc32.ChecksumIEEE([]byte(t.Name())))
	if seed, wanted := seedtest.Fresh(); wanted {
		position += seed
	}
	if testing.Short() {
		position++
	}
	all := allProtocols()
	return []protocol{all[position%uint64(len(all))]}
}

func runThrough(t *testing.T, protocols []protocol, scenario func(c *caller), options []option) {
	t.Parallel()
	for _, over := range protocols {
		t.Run(string(over), func(t *testing.T) {
			t.Parallel()
			scenario(start(t, options...).dial(over))
		})
	}
}

// onlyProtocol starts a parallel test of what only that protocol does.
func onlyProtocol(t *testing.T, name protocol, options ...option) *caller {
	t.Parallel()
	return start(t, options...).dial(name)
}

// dial opens a connection of its own, as the admin.
func (w *world) dial(name protocol) *caller {
	w.Helper()
	return w.dialWith(name, w.server.Config.Token)
}

func (w *world) dialWith(name protocol, secret string) *caller {
	w.Helper()
	open := map[protocol]func(string) sender{
		overREST: w.restSender, overSocket: w.socketSender, overNATS: w.natsSender,
	}[name]
	return &caller{world: w, over: name, begin: open(secret)}
}

// restart also connects this caller again.
func (c *caller) restart() {
	c.Helper()
	c.world.restart()
	*c = *c.dial(c.over)
}

// try returns an operation's answer or error.
func (c *caller) try(op, name, body string) reply {
	c.Helper()
	return c.begin(op, name, body)()
}

// do is try for an operation that must succeed.
func (c *caller) do(op, name, body string) reply {
	c.Helper()
	return c.try(op, name, body).ok()
}

// fill publishes count messages whose values count up from first.
func (c *caller) fill(kind, name string, first, count int) reply {
	c.Helper()
	return c.do(kind+".batch", name, batchOf(count, func(i int) string { return fmt.Sprintf(`{"value":%d}`, first+i) }))
}

// contents reads a log from its start, or leases all that is ready in a queue.
func (c *caller) contents(kind, name string) reply {
	c.Helper()
	if kind == "logs" {
		return c.do("logs.read", name, `{"max":10000}`)
	}
	return c.do("queues.receive", name, `{"max":10000}`)
}

func bothKinds() []string { return []string{"logs", "queues"} }

func batchOf(count int, message func(i int) string) string {
	return `{"messages":` + listOf(count, message) + `}`
}

func listOf(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

// counting is the JSON list of count numbers from first.
func counting(first, count int) string {
	return listOf(count, func(i int) string { return fmt.Sprint(first + i) })
}

func quoted(text string) string {
	out, _ := json.Marshal(text)
	return string(out)
}

// with puts a field in front of an object's own, and leaves those as they were typed.
func with(object, name, value string) string {
	rest := strings.TrimSpace(strings.TrimPrefix(object, "{"))
	if rest == "" || rest == "}" {
		return fmt.Sprintf(`{%q:%s}`, name, value)
	}
	return fmt.Sprintf(`{%q:%s,%s`, name, value, rest)
}

// splitMessage splits a message's JSON for the protocols that publish raw bodies.
func (w *world) splitMessage(message string) (body []byte, fields, headers map[string]string) {
	fields, headers = map[string]string{}, map[string]string{}
	for name, value := range gjson.Parse(message).Map() {
		switch name {
		case "value":
			body = []byte(value.Raw)
		case "text":
			body = []byte(value.Str)
		case "base64":
			var err error
			body, err = base64.StdEncoding.DecodeString(value.Str)
			w.must(err)
		case "headers":
			for header, text := range value.Map() {
				headers[header] = text.Str
			}
		default:
			fields[name] = value.String()
		}
	}
	return body, fields, headers
}
