package api_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func drawRun(t *rapid.T) api.Run {
	run := api.Run{
		Mode:      rapid.SampledFrom([]api.Mode{api.LogMode, api.QueueMode}).Draw(t, "mode"),
		Source:    rapid.SampledFrom([]string{"a", "b.c"}).Draw(t, "source"),
		Partition: rapid.IntRange(0, 1023).Draw(t, "partition"),
		First:     rapid.Int64Range(0, 1<<62).Draw(t, "first"),
		Count:     rapid.IntRange(1, 200).Draw(t, "count"),
		Time:      rapid.Int64Min(0).Draw(t, "time"),
		Attempt:   rapid.IntRange(0, 1000).Draw(t, "attempt"),
		Queue:     rapid.Uint64().Draw(t, "queue"),
		Delivery:  rapid.Uint32().Draw(t, "delivery"),
		Notes:     []byte(rapid.SampledFrom([]string{"", `{"state":"dead"}`}).Draw(t, "notes")),
	}
	for i := range run.Count {
		run.Records = core.AppendRecord(run.Records, core.Record{Body: make([]byte, i%2)})
	}
	return run
}

func TestMessagesSurviveTheBinaryForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := api.ReadAnswer{
			Messages: api.Messages{Runs: rapid.SliceOfN(rapid.Custom(drawRun), 1, 4).Draw(t, "runs")},
			Next:     "c1",
			More:     true,
		}
		data, _ := api.AppendBinary(nil, &want)
		var got api.ReadAnswer
		if err := api.DecodeBinary(data, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
		if api.DecodeBinary(data[:len(data)-1], &got) == nil || api.DecodeBinary(data, new(api.Results)) == nil {
			t.Fatal("it was read cut short, or as results")
		}
	})
}

func TestTheJSONAndTheIteratorOfAnAnswerAgree(t *testing.T) {
	type place struct {
		Log, Queue  string
		Offset, Seq int64
		Receipt     api.Receipt
	}
	rapid.Check(t, func(t *rapid.T) {
		answer := api.ReceiveAnswer{
			Messages: api.Messages{Runs: rapid.SliceOfN(rapid.Custom(drawRun), 0, 3).Draw(t, "runs")},
		}
		var want []place
		for d := range answer.All {
			want = append(want, place{d.Log, d.Queue, d.Offset, d.Seq, d.Receipt})
		}
		var got struct{ Messages []place }
		text, _ := api.AppendJSON(nil, &answer)
		err := json.Unmarshal(text, &got)
		if err != nil || !slices.Equal(got.Messages, want) || len(want) != answer.Len() {
			t.Fatalf("got %s, %v", text, err)
		}
	})
}

func TestResultsSurviveMergingAndBothForms(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		results := api.Results{Mode: api.LogMode}
		var want []api.Result
		for range rapid.IntRange(0, 20).Draw(t, "count") {
			one := api.Result{
				Partition: rapid.IntRange(0, 1).Draw(t, "partition"),
				Offset:    rapid.Int64Range(0, 2).Draw(t, "offset"),
				Duplicate: rapid.Bool().Draw(t, "duplicate"),
			}
			want = append(want, one)
			results.Add(api.ResultRun{Partition: one.Partition, First: one.Offset, Count: 1, Duplicate: one.Duplicate})
		}
		var fromBinary api.Results
		data, _ := api.AppendBinary(nil, &results)
		err := api.DecodeBinary(data, &fromBinary)
		if err != nil || !reflect.DeepEqual(slices.Collect(fromBinary.All), want) {
			t.Fatalf("got %+v, %v", fromBinary, err)
		}
		var fromJSON struct{ Results []api.Result }
		text, _ := api.AppendJSON(nil, &results)
		err = json.Unmarshal(text, &fromJSON)
		same := func(a, b api.Result) bool { return reflect.DeepEqual(a, b) }
		if err != nil || !slices.EqualFunc(fromJSON.Results, want, same) {
			t.Fatalf("got %s, %v", text, err)
		}
	})
}

// A client must be able to walk whatever it accepts as an answer, and that must survive being written again.
func FuzzDecodeBinary(f *testing.F) {
	for seed := range 3 {
		runs := []api.Run{rapid.Custom(drawRun).Example(seed)}
		data, _ := api.AppendBinary(nil, &api.ReadAnswer{Messages: api.Messages{Runs: runs}})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var answer api.ReadAnswer
		if api.DecodeBinary(data, &answer) != nil {
			return
		}
		if walked := len(slices.Collect(answer.All)); walked != answer.Len() {
			t.Fatalf("walked %d of %d messages", walked, answer.Len())
		}
		var again api.ReadAnswer
		written, err := api.AppendBinary(nil, &answer)
		if err = errors.Join(err, api.DecodeBinary(written, &again)); err != nil || !reflect.DeepEqual(again, answer) {
			t.Fatalf("%+v became %+v, %v", answer, again, err)
		}
	})
}
