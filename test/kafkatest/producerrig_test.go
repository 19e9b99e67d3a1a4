package kafkatest

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// handProducer is a producer whose every request the test writes itself, in the version that it chooses.
type handProducer struct {
	*rig
	conn   net.Conn
	secret string
	// transactionalID is nil for one that is only idempotent.
	transactionalID *string
	id              int64
	epoch           int16
}

const handTimeout = time.Minute

// handProducer connects with a token's secret, or without one if that is empty.
func (r *rig) handProducer(secret string, transactionalID *string) *handProducer {
	p := &handProducer{rig: r, secret: secret, transactionalID: transactionalID, id: -1, epoch: -1}
	p.connect()
	return p
}

func (p *handProducer) connect() {
	conn, err := new(net.Dialer).DialContext(p.ctx, "tcp", p.KafkaAddress())
	p.must(err)
	p.t.Cleanup(func() { _ = conn.Close() })
	deadline, _ := p.ctx.Deadline()
	p.must(conn.SetDeadline(deadline))
	p.conn = conn
	if p.secret != "" {
		p.exchange(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		answer := p.exchange(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00user\x00" + p.secret)})
		p.wantCode(answer.(*kmsg.SASLAuthenticateResponse).ErrorCode, nil)
	}
}

// pipeline sends all the requests before it reads an answer.
func (p *handProducer) pipeline(requests ...kmsg.Request) (responses []kmsg.Response) {
	p.t.Helper()
	var frames []byte
	for _, request := range requests {
		frames = append(frames, kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)...)
	}
	_, err := p.conn.Write(frames)
	p.must(err)

	for _, request := range requests {
		var size uint32
		p.must(binary.Read(p.conn, binary.BigEndian, &size))
		frame := make([]byte, size)
		_, err := io.ReadFull(p.conn, frame)
		p.must(err)
		response := request.ResponseKind()
		body := frame[4:]
		if response.IsFlexible() {
			body = body[1:]
		}
		p.must(response.ReadFrom(body))
		responses = append(responses, response)
	}
	return responses
}

func (p *handProducer) exchange(request kmsg.Request) kmsg.Response {
	p.t.Helper()
	return p.pipeline(request)[0]
}

func (p *handProducer) wantCode(got int16, want *kerr.Error) {
	p.t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		p.t.Fatalf("got the error %v, want %v", kerr.TypedErrorForCode(got), want)
	}
}

// init asks for the producer's next epoch, and takes it up.
func (p *handProducer) init(version int16, timeout time.Duration) int16 {
	p.t.Helper()
	response := p.exchange(&kmsg.InitProducerIDRequest{
		Version: version, TransactionalID: p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
		TransactionTimeoutMillis: int32(timeout.Milliseconds()),
	}).(*kmsg.InitProducerIDResponse)
	if response.ErrorCode == 0 {
		p.id, p.epoch = response.ProducerID, response.ProducerEpoch
	}
	return response.ErrorCode
}

func (p *handProducer) started() *handProducer {
	p.t.Helper()
	p.wantCode(p.init(4, handTimeout), nil)
	return p
}

// batch returns a request with one record for partition 0.
func (p *handProducer) batch(topic string, sequence int32, text string) *kmsg.ProduceRequest {
	record := kmsg.Record{Value: []byte(text)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{
		Magic: 2, ProducerID: p.id, ProducerEpoch: p.epoch, FirstSequence: sequence,
		NumRecords: 1, Records: record.AppendTo(nil),
	}
	if p.transactionalID != nil {
		batch.Attributes = 1 << 4
	}
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TransactionID: p.transactionalID,
		Topics: []kmsg.ProduceRequestTopic{
			{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: data}}},
		},
	}
}

func (p *handProducer) wantProduced(response kmsg.Response, offset int64, want *kerr.Error) {
	p.t.Helper()
	got := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	p.wantCode(got.ErrorCode, want)
	if got.BaseOffset != offset {
		p.t.Fatalf("got offset %d, want %d", got.BaseOffset, offset)
	}
}

func (p *handProducer) store(topic string, sequence int32, text string, offset int64) {
	p.t.Helper()
	p.wantProduced(p.exchange(p.batch(topic, sequence, text)), offset, nil)
}

func (p *handProducer) failToStore(topic string, sequence int32, want *kerr.Error) {
	p.t.Helper()
	p.wantProduced(p.exchange(p.batch(topic, sequence, "refused")), -1, want)
}

// add adds partition 0 of each topic to the transaction, and returns their codes.
func (p *handProducer) add(version int16, topics ...string) (codes []int16) {
	p.t.Helper()
	request := &kmsg.AddPartitionsToTxnRequest{
		Version: version, TransactionalID: *p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
	}
	for _, topic := range topics {
		added := kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: []int32{0}}
		request.Topics = append(request.Topics, added)
	}
	for _, topic := range p.exchange(request).(*kmsg.AddPartitionsToTxnResponse).Topics {
		codes = append(codes, topic.Partitions[0].ErrorCode)
	}
	return codes
}

func (p *handProducer) addGroup(version int16, group string) int16 {
	p.t.Helper()
	return p.exchange(&kmsg.AddOffsetsToTxnRequest{
		Version: version, TransactionalID: *p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group,
	}).(*kmsg.AddOffsetsToTxnResponse).ErrorCode
}

func (p *handProducer) stageOffset(version int16, group, topic string, offset int64) int16 {
	p.t.Helper()
	return p.exchange(&kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: *p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}},
		},
	}).(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
}

func (p *handProducer) end(version int16, commit bool) int16 {
	p.t.Helper()
	return p.exchange(&kmsg.EndTxnRequest{
		Version: version, TransactionalID: *p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	}).(*kmsg.EndTxnResponse).ErrorCode
}

func (r *rig) logsForProducers(names ...string) {
	r.t.Helper()
	for _, name := range names {
		_, err := r.native().Log(name).Put(r.ctx, client.LogSettings{})
		r.must(err)
	}
}

func (r *rig) tokenForProducer(name string, allow api.Allow) (secret string) {
	r.t.Helper()
	token, err := r.native().Token(name).Put(r.ctx, client.TokenSettings{Allow: allow})
	r.must(err)
	return token.Secret
}

// wantCommitted checks what a native reader sees of a log. It waits for the texts, since aborted records that lie
// before them are removed in the background.
func (r *rig) wantCommitted(log string, want ...string) {
	r.t.Helper()
	var got []string
	options := client.ReadOptions{From: client.Earliest}
	for {
		page, err := r.native().Log(log).Read(r.ctx, options)
		r.must(err)
		for delivery := range page.All {
			got = append(got, string(delivery.Body))
		}
		if len(got) >= len(want) {
			break
		}
		options.From = page.Next
		options.Wait = time.Minute
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("log %q shows %q, want %q", log, got, want)
	}
}
