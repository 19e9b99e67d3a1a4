package apitest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// reply is an answer's JSON, or {"error":{...}}. Paths into it are gjson's: messages.#.offset.
type reply struct {
	t    *testing.T
	json string
	// status and header are set over HTTP only.
	status int
	header http.Header
}

func (r reply) at(path string) gjson.Result { return gjson.Get(r.json, path) }

func (r reply) failed() bool { return r.at("error").Exists() }

func (r reply) ok() reply {
	r.t.Helper()
	if r.failed() || !gjson.Valid(r.json) || r.status >= 300 {
		r.t.Fatalf("want a success, got %d %.1000s", r.status, r.json)
	}
	return r
}

// has checks the fields that want names, at any depth. Lists must be as long as want's.
func (r reply) has(want string) reply {
	r.t.Helper()
	if !gjson.Valid(want) || !covers(gjson.Parse(r.json), gjson.Parse(want)) {
		r.t.Fatalf("\nwant %.1000s\n got %.1000s", want, r.json)
	}
	return r
}

func covers(got, want gjson.Result) bool {
	same := true
	switch {
	case want.IsObject():
		fields := got.Map()
		for name, value := range want.Map() {
			same = same && covers(fields[name], value)
		}
		return same && got.IsObject()
	case want.IsArray():
		gots, wants := got.Array(), want.Array()
		same = got.IsArray() && len(gots) == len(wants)
		for i := 0; same && i < len(wants); i++ {
			same = covers(gots[i], wants[i])
		}
		return same
	case want.Type == gjson.String:
		return got.Type == gjson.String && got.Str == want.Str
	}
	return got.Raw == want.Raw
}

// shows checks the text at a path, byte for byte.
func (r reply) shows(path, want string) reply {
	r.t.Helper()
	if got := r.at(path).Raw; got != want {
		r.t.Fatalf("%s:\nwant %.500s\n got %.500s\n  in %.1000s", path, want, got, r.json)
	}
	return r
}

func (r reply) lacks(paths ...string) reply {
	r.t.Helper()
	for _, path := range paths {
		r.shows(path, "")
	}
	return r
}

// values checks the "value" of each message.
func (r reply) values(want string) reply {
	r.t.Helper()
	if r.at("messages.#").Int() != gjson.Get(want, "#").Int() {
		r.t.Fatalf("want the values %.500s, got %.1000s", want, r.json)
	}
	return r.shows("messages.#.value", want)
}

// hasStatus passes over the protocols that have no status.
func (r reply) hasStatus(want int) reply {
	r.t.Helper()
	if r.status != 0 && r.status != want {
		r.t.Fatalf("want status %d, got %d %.1000s", want, r.status, r.json)
	}
	return r
}

// fails checks an error's kind and code, and that its description has each of the words.
func (r reply) fails(kind string, words ...string) reply {
	r.t.Helper()
	code := map[string]int{
		"invalid": 400, "unauthorized": 401, "forbidden": 403, "not_found": 404, "method_not_allowed": 405,
		"conflict": 409, "stale_receipt": 409, "stale_commit": 409, "too_large": 413, "offset_out_of_range": 416,
		"unroutable": 422, "transform_failed": 422, "queue_full": 429, "busy": 429, "unavailable": 503,
		"outcome_unknown": 504, "disk_full": 507,
	}[kind]
	description := r.at("error.description").Str
	if !gjson.Valid(r.json) || r.at("error.kind").Str != kind || r.at("error.code").Int() != int64(code) ||
		description == "" {
		r.t.Fatalf("want the error %s (%d), got %.1000s", kind, code, r.json)
	}
	for _, word := range words {
		if !strings.Contains(description, word) {
			r.t.Fatalf("want %q in the description, got %.1000s", word, description)
		}
	}
	return r.hasStatus(code)
}

// receipts is the body of an ack of the messages with those indexes, or of all.
func (r reply) receipts(indexes ...int) string {
	all := r.at("messages.#.receipt")
	if len(indexes) == 0 {
		return with("", "receipts", all.Raw)
	}
	return with("", "receipts", listOf(len(indexes), func(i int) string { return all.Array()[indexes[i]].Raw }))
}

// nextRead is the body of the read that follows this one.
func (r reply) nextRead() string { return with("", "from", r.at("next").Raw) }
