package api_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestATransactionsAnswerIsTheSameInBothForms(t *testing.T) {
	routed := []api.Routed{
		{Mode: api.LogMode, Name: "l", Partition: 2, Position: 7},
		{Mode: api.SubjectMode, Name: "s"},
	}
	want := &api.Transaction{
		ID:        "t",
		State:     api.Committed,
		Time:      core.Time(1e18),
		Duplicate: true,
		Results: []api.OpResult{
			{Done: 3},
			{Skipped: true},
			{Published: api.Results{Mode: api.QueueMode, Runs: []api.ResultRun{{First: 1, Count: 2}}}},
			{
				Published: api.Results{
					Mode: api.LogMode,
					Runs: []api.ResultRun{{Partition: 1, Count: 2, Duplicate: true}},
				},
			},
			{
				Published: api.Results{
					Mode: api.ExchangeMode,
					Runs: []api.ResultRun{{Count: 2, Routed: routed}, {Count: 1}},
				},
			},
		},
	}
	for name, form := range map[string]struct {
		encode func([]byte, any) ([]byte, error)
		decode func([]byte, any) error
	}{"JSON": {api.AppendJSON, json.Unmarshal}, "binary": {api.AppendBinary, api.DecodeBinary}} {
		got := new(api.Transaction)
		data, err := form.encode(nil, want)
		if err == nil {
			err = form.decode(data, got)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v (%v), want %+v", name, got, err, want)
		}
		if form.decode(data[:len(data)-1], new(api.Transaction)) == nil {
			t.Errorf("%s: an answer that is cut short passes", name)
		}
	}
}
