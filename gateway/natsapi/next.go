package natsapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/transport"
)

const (
	// A "next" is one of these two operations, which exist only over NATS. It reads or receives, but sends each
	// message as a NATS message of its own.
	nextOfLog   = "logs.next"
	nextOfQueue = "queues.next"
	// A queue message's reply subject is tandem.ack.RECEIPT.QUEUE.
	ackWord = "ack"

	// endHeader marks the message that ends a next early, and errorHeader has the kind of error that ended it.
	endHeader   = "Tandem-End"
	errorHeader = "Tandem-Error"
)

// operationBehindNext returns the operation that a next runs. It reports false for any other subject.
func operationBehindNext(operation string) (string, bool) {
	switch operation {
	case nextOfLog:
		return "logs.read", true
	case nextOfQueue:
		return "queues.receive", true
	}
	return "", false
}

// askedFor returns how many messages a read or a receive asks for.
func askedFor(request any) int {
	if read, ok := request.(*api.ReadRequest); ok {
		return cmp.Or(read.Max, api.DefaultReadMax)
	}
	return cmp.Or(request.(*api.ReceiveRequest).Max, 1)
}

// deliver answers a next. It sends each message on its own, and then one with endHeader if there were fewer than were
// asked for.
func (c *call) deliver(answer any, err error) {
	end := &nats.Msg{Header: nats.Header{endHeader: {"true"}}}
	if err != nil {
		end.Data = api.AppendError(nil, err)
		end.Header.Set(errorHeader, string(core.AsError(err).Kind))
		c.sendOne(end)
		return
	}

	var next api.Position
	if read, ok := answer.(*api.ReadAnswer); ok {
		next = read.Next
	}
	markLast := func(message *nats.Msg) {
		if next != "" {
			message.Header.Set(nextHeader, string(next))
		}
	}

	messages := answer.(api.Carrier).Carried()
	count := messages.Len()
	maxPayload := c.dispatcher.conn.protocol.maxPayload
	sent := 0
	for i := range messages.Runs {
		for position, record := range messages.Runs[i].All {
			message := natsMessageOf(&messages.Runs[i], position, record, maxPayload)
			if sent == count-1 {
				markLast(message)
			}
			delivered := c.sendOne(message)
			if !delivered {
				c.release(answer.(*api.ReceiveAnswer).Receipts()[sent:])
				return
			}
			sent++
		}
	}
	if count < c.asked {
		markLast(end)
		c.sendOne(end)
	}
}

// sendOne sends one message of a next. It reports false if the message is leased and nobody is there to take it.
func (c *call) sendOne(msg *nats.Msg) bool {
	conn := c.dispatcher.conn
	p := conn.protocol
	header := encodeHeaders(msg.Header)
	message := &transport.Message{Subject: c.inbox, Reply: msg.Reply, Header: header, Data: msg.Data}
	sending := p.server.BeginAnswer(p.ctx, c.dispatcher.client, message.Size())
	defer sending.End()
	if isLeased := msg.Reply != ""; isLeased {
		return c.offer(message)
	}
	conn.send(message)
	return true
}

// natsMessageOf turns a record into a NATS message. One from a queue gets a reply subject on which to ack it.
func natsMessageOf(run *api.Run, position int64, record core.Record, maxPayload int) *nats.Msg {
	message := &nats.Msg{Header: headersWithin(record, maxPayload), Data: record.Body}
	message.Header.Set(timeHeader, core.Time(run.Time).Format(time.RFC3339Nano))
	if run.Mode == api.LogMode {
		message.Header.Set(logHeader, run.Source)
		message.Header.Set(partitionHeader, strconv.Itoa(run.Partition))
		message.Header.Set(offsetHeader, strconv.FormatInt(position, 10))
		return message
	}

	receipt := run.Receipt(position).String()
	message.Header.Set(queueHeader, run.Source)
	message.Header.Set(seqHeader, strconv.FormatInt(position, 10))
	message.Header.Set(attemptHeader, strconv.Itoa(run.Attempt))
	message.Header.Set(receiptHeader, receipt)
	message.Reply = subjectPrefix + ackWord + "." + receipt + "." + run.Source
	return message
}

// parseAck turns what a stock client's Ack, Nak, Term or InProgress sends into a request.
func parseAck(receiptText, queue string, message *transport.Message) (operation string, request any, err error) {
	// A NATS server or bridge sends a status, such as "no responders", back for a message that it could not deliver.
	if isStatus(message.Header) {
		return "", nil, core.Errorf(core.Invalid, "a status message is not an ack; send +ACK without a status")
	}
	body := message.Data
	var receipt api.Receipt
	if err := receipt.UnmarshalText([]byte(receiptText)); err != nil {
		return "", nil, err
	}

	ack := api.AckRequest{Target: api.Target{Name: queue}, Receipts: []api.Receipt{receipt}}
	word, rest, _ := strings.Cut(string(bytes.TrimSpace(body)), " ")
	switch word {
	case "", "+ACK", "+OK":
		return "queues.ack", &ack, nil
	case "+WPI":
		return "queues.extend", &api.ExtendRequest{AckRequest: ack}, nil
	case "+TERM":
		return "queues.nack", &api.NackRequest{AckRequest: ack, Dead: true, Reason: rest}, nil
	case "-NAK":
		if delay, ok := parseNakDelay(rest); ok {
			return "queues.nack", &api.NackRequest{AckRequest: ack, Delay: delay}, nil
		}
	}
	return "", nil, core.Errorf(core.Invalid,
		`%s is not an ack; send +ACK, -NAK, -NAK {"delay":NANOSECONDS}, +TERM or +WPI`, core.Quote(body))
}

// parseNakDelay reads what follows -NAK: nothing, or {"delay":NANOSECONDS}. For nothing the delay is nil, and the
// queue's backoff applies as for any nack.
func parseNakDelay(text string) (delay *api.Duration, ok bool) {
	if text == "" {
		return nil, true
	}
	var options struct{ Delay *time.Duration }
	if err := json.Unmarshal([]byte(text), &options); err != nil || options.Delay == nil {
		return nil, false
	}
	return (*api.Duration)(options.Delay), 0 <= *options.Delay && *options.Delay <= core.MaxDuration
}
