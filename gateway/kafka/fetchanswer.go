package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/gateway/kafka/internal/recordbatch"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// encodeFetched fills in the response. While the records are encoded, their copy is reserved like a batch that is
// scanned. Then it takes the place of the stored ones in the reservation for messages.
func (s *session) encodeFetched(ctx context.Context, plan *fetchPlan, answer *protoapi.FetchAnswer) error {
	markerBytes := plan.setResults(answer)
	messages := memory.HoldOf(ctx).Messages()
	encoding := messages.Beside(memory.Scans)
	defer encoding.Release()
	for size := markerBytes + recordbatch.LikelySize(answer.Runs); size > 0; {
		if err := encoding.Await(ctx, bufferBytes(size)); err != nil {
			return err
		}
		buffer := s.protocol.buffers.get(size)
		fits := plan.setRecords(answer, *buffer, cap(*buffer)-markerBytes)
		if fits {
			s.afterAnswer(func() { s.protocol.buffers.put(buffer) })
			messages.Set(cap(*buffer))
			break
		}
		s.protocol.buffers.put(buffer)
		size = markerBytes + plan.exactSize(answer)
	}
	return nil
}

// setResults puts all but the records in the response, and returns the size of the markers that it needs.
func (p *fetchPlan) setResults(answer *protoapi.FetchAnswer) (markerBytes int) {
	for i, result := range answer.Results {
		place := p.place(i)
		if result.Err != nil {
			place.ErrorCode = fetchErrorCode(result.Err)
			continue
		}
		place.LogStartOffset = result.Earliest
		place.LastStableOffset = result.Stable
		place.HighWatermark = result.Latest
		if p.request.IsolationLevel != 0 {
			place.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
		}
		if result.EndsInGap {
			markerBytes += recordbatch.AbortBytes
		}
	}
	return markerBytes
}

// setRecords encodes all records in an empty buffer, unless they take more than limit without their markers.
func (p *fetchPlan) setRecords(answer *protoapi.FetchAnswer, buffer []byte, limit int) (fits bool) {
	runs := answer.Runs
	for i, result := range answer.Results {
		start := len(buffer)
		buffer, fits = p.encoderFor(result).AppendWithin(buffer, runs[:result.Runs], limit)
		if !fits {
			return false
		}
		if result.EndsInGap {
			buffer = recordbatch.AppendAbort(buffer, result.Stable-1)
			limit += recordbatch.AbortBytes
		}
		p.place(i).RecordBatches = buffer[start:]
		runs = runs[result.Runs:]
	}
	return true
}

func (p *fetchPlan) exactSize(answer *protoapi.FetchAnswer) (size int) {
	runs := answer.Runs
	for _, result := range answer.Results {
		size += p.encoderFor(result).Size(runs[:result.Runs])
		runs = runs[result.Runs:]
	}
	return size
}

func (p *fetchPlan) encoderFor(result protoapi.FetchResult) recordbatch.Encoder {
	return recordbatch.Encoder{UseAppendTime: result.UseAppendTime, NoZstd: p.request.Version < fetchZstd}
}
