package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/kafka/internal/recordbatch"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Clients limit each batch, but put those of any number of partitions in one request. A request that is small as sent
// may therefore unpack to far more than --max-request, and no error would make a client send fewer partitions at a
// time. So it is stored in rounds: once its batches take --max-request in memory, they are stored and dropped before
// more are unpacked. Most requests have one round, which shares its sync with the connection's next requests.

// unpackedRequests is how many times --max-request a request may unpack to. By default that is more than the largest
// request that Kafka takes. The batches beyond it are refused as busy, and clients send those again.
const unpackedRequests = 16

// The first versions of Produce that have these.
const (
	firstProduceVersion = 3 // record batches
	produceStorageError = 4
	produceZstd         = 7
)

var (
	errOldProduce = reason.OldVersion.Errorf(core.Invalid,
		"Produce is served from version 3, of Kafka 0.11; upgrade the client, or set its protocol version")
	errInvalidAcks    = reason.InvalidAcks.Errorf(core.Invalid, "acks must be 0, 1 or -1; change the client's setting")
	errUnpackedTooFar = core.Errorf(core.Busy,
		"the earlier batches of this request have unpacked to all that a request may; send this one again")
)

// production is one Produce request on its way.
type production struct {
	session  *session
	request  *kmsg.ProduceRequest
	response *kmsg.ProduceResponse
	decoder  recordbatch.Decoder
	// round has the batches that are not answered yet, and places where each one's outcome goes.
	round  *protoapi.ProduceRequest
	places []*kmsg.ProduceResponseTopicPartition
	// failure is the error of one of the batches that have failed.
	failure *core.Error
}

func (s *session) produce(request *kmsg.ProduceRequest, claim *load.Claim) finisher {
	limits := s.gateway.Limits()
	p := &production{
		session:  s,
		request:  request,
		response: request.ResponseKind().(*kmsg.ProduceResponse),
		decoder:  recordbatch.Decoder{Limits: limits, Claim: claim, NoZstd: request.Version < produceZstd},
	}
	p.response.Topics = make([]kmsg.ProduceResponseTopic, len(request.Topics))
	for i, topic := range request.Topics {
		places := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		p.response.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: places}
		log := logByName(topic.Topic)
		for j, partition := range topic.Partitions {
			if p.decoder.Held >= limits.RequestBytes {
				p.finishRound(context.Background(), p.startRound())
				claim.Shrink(p.decoder.Held)
				p.decoder.Held = 0
			}
			p.add(log, partition, &places[j])
		}
	}

	started := p.startRound()
	return func(ctx context.Context) (kmsg.Response, error) {
		p.finishRound(ctx, started)
		switch {
		case request.Acks != 0:
			return p.response, nil
		case p.failure != nil:
			// Closing the connection is the only way to tell this client, which then asks for metadata.
			return nil, p.failure
		}
		return nil, nil
	}
}

// add puts a partition's batch in the round, or refuses it.
func (p *production) add(
	log protoapi.LogRef, sent kmsg.ProduceRequestTopicPartition, place *kmsg.ProduceResponseTopicPartition,
) {
	place.Default()
	place.Partition = sent.Partition
	batch, err := p.decode(sent.Records)
	if err != nil {
		batch.Producer, batch.Sequence = recordbatch.Sender(sent.Records)
	}
	batch.Log = log
	batch.Partition = int(sent.Partition)
	p.session.unconfirmed.add(&batch)
	if err != nil {
		p.refuse(place, core.AsError(err))
		return
	}
	if p.round == nil {
		p.round = &protoapi.ProduceRequest{}
	}
	p.round.Batches = append(p.round.Batches, batch)
	p.places = append(p.places, place)
}

func (p *production) decode(records []byte) (protoapi.ProduceBatch, error) {
	switch {
	case p.request.Version < firstProduceVersion:
		return protoapi.ProduceBatch{}, errOldProduce
	case p.request.Acks < -1 || p.request.Acks > 1:
		return protoapi.ProduceBatch{}, errInvalidAcks
	case p.decoder.Unpacked/unpackedRequests >= p.decoder.Limits.RequestBytes:
		return protoapi.ProduceBatch{}, errUnpackedTooFar
	}
	return p.decoder.Decode(records)
}

// startRound returns nil if the round has no batches.
func (p *production) startRound() *gateway.Call {
	if p.round == nil {
		return nil
	}
	if id := p.request.TransactionID; id != nil {
		p.round.TransactionalID = *id
	}
	return new(p.session.gateway.Find("logs.produce").Start(p.session.caller, p.round))
}

func (p *production) finishRound(ctx context.Context, started *gateway.Call) {
	if started == nil {
		return
	}
	answer, err := finish[protoapi.ProduceAnswer](ctx, p.session, started)
	for i, place := range p.places {
		result := protoapi.ProduceResult{Err: err}
		if err == nil {
			result = answer.Results[i]
		}
		if result.Err != nil {
			p.refuse(place, result.Err)
			continue
		}
		p.session.unconfirmed.confirm(&p.round.Batches[i])
		place.BaseOffset = result.Offset
		place.LogStartOffset = result.Earliest
		if result.AppendTime != 0 {
			place.LogAppendTime = result.AppendTime / int64(time.Millisecond)
		}
	}
	p.round = nil
	p.places = nil
}

func (p *production) refuse(place *kmsg.ProduceResponseTopicPartition, err *core.Error) {
	p.failure = err
	p.session.unconfirmed.noteFailure()
	place.BaseOffset = -1
	place.ErrorMessage = messageOf(err)
	place.ErrorCode = aboutTopic.code(err)
	switch {
	case err.Kind == core.OutcomeUnknown:
		// Clients retry both, but take "not the leader" to mean that nothing was stored.
		place.ErrorCode = kerr.RequestTimedOut.Code
	case place.ErrorCode == kerr.KafkaStorageError.Code && p.request.Version < produceStorageError:
		place.ErrorCode = kerr.NotLeaderForPartition.Code
	}
}
