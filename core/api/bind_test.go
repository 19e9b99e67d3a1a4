package api_test

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func limits() *core.Limits { return new(core.DefaultLimits()) }

func wantInvalid(t *testing.T, input string, err error, words string) {
	t.Helper()
	if !errors.Is(err, core.Invalid) || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, want it refused with %q", input, err, words)
	}
}

// form has a field of each shape that requests use.
type form struct {
	api.Target
	Count  int           `json:"count,omitempty" min:"1"`
	Index  *int          `json:"index,omitempty"`
	Flag   bool          `json:"flag,omitempty"`
	Wait   api.Duration  `json:"wait,omitempty"`
	Size   api.Size      `json:"size,omitempty"`
	From   api.Position  `json:"from,omitempty"`
	Seqs   []int64       `json:"seqs"`
	Acks   []api.Receipt `json:"acks"`
	Nested api.Backoff   `json:"nested"`
	Hidden string        `json:"-"`
}

func TestBodyAndQueryFillTheSameRequest(t *testing.T) {
	receipt := api.Receipt{Queue: 1, Seq: 2, Delivery: 3}
	want := form{
		Target: api.Target{Name: "é"},
		Count:  2,
		Index:  new(0),
		Flag:   true,
		Wait:   api.Duration(time.Minute),
		Size:   1024,
		From:   "42",
		Seqs:   []int64{1, 1<<53 + 1},
		Acks:   []api.Receipt{receipt},
	}
	var fromBody, fromQuery form
	query, _ := url.ParseQuery("name=%C3%A9&count=2&index=0&flag=true&wait=1m&size=1024&from=42" +
		"&seqs=1&seqs=9007199254740993&acks=" + receipt.String())
	body := `{"ref":{"a":[1]},"name":"\u00e9","count":2,"index":0,"flag":true,
		"wait":"1m","size":"1KiB","from":42,"seqs":[1,9007199254740993],
		"acks":["` + receipt.String() + `"],"nested":null}`
	queryErr := api.BindQuery(query, &fromQuery, limits())
	bodyErr := api.Bind([]byte(body), &fromBody, limits(), "ref")
	err := errors.Join(queryErr, bodyErr)
	if err != nil || !reflect.DeepEqual(fromBody, want) || !reflect.DeepEqual(fromQuery, want) {
		t.Errorf("got %+v and %+v, %v", fromBody, fromQuery, err)
	}
}

func TestAnEmptyListIsNotAnAbsentOne(t *testing.T) {
	for body, given := range map[string]bool{
		``:              false,
		"\n\n":          false,
		`{}`:            false,
		`{"seqs":null}`: false,
		`{"seqs":[]}`:   true,
	} {
		var got form
		if err := api.Bind([]byte(body), &got, limits()); err != nil || (got.Seqs != nil) != given {
			t.Errorf("%s: got %#v, %v", body, got.Seqs, err)
		}
	}
}

func TestBindSaysWhichFieldIsAtFault(t *testing.T) {
	for body, words := range map[string]string{
		`{"Count":1}`:            `did you mean "count"`,
		`{"Hidden":"a"}`:         "unknown field",
		`{"-":"a"}`:              "unknown field",
		`{"nested":{"mx":"1s"}}`: `"nested.max"`,
		`{"count":1,"count":1}`:  "twice",
		`{"count":0}`:            "count: ",
		`{"count":1e2}`:          "count: ",
		`{"index":-1}`:           "index: ",
		`{"flag":"yes"}`:         "flag: ",
		`{"name":5}`:             "name: ",
		`{"wait":5}`:             "wait: ",
		`{"size":"big"}`:         "size: ",
		`{"from":{}}`:            "from: ",
		`{"seqs":1}`:             "seqs: ",
		`{"seqs":[null]}`:        "seqs: ",
		`{"acks":["x"]}`:         "acks: ",
		`{"nested":{"min":5}}`:   "nested.min: ",
		`[]`:                     "object",
		`{} {}`:                  "the end",
		`{"count":1`:             "column 11",
	} {
		wantInvalid(t, body, api.Bind([]byte(body), new(form), limits()), words)
	}
	for text, words := range map[string]string{
		"cuont=1":         `did you mean "count"`,
		"count=1&count=2": "twice",
		"count=":          "count: ",
		"nested=1":        "JSON body",
	} {
		query, _ := url.ParseQuery(text)
		wantInvalid(t, text, api.BindQuery(query, new(form), limits()), words)
	}
	err := api.Bind([]byte(`{"seqs":[1,2,3]}`), new(form), &core.Limits{Messages: 2})
	if !errors.Is(err, core.TooLarge) {
		t.Errorf("a list past the limit gave %v", err)
	}
}

func TestApplyKeepsWhatAPatchDoesNotGive(t *testing.T) {
	second, minute := new(api.Duration(time.Second)), new(api.Duration(time.Minute))
	current := api.QueueSettings{Lease: second, Backoff: api.Backoff{Min: second, Max: second}}
	for _, c := range []struct {
		patch bool
		body  string
		want  api.QueueSettings
	}{
		{false, `{"name":"a","stats":{"ready":1}}`, current},
		{false, `{"backoff":{"max":"1m"}}`, api.QueueSettings{Backoff: api.Backoff{Max: minute}}},
		{
			true, `{"backoff":{"max":"1m"}}`,
			api.QueueSettings{Lease: second, Backoff: api.Backoff{Min: second, Max: minute}},
		},
		{true, `{"backoff":null}`, api.QueueSettings{Lease: second}},
	} {
		edit := api.QueueEdit{Edit: api.Edit{Patch: c.patch}}
		err := api.Bind([]byte(c.body), &edit, limits())
		if got := api.Apply(&edit.Edit, edit.QueueSettings, current); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s, patch %v: got %+v, %v", c.body, c.patch, got, err)
		}
	}
}

// What Bind takes must mean the same once encoding/json has written it.
func FuzzBind(f *testing.F) {
	for _, seed := range []string{
		`{"name":"a","count":2,"index":0,"flag":true,"wait":"1d","size":"1KiB","from":42,` +
			`"seqs":[1],"nested":{"min":"1s"}}`,
		`{"acks":["` + api.Receipt{Queue: 1}.String() + `"]}`, `{"lease":"1s","stats":{}}`, `{"message":{"value":1}}`,
		`{"sub":[1]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second form
		for _, request := range []any{
			new(api.QueueEdit), new(api.LogEdit), new(api.NackRequest), new(api.PublishRequest),
			new(api.UnsubscribeRequest),
		} {
			if err := api.Bind(body, request, limits()); err != nil && core.AsError(err).Kind.Code() >= 500 {
				t.Fatalf("%T: %v", request, err)
			}
		}
		if api.Bind(body, &first, limits()) != nil {
			return
		}
		text, err := json.Marshal(first)
		if err = errors.Join(err, api.Bind(text, &second, limits())); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%q is %+v, then %+v, %v", body, first, second, err)
		}
	})
}
