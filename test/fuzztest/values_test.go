package fuzztest

import (
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// This file says what the Go types do not: which fields go together, and what their texts mean. A field that it does
// not mention gets the values of its type.

// fillers has characters that grow in JSON or in a URL, and a byte that is not UTF-8.
var fillers = []string{"&", "<", "&", "<", `"`, "\x01", "\u2028", "😀", "a", "\xff"}

const optional = "?"

// formsOf lists the sets of fields that exclude each other. "a?" may be left out, and "a=1" has that value.
func formsOf(t reflect.Type) []string {
	switch t {
	case reflect.TypeFor[message]():
		return []string{"value key?", "value key", "text key?", "base64 key", "tombstone=true key"}
	case reflect.TypeFor[api.Destination]():
		return []string{"queue", "queue", "log", "log", "exchange", "subject"}
	case reflect.TypeFor[api.CommitRequest]():
		return []string{"cursor", "offsets"}
	case reflect.TypeFor[api.NackRequest]():
		return []string{"delay?", "dead", "release"}
	case reflect.TypeFor[api.TransactionRequest]():
		return []string{"id?", "id prepare=true"}
	case reflect.TypeFor[api.TransactionTarget]():
		return []string{"name", "name id?"}
	case reflect.TypeFor[api.Op]():
		return []string{
			`op="ack" queue receipts`,
			`op="nack" queue receipts delay? reason?`,
			`op="nack" queue receipts dead? release? reason?`,
			`op="commit" log group member cursor`,
			`op="commit" log group member offsets`,
			`op="publish" log messages if_missing?`,
			`op="publish" queue messages if_missing?`,
			`op="publish" exchange messages if_missing?`,
		}
	case reflect.TypeFor[api.SubscribeRequest]():
		return []string{
			"log from? partition? key? filter?", "log group member? from? session?",
			"queue prefetch? lease? consumer? filter?", "exchange pattern? filter?",
		}
	}
	return nil
}

func parseForm(form string) map[string]string {
	fields := map[string]string{}
	for word := range strings.FieldsSeq(form) {
		name, value, _ := strings.Cut(word, "=")
		if bare, ok := strings.CutSuffix(name, optional); ok {
			name, value = bare, optional
		}
		fields[name] = value
	}
	return fields
}

func (b *builder) isRequired(t reflect.Type, name string) bool {
	if b.op.Method == http.MethodPatch {
		return name == "name" || name == "binding"
	}
	switch t {
	case reflect.TypeFor[api.Op](), reflect.TypeFor[api.SubscribeRequest](), reflect.TypeFor[api.Destination]():
		return false
	case reflect.TypeFor[api.LookupRequest]():
		return true
	case reflect.TypeFor[api.LogEdit]():
		return name == "name" || name == "index_keys"
	case reflect.TypeFor[api.PurgeRequest]():
		return name == "name" || name == "state"
	}
	return slices.Contains(
		strings.Fields("name group member binding log to before kind message messages receipts ops allow manage"), name)
}

// words has the ordinary values of the texts that are not free.
var words = map[string][]string{
	"compression": {api.NoCompression, api.Zstd},
	"on_expiry":   {api.ExpireToDead, api.Drop},
	"overflow":    {api.Reject, api.DropOldest},
	"unrouted":    {api.Count, api.Reject},
	"if_missing":  {api.SkipMissing, "fail"},
	"state":       {"ready", "delayed", "dead", "all"},
	"kind":        {api.KindLogs, api.KindQueues},
	"sort":        {"name", "backlog"},
	"filter":      {"true", "(value?.n ?? 0) % 2 == 0", `key != "k1"`},
	"transform":   {"{was: value, key: key}", "text", "value.n + 1"},
}

// nounOf says what a field names, or "" if nothing. parent is the path of its object.
func (b *builder) nounOf(f field, parent string) string {
	kind, _, _ := strings.Cut(b.op.Name, ".")
	switch {
	case f.kind == reflect.TypeFor[[]api.Receipt]():
		return "receipts"
	case f.kind == reflect.TypeFor[api.Position]() && slices.Contains([]string{"cursor", "commit", "after"}, f.name):
		return "cursor"
	case f.name == "name" && (kind == "groups" || kind == "activity"):
		return "log"
	case f.name == "name" && kind == "bindings":
		return "exchange"
	case f.name == "name", f.name == "id" && parent == "" && kind == "transactions":
		return strings.TrimSuffix(kind, "s")
	case slices.Contains([]string{"log", "queue", "exchange", "group", "member", "binding"}, f.name):
		return f.name
	}
	return ""
}

// creates reports whether the operation makes the thing that a field names, if it is missing.
func (b *builder) creates(noun string, at place) bool {
	switch b.op.Name {
	case "groups.poll", "subscribe":
		return noun == "group" || noun == "member"
	case "transactions.run":
		return noun == "transaction"
	}
	return b.op.Method == http.MethodPut && strings.HasSuffix(b.op.Path, "{"+at.name+"}")
}

// suppliersOf lists the operations that, one after the other, may give a thing of that kind.
func suppliersOf(noun string) []string {
	switch noun {
	case "receipts":
		return []string{"queues.batch", "queues.receive"}
	case "group", "member", "cursor":
		return []string{"groups.poll"}
	case "transaction":
		return []string{"transactions.run"}
	}
	return []string{noun + "s.put"}
}

func (b *builder) mostItems(at place) int {
	switch {
	case at.kind == reflect.TypeFor[[]api.Op]():
		return core.TransactionOps
	case at.name == "headers":
		return b.limits.Headers
	case at.name == "offsets":
		return b.limits.Partitions
	case at.name == "subjects":
		return core.CapturedSubjects
	case strings.HasPrefix(at.path, ".allow"):
		return core.TokenPatterns - 8
	}
	return b.limits.Messages
}

func (b *builder) receipts(at place) string {
	held := at.names["receipts"]
	extreme, isExtreme := b.extremes[at.path]
	// A receipt holds once, so the further ops of a transaction have none.
	if held == "" || at.index > 0 || isExtreme && extreme%2 == 0 {
		return "[]"
	}
	b.harvested = append(b.harvested, "receipts")
	if isExtreme {
		one := gjson.Get(held, "0").Raw
		return "[" + strings.Repeat(one+",", min(b.limits.Messages, at.room/len(one)+1)-1) + one + "]"
	}
	return held
}

func (b *builder) scalar(at place) string {
	random := b.random(at.path)
	extreme, isExtreme := b.extremes[at.path]
	switch {
	case at.kind.Kind() == reflect.Bool:
		return strconv.FormatBool(isExtreme || random.IntN(3) > 0 && at.name != "paused" && at.name != "exclusive")
	case at.kind == reflect.TypeFor[api.Duration]() && isExtreme:
		return quote(
			nth(extreme, core.FormatDuration(core.MaxDuration), b.limits.Wait.String(), "1ns", padded("1s", at.room),
				"0s"),
		)
	case at.kind == reflect.TypeFor[api.Duration]():
		return quote(pick(random, "1s", "30s", "1m"))
	case at.kind == reflect.TypeFor[api.Size]() && isExtreme:
		return quote(nth(extreme, "8192TiB", "1", padded("1MB", at.room)))
	case at.kind == reflect.TypeFor[api.Size]():
		return quote(pick(random, "100kB", "1GiB"))
	case at.kind.Kind() != reflect.String && isExtreme:
		most := strconv.Itoa(b.limits.Partitions)
		return nth(extreme, strconv.FormatInt(math.MaxInt64, 10), most, "9", fmt.Sprint(at.least),
			quote(padded("1", at.room)))
	case at.kind.Kind() != reflect.String:
		return fmt.Sprint(at.least * pick[int64](random, 1, 3, 100))
	case at.kind == reflect.TypeFor[document]():
		return b.document(at)
	case at.kind == reflect.TypeFor[binary]():
		return quote(base64.StdEncoding.EncodeToString([]byte(b.freeText(at, b.limits.MessageBytes))))
	}
	return quote(b.text(at))
}

func padded(number string, length int) string {
	return strings.Repeat("0", max(0, length-len(number))) + number
}

// fill makes a text up to that many bytes with the recipe's filler.
func (b *builder) fill(start string, length int) string {
	return start + strings.Repeat(b.filler, max(0, length-len(start))/len(b.filler))
}

func (b *builder) document(at place) string {
	extreme, isExtreme := b.extremes[at.path]
	if !isExtreme {
		return fmt.Sprintf(`{"n":%d}`, at.index)
	}
	size, depth := min(at.room, b.limits.MessageBytes)-2, min(at.room/2, b.limits.JSONDepth)
	return nth(extreme,
		quote(b.fill("", size)), strings.Repeat("[", depth)+strings.Repeat("]", depth),
		"["+strings.Repeat("0,", max(0, size/2-1))+"0]", "1"+strings.Repeat("0", max(0, size)))
}

func (b *builder) text(at place) string {
	parent := strings.TrimSuffix(at.path, "."+at.name)
	noun := b.nounOf(at.field, parent)
	switch {
	case at.kind == reflect.TypeFor[api.Position]():
		return b.position(at, noun == "cursor")
	case noun != "":
		return b.name(noun, at)
	case at.name == "filter",
		at.name == "transform",
		at.name == "key" && b.op.Request == reflect.TypeFor[api.BindingEdit]():
		return b.expression(at)
	case words[at.name] != nil:
		return pick(b.random(at.path), words[at.name]...)
	case at.name == "pattern", strings.HasPrefix(at.path, ".allow"):
		return b.pattern(at)
	case at.name == "subject", at.name == "subjects":
		return b.freeText(at, core.MaxNameBytes)
	case at.name == "after" && !b.isExtreme(at.path):
		return b.known.lastNext[b.op.Name]
	case at.name == "route" && b.isExtreme(at.path) && at.index%2 == 0:
		return strings.Repeat("a.", min(at.room, b.limits.KeyBytes-1)/2) + "a"
	case at.name == "text":
		return b.freeText(at, b.limits.MessageBytes)
	case at.name == "headers":
		return b.freeText(at, b.limits.HeaderBytes/b.limits.Headers-8)
	case at.name == "consumer":
		return b.freeText(at, core.MaxNameBytes)
	case strings.Contains(at.path, "message"), at.name == "id":
		return b.freeText(at, b.limits.KeyBytes)
	}
	return b.freeText(at, at.room)
}

// freeText has few ordinary values, so that keys and ids meet again.
func (b *builder) freeText(at place, most int) string {
	extreme, isExtreme := b.extremes[at.path]
	if !isExtreme {
		return fmt.Sprint("k", b.random(at.path).IntN(3)+at.index%3)
	}
	most = min(most, at.room)
	switch extreme % 4 {
	case 0:
		return b.fill(b.known.freshName(), most)
	case 1:
		return b.fill("", min(most, core.MaxNameBytes))
	case 2:
		return b.known.freshName()
	}
	return ""
}

func (b *builder) pattern(at place) string {
	extreme, isExtreme := b.extremes[at.path]
	if !isExtreme {
		return pick(b.random(at.path), "#", "#", "*", "k1")
	}
	const most = core.MaxNameBytes
	return nth(extreme, b.fill("", most-2)+".*", strings.Repeat("#.a.", most/4-1)+"#",
		strings.Repeat("*.", most/2-1)+">", "#")
}

// name also notes its choice, for the other fields of its object.
func (b *builder) name(noun string, at place) string {
	random := b.random(at.path)
	extreme, isExtreme := b.extremes[at.path]
	name := at.names[noun]
	if name == "" {
		name = b.recall(noun, random)[noun]
	}
	creates := b.creates(noun, at)
	if name == "" || creates && (isExtreme || noun == "transaction" || random.IntN(2) == 0) {
		name = b.known.freshName()
	}
	switch {
	case !isExtreme:
	case !creates && noun == "queue":
		return b.pattern(at)
	case creates && (noun == "member" || noun == "transaction") && extreme%2 == 0:
		name = b.fill(name, core.MaxNameBytes)
	case creates:
		name += strings.Repeat(nth(extreme, "aa", ".a"), (core.MaxNameBytes-len(name))/2)
	}
	at.names[noun] = name
	return name
}

func (b *builder) position(at place, ofGroup bool) string {
	extreme, isExtreme := b.extremes[at.path]
	cursor := at.names["cursor"]
	if !ofGroup {
		cursor = b.known.lastNext["logs.read"]
	} else if cursor != "" {
		b.harvested = append(b.harvested, "cursor")
	}
	switch {
	case !isExtreme && ofGroup:
		return cursor
	case !isExtreme:
		return pick(b.random(at.path), "earliest", "earliest", "latest", "0", "2030-01-01T00:00:00Z")
	case ofGroup:
		return b.fill(cursor, at.room)
	}
	return nth(extreme, padded("0", at.room), "2030-01-01T00:00:00."+padded("0", at.room)+"Z", cursor,
		"9999-12-31T23:59:59Z", "1")
}

// expression costs in proportion to the recipe's room. Only in the largest does it use up a run's whole budget.
func (b *builder) expression(at place) string {
	extreme, isExtreme := b.extremes[at.path]
	if !isExtreme && at.name == "key" {
		return pick(b.random(at.path), "route", "value?.n")
	} else if !isExtreme {
		return pick(b.random(at.path), words[at.name]...)
	}
	most := b.limits.ExpressionBytes
	costly := fmt.Sprintf("all(1..%d, # > 0)", b.room/2048)
	if b.room >= largestRoom {
		costly = "all(1..2000, all(1..2000, # > 0))"
	}
	large := fmt.Sprintf("repeat(%s, %d)", quote(b.filler), b.room/64)
	if at.name == "filter" {
		large += ` != ""`
	}
	return nth(
		extreme,
		b.fill("key != `", most-1)+"`",
		costly,
		large,
		strings.Repeat(
			"(",
			most/2-2,
		)+"true"+strings.Repeat(
			")",
			most/2-2,
		),
		"value.no.such.field",
		`(text ?? "") matches "(a|b){200}c"`,
	)
}
