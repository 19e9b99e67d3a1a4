// Package kmsgtest sends Kafka's requests exactly as a test has written them. Unlike a client, it chooses no version,
// repeats nothing and changes no field.
package kmsgtest

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Ask sends a request and reads its response. It does not know the header of ApiVersions.
func Ask(conn io.ReadWriter, request kmsg.Request) (kmsg.Response, error) {
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}

	response := request.ResponseKind()
	body := frame[4:] // after the correlation id
	if response.IsFlexible() {
		body = body[1:] // after the header's empty list of tags
	}
	return response, response.ReadFrom(body)
}

// Sender is who a batch is from.
type Sender struct {
	ID       int64
	Epoch    int16
	Sequence int32
	// TransactionalID is nil outside a transaction.
	TransactionalID *string
}

// Anonymous is a producer that is not idempotent.
func Anonymous() Sender { return Sender{ID: -1, Epoch: -1, Sequence: -1} }

// Produce returns a request with one batch. It numbers the records and fills in their lengths.
func Produce(from Sender, topic string, partition int32, records ...kmsg.Record) *kmsg.ProduceRequest {
	const transactional = 1 << 4
	batch := kmsg.RecordBatch{
		Magic: 2, ProducerID: from.ID, ProducerEpoch: from.Epoch, FirstSequence: from.Sequence,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1),
	}
	if from.TransactionalID != nil {
		batch.Attributes = transactional
	}
	for i, record := range records {
		record.OffsetDelta = int32(i)
		record.Length = 0
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}

	// The length and the checksum each cover all that follows them.
	const lengthAt, checksumAt = 8, 17
	data := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data[lengthAt+4:])))
	checksum := crc32.Checksum(data[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli))
	binary.BigEndian.PutUint32(data[checksumAt:], checksum)
	partitions := []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: data}}
	return &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TransactionID: from.TransactionalID,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partitions}},
	}
}
