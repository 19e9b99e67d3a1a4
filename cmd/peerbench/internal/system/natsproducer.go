package system

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
)

// batching marks message index of a batch of count, and reports how many answers it will get.
type batching func(p *natsProducer, index, count int) (answers int)

// natsProducer waits for JetStream's publish acks, which Tandem's NATS protocol gives too.
type natsProducer struct {
	conn    *nats.Conn
	inbox   string
	answers chan *nats.Msg
	batches batching
	// message is reused, and batchID names the batch under way.
	message nats.Msg
	sent    int
	batchID string
}

// maxAnswers is above the size of any batch.
const maxAnswers = 1024

func newNATSProducer(conn *nats.Conn, subject string, batches batching) (*natsProducer, error) {
	p := &natsProducer{
		conn:    conn,
		inbox:   nats.NewInbox(),
		answers: make(chan *nats.Msg, maxAnswers),
		batches: batches,
		message: nats.Msg{Subject: subject},
	}
	_, err := conn.ChanSubscribe(p.inbox+".>", p.answers)
	p.inbox += ".a"
	return p, err
}

func (p *natsProducer) Publish(ctx context.Context, bodies [][]byte) error {
	mark, awaited := p.batches, 0
	if len(bodies) == 1 {
		mark = pipelined
	} else {
		p.sent++
		p.batchID = p.inbox[len(nats.InboxPrefix):len(p.inbox)-2] + strconv.Itoa(p.sent)
	}
	for i, body := range bodies {
		p.message.Data = body
		awaited += mark(p, i, len(bodies))
		if err := p.conn.PublishMsg(&p.message); err != nil {
			return err
		}
	}
	for awaited > 0 {
		select {
		case answer := <-p.answers:
			switch {
			case bytes.HasPrefix(answer.Data, []byte(`{"type":"ack"`)):
				// This is a fast batch's flow control, which one batch at a time has no need of.
			case bytes.Contains(answer.Data, []byte(`"stream":`)) && !bytes.Contains(answer.Data, []byte(`"error":`)):
				awaited--
			default:
				return fmt.Errorf("a publish was answered with %s %v", answer.Data, answer.Header)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// pipelined asks for an ack of every message.
func pipelined(p *natsProducer, _, _ int) int {
	p.message.Reply, p.message.Header = p.inbox, nil
	return 1
}

// atomicBatch is stored as a whole when its last message commits it.
func atomicBatch(p *natsProducer, index, count int) int {
	if index == 0 {
		p.message.Reply, p.message.Header = "", nats.Header{"Nats-Batch-Id": {p.batchID}, "Nats-Batch-Sequence": {""}}
	}
	p.message.Header["Nats-Batch-Sequence"][0] = strconv.Itoa(index + 1)
	if index < count-1 {
		return 0
	}
	p.message.Reply, p.message.Header["Nats-Batch-Commit"] = p.inbox, []string{"1"}
	return 1
}

// fastBatch is stored as it arrives. The reply subject carries its id, flow, gap mode, sequence and operation.
func fastBatch(p *natsProducer, index, count int) (answers int) {
	const start, add, commit = "0", "1", "2"
	operation := add
	switch index {
	case 0:
		operation = start
	case count - 1:
		operation, answers = commit, 1
	}
	p.message.Reply = p.inbox + "." + p.batchID + ".1000.fail." + strconv.Itoa(index+1) + "." + operation + ".$FI"
	p.message.Header = nil
	return answers
}
