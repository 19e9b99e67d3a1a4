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
	nextOfLog   = "logs.next"
	nextOfQueue = "queues.next"
	// A queue message's reply subject is tandem.ack.RECEIPT.QUEUE.
	ackWord = "ack"

	endHeader   = "Tandem-End"
	errorHeader = "Tandem-Error"
)

// plainOperation maps a next to the operation whose answer it unpacks.
func plainOperation(operation string) (string, bool) {
	switch operation {
	case nextOfLog:
		return "logs.read", true
	case nextOfQueue:
		return "queues.receive", true
	}
	return "", false
}

func askedFor(request any) int {
	if read, ok := request.(*api.ReadRequest); ok {
		return cmp.Or(read.Max, api.DefaultReadMax)
	}
	return cmp.Or(request.(*api.ReceiveRequest).Max, 1)
}

// deliver sends each message on its own, and an end mark if there are fewer than were asked for.
func (c *call) deliver(answer any, err error) {
	end := &nats.Msg{Header: nats.Header{endHeader: {"true"}}}
	if err != nil {
		end.Data = api.AppendError(nil, err)
		end.Header.Set(errorHeader, string(core.AsError(err).Kind))
		c.sendPlain(end)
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
	count, sent := messages.Len(), 0
	for i := range messages.Runs {
		for position, record := range messages.Runs[i].All {
			message := plainMessage(&messages.Runs[i], position, record)
			if sent == count-1 {
				markLast(message)
			}
			if !c.sendPlain(message) {
				c.release(answer.(*api.ReceiveAnswer).Receipts()[sent:])
				return
			}
			sent++
		}
	}
	if count < c.asked {
		markLast(end)
		c.sendPlain(end)
	}
}

// sendPlain reports false if the message is leased, and nobody is there to take it.
func (c *call) sendPlain(plain *nats.Msg) bool {
	l, d := c.lane.line, c.lane.line.door
	message := &transport.Message{Subject: c.inbox, Reply: plain.Reply, Header: encodeHeaders(plain.Header), Data: plain.Data}
	sending := d.server.BeginAnswer(d.ctx, c.lane.client, message.Size())
	defer sending.End()
	if isLeased := plain.Reply != ""; isLeased {
		return c.offer(message)
	}
	l.send(message)
	return true
}

func plainMessage(run *api.Run, position int64, record core.Record) *nats.Msg {
	message := &nats.Msg{Header: headersOf(record), Data: record.Body}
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
	// Such as the "no responders" that a server or a bridge sends back for a message that it could not deliver.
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
		// The delay is in nanoseconds. Without one, the queue's backoff holds, as for any nack.
		var options struct{ Delay *time.Duration }
		if rest == "" || json.Unmarshal([]byte(rest), &options) == nil && options.Delay != nil && *options.Delay >= 0 && *options.Delay <= core.MaxDuration {
			return "queues.nack", &api.NackRequest{AckRequest: ack, Delay: (*api.Duration)(options.Delay)}, nil
		}
	}
	return "", nil, core.Errorf(core.Invalid, `%s is not an ack; send +ACK, -NAK, -NAK {"delay":NANOSECONDS}, +TERM or +WPI`, core.Quote(body))
}
