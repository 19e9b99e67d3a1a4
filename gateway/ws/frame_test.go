package ws

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Whatever a frame holds, its answer is JSON that carries its ref, and a frame is acted on only if it is JSON.
func FuzzFrame(f *testing.F) {
	for _, seed := range []string{
		``, `{}`, `[]`, `{"ref":1}`, `{"ref":1,"op":"logs.list"}`,
		`{"op":"subscribe","queue":"a.*","prefetch":5,"ref":"a\"b"}`, `{"ref":null,"op":"x"}`,
		`{"ref":[1, {}],"op":"logs.publish","name":"a","message":{"value":1,"key":"k"}}`,
		`{"ref":1,"op":"queues.ack","receipts":[]} x`, `{"ref":1e,"op":7}`,
		`{"name":"a","messages":[{"text":"é"}],"op":"logs.\u0062atch","ref":2}`,
		`{"ref":3,"op":"transactions.run","ops":[{"op":"publish","log":"a","messages":[]}]}`,
	} {
		f.Add([]byte(seed))
	}
	limits := new(core.DefaultLimits())
	f.Fuzz(func(t *testing.T, frame []byte) {
		ref, op, err := readEnvelope(frame, limits)
		if err != nil {
			checkRefusal(t, ref, err)
			return
		}
		if wantRef, wantOp := envelopeByLibrary(frame); ref != wantRef || op != wantOp {
			t.Fatalf("%q: got ref %s and op %q, want %s and %q", frame, ref, op, wantRef, wantOp)
		}
		requests := []any{
			new(api.SubscribeRequest), new(api.PublishRequest), new(api.BatchRequest), new(api.NackRequest),
			new(api.TransactionRequest),
		}
		for _, request := range requests {
			if err := api.Bind(frame, request, limits, "ref", "op"); err != nil {
				checkRefusal(t, ref, err)
			} else if !json.Valid(frame) || !utf8.Valid(frame) {
				t.Fatalf("%q is not JSON, but was taken as a %T", frame, request)
			}
		}
	})
}

func checkRefusal(t *testing.T, ref api.Ref, refusal error) {
	var answer struct {
		Ref   json.RawMessage
		Error struct{ Code int }
	}
	text := appendFailure(nil, "ref", ref, refusal)
	err := json.Unmarshal(text, &answer)
	if err != nil || !utf8.Valid(text) || api.Ref(answer.Ref) != ref || answer.Error.Code/100 != 4 {
		t.Fatalf("the answer to ref %s is %s, %v", ref, text, err)
	}
}

// envelopeByLibrary reads members until it has a ref and an op.
func envelopeByLibrary(frame []byte) (ref api.Ref, op string) {
	decoder := json.NewDecoder(bytes.NewReader(frame))
	_, _ = decoder.Token()
	for ref = noRef; decoder.More() && (ref == noRef || op == ""); {
		var value json.RawMessage
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			break
		}
		switch name {
		case "ref":
			ref = api.Ref(value)
		case "op":
			_ = json.Unmarshal(value, &op)
		}
	}
	return ref, op
}
