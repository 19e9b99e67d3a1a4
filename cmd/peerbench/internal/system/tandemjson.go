package system

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tandem-mq/tandem/bench"
)

// TandemJSON uses the routes that curl would.
var TandemJSON = onTandem("tandem-json",
	"net/http on the plain routes: JSON batches, and one message as its own bytes. "+
		"Answers are scanned for their fields, not decoded whole",
	func(_ context.Context, t *tandemServer) (bench.Driver, error) {
		return driverFunc(func(ctx context.Context, name string, queue bool) (bench.Stream, error) {
			stream, err := t.create(ctx, name, queue)
			url := t.Client.Server() + "/v1/" + collection(queue) + "/" + name
			return &jsonStream{Stream: stream, caller: t.caller, queue: queue, url: url}, err
		}), nil
	})

// jsonStream relies on the workloads' bodies having no character that JSON escapes.
type jsonStream struct {
	bench.Stream
	caller bench.Caller
	url    string
	queue  bool
}

func (s *jsonStream) Producer(context.Context) (bench.Producer, error) {
	var request, answer []byte
	one, many := s.url+"/messages", s.url+"/batch"
	return producerFunc(func(ctx context.Context, bodies [][]byte) (err error) {
		if len(bodies) == 1 {
			answer, err = s.caller.Call(ctx, http.MethodPost, one, bodies[0], answer)
			return err
		}
		request = append(request[:0], `{"messages":[`...)
		for _, body := range bodies {
			request = append(append(append(request, `{"text":"`...), body...), `"},`...)
		}
		request = append(request[:len(request)-1], "]}"...)
		answer, err = s.caller.Call(ctx, http.MethodPost, many, request, answer)
		return err
	}), nil
}

func (s *jsonStream) Consumer(_ context.Context, batch int) (bench.Consumer, error) {
	if s.queue {
		return &jsonReceiver{jsonStream: s, batch: batch}, nil
	}
	return &jsonReader{jsonStream: s, batch: batch, from: "earliest"}, nil
}

type jsonReader struct {
	*jsonStream
	batch  int
	from   string
	answer []byte
}

func (r *jsonReader) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) (err error) {
	url := fmt.Sprintf("%s/messages?max=%d&wait=%dms&from=%s", r.url, r.batch, wait.Milliseconds(), r.from)
	r.answer, err = r.caller.Call(ctx, http.MethodGet, url, nil, r.answer)
	if err != nil {
		return err
	}
	rest := scanner(r.answer)
	for body, ok := rest.next(`xt":"`); ok; body, ok = rest.next(`xt":"`) {
		// Both "text" and "next" end in xt, so the name's first letter tells them apart.
		if name := len(r.answer) - len(rest) - len(body) - len(`text":""`); r.answer[name] == 'n' {
			r.from = string(body)
		} else {
			each(body)
		}
	}
	return nil
}

type jsonReceiver struct {
	*jsonStream
	batch int
	// receipts are those of the last answer, each quoted and followed by a comma.
	receipts, request, answer []byte
}

func (r *jsonReceiver) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) (err error) {
	acks := bytes.TrimSuffix(r.receipts, []byte(","))
	r.request = fmt.Appendf(r.request[:0], `{"max":%d,"wait":"%dms","ack":[%s]}`, r.batch, wait.Milliseconds(), acks)
	r.answer, err = r.caller.Call(ctx, http.MethodPost, r.url+"/receive", r.request, r.answer)
	if err != nil {
		return err
	}
	r.receipts = r.receipts[:0]
	for rest := scanner(r.answer); ; {
		receipt, ok := rest.next(`receipt":"`)
		if !ok {
			if !bytes.Contains(rest, []byte(`"stale":[]`)) {
				return fmt.Errorf("acks were refused as stale: %.200s", rest)
			}
			return nil
		}
		r.receipts = append(append(append(r.receipts, '"'), receipt...), `",`...)
		body, _ := rest.next(`xt":"`)
		each(body)
	}
}

// scanner is what is left of a JSON answer.
type scanner []byte

// next returns the string that follows opening, and moves past it.
func (s *scanner) next(opening string) (value []byte, ok bool) {
	_, rest, ok := bytes.Cut(*s, []byte(opening))
	if !ok {
		return nil, false
	}
	value, *s, ok = bytes.Cut(rest, []byte(`"`))
	return value, ok
}
