package apitest

import (
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

func TestPipelinedRequestsTakeEffectInTheOrderSent(t *testing.T) {
	const count = 3000
	c := onlyProtocol(t, overREST)
	s := c.socket()
	s.send(`{"ref":"put","op":"logs.put","name":"a"}`)
	for i := range count {
		s.send(fmt.Sprintf(`{"ref":%d,"op":"logs.publish","name":"a","message":{"value":%d}}`, i, i))
	}
	s.send(`{"ref":"read","op":"logs.read","name":"a","max":10000}`)
	s.next().has(`{"ref":"put","result":{"name":"a"}}`)
	for i := range count {
		s.next().shows("@this", fmt.Sprintf(`{"ref":%d,"result":{"partition":0,"offset":%d}}`, i, i))
	}
	s.next().shows("ref", `"read"`).shows("result.messages.#.value", counting(0, count))
}

func TestAWaitingCallHoldsNoOtherBack(t *testing.T) {
	c := onlyProtocol(t, overSocket)
	c.do("logs.put", "a", "")
	read := c.begin("logs.read", "a", `{"from":"latest","wait":"47s"}`)
	c.do("logs.publish", "a", `{"value":1}`)
	read().values(`[1]`)
}

func TestASocketBoundsItsWaitingCalls(t *testing.T) {
	c := onlyProtocol(t, overSocket)
	c.queue("", 0)
	receives := make([]func() reply, core.SocketCalls)
	for i := range receives {
		receives[i] = c.begin("queues.receive", "q", `{"wait":"47s"}`)
	}
	c.try("queues.receive", "q", "").fails("busy")
	c.fill("queues", "q", 0, len(receives))
	for i, receive := range receives {
		receive().values(counting(i, 1))
	}
}

func TestABadFrameGetsAnErrorAndTheSocketGoesOn(t *testing.T) {
	s := onlyProtocol(t, overREST).socket()
	for _, bad := range []struct{ frame, ref, word string }{
		{``, "null", "JSON"},
		{`hello`, "null", "JSON"},
		{`[1]`, "null", "object"},
		{`{"ref":1}`, "1", `"op"`},
		{`{"ref":2,"op":7}`, "2", "string"},
		{`{"ref":"é","op":"logs.lst"}`, `"é"`, `did you mean "logs.list"`},
		{`{"op":"subscrib","ref":3}`, "3", `did you mean "subscribe"`},
		{`{"ref":4,"op":"logs.get"}`, "4", "name"},
		{`{"ref":5,"op":"logs.publish","name":"a"}`, "5", `"message"`},
		{`{"ref":6,"op":"logs.list"}{"ref":7,"op":"logs.list"}`, "6", "JSON"},
		{`{"op":"subscribe","log":"a"}`, "null", `"ref"`},
		{`{"ref":9,"op":"subscribe"}`, "9", `"queue"`},
		{`{"ref":10,"op":"subscribe","log":"a","queue":"a"}`, "10", `"queue"`},
		{`{"ref":11,"op":"subscribe","queue":"a","prefetch":0}`, "11", "prefetch"},
	} {
		s.ask(bad.frame).fails("invalid", bad.word).shows("ref", bad.ref).lacks("result")
	}
	s.ask(`{"ref":0,"op":"auth","token":"any"}`).has(`{"ref":0,"result":{}}`)
	s.ask(`{"name":"a","op":"logs.put","ref":9007199254740993}`).ok().shows("ref", "9007199254740993")
}
