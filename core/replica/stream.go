package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

const (
	streamName    = "shard-0"
	streamSubject = "journal." + streamName
	// A commit that takes longer than commitTimeout ends the term. requestTimeout is for requests that are retried.
	commitTimeout  = 5 * time.Second
	requestTimeout = 2 * time.Second
	fetchMessages  = 4096

	// The stream's metadata: the cluster's id, whether the store that it began from was empty, and its first sequence.
	metaCluster = "tandem.cluster"
	metaBlank   = "tandem.blank"
	metaFirst   = "tandem.first"
)

// stream is a JetStream client for the replicated stream.
type stream struct{ conn *nats.Conn }

// request sends a request to JetStream, and returns the sequence that its answer names, if any.
func (s stream) request(ctx context.Context, timeout time.Duration, request *nats.Msg) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := s.conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return 0, err
	}
	var answer struct {
		Seq   uint64
		Error *server.ApiError
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil || answer.Error == nil {
		return answer.Seq, err
	}
	return 0, answer.Error
}

// manage calls JetStream's management API. subject is a template that takes the stream's name.
func (s stream) manage(ctx context.Context, subject string, request any) (err error) {
	message := &nats.Msg{Subject: fmt.Sprintf(subject, streamName)}
	if request != nil {
		message.Data, err = json.Marshal(request)
	}
	if err == nil {
		_, err = s.request(ctx, requestTimeout, message)
	}
	return err
}

// create makes a stream whose first message follows a store's position. blank says that this store is empty.
func (s stream) create(ctx context.Context, nodes int, from store.Applied, blank bool) error {
	return s.manage(ctx, server.JSApiStreamCreateT, server.StreamConfig{
		Name:        streamName,
		Subjects:    []string{streamSubject},
		Storage:     server.FileStorage,
		Replicas:    nodes,
		AllowDirect: true,
		FirstSeq:    from.Seq + 1,
		Metadata: map[string]string{
			metaCluster: strconv.FormatUint(from.Cluster, 10),
			metaBlank:   strconv.FormatBool(blank),
			metaFirst:   strconv.FormatUint(from.Seq+1, 10),
		},
	})
}

func (s stream) delete(ctx context.Context) error {
	return s.manage(ctx, server.JSApiStreamDeleteT, nil)
}

// trim drops the messages up to and including that one.
func (s stream) trim(ctx context.Context, through uint64) error {
	return s.manage(ctx, server.JSApiStreamPurgeT, server.JSApiStreamPurgeRequest{Sequence: through + 1})
}

// append adds a message only if the stream ends at after. That is a compare-and-swap as long as this node has no other
// message in flight. Send no other header: a wrong Nats-Expected-Last-Msg-Id disables a replicated stream for good.
func (s stream) append(ctx context.Context, after uint64, message []byte) error {
	header := nats.Header{server.JSExpectedLastSeq: {strconv.FormatUint(after, 10)}}
	seq, err := s.request(ctx, commitTimeout, &nats.Msg{Subject: streamSubject, Header: header, Data: message})
	if err == nil && seq != after+1 {
		return fmt.Errorf("message %d was stored as %d", after+1, seq)
	}
	return err
}

// errNoCopy is normal for the first seconds of a node, and while JetStream catches up.
var errNoCopy = errors.New("this node's copy of the journal cannot be read yet")

// fetch visits a bounded number of the messages in this node's own copy, from a sequence on. JetStream silently skips
// those that it has lost, so visit must check the sequence.
func (s stream) fetch(from uint64, visit func(seq uint64, message []byte) error) (more bool, err error) {
	replies, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return false, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // it fails only with the connection
	request, _ := json.Marshal(server.JSApiMsgGetRequest{Seq: from, Batch: fetchMessages, MaxBytes: core.FetchBytes})
	subject := fmt.Sprintf(server.JSDirectMsgGetT, streamName)
	if err := s.conn.PublishRequest(subject, replies.Subject, request); err != nil {
		return false, err
	}
	for {
		reply, err := replies.NextMsg(requestTimeout)
		if err != nil {
			return false, errors.Join(errNoCopy, err)
		}
		switch status := reply.Header.Get("Status"); status {
		case "": // a message
		case "404": // there is none from that sequence on
			return false, nil
		case "204": // the end of the batch
			return reply.Header.Get(server.JSNumPending) != "0", nil
		default:
			return false, fmt.Errorf("%w: status %s", errNoCopy, status)
		}
		seq, _ := strconv.ParseUint(reply.Header.Get(server.JSSequence), 10, 64)
		if err := visit(seq, reply.Data); err != nil {
			return false, err
		}
	}
}

// writer is a term's store.Replicator. It writes each journal entry to the stream, in parts if it is large.
type writer struct {
	// ctx ends when the term is lost, so that a commit stops waiting for a majority.
	ctx    context.Context
	stream stream
	at     store.Applied
	buffer []byte
	admit  func() error
	// local is the store whose entries these are.
	local *store.Store
	peers *peers
}

func (w *writer) write(k kind, part []byte) error {
	before := w.at.Seq
	version := byte(messageVersion)
	if w.local.Format() >= store.WideFormat {
		version = wideMessageVersion
	}
	w.buffer, w.at = appendMessage(w.buffer, w.at, version, k, part)
	return w.stream.append(w.ctx, before, w.buffer)
}

// Commit implements store.Replicator.
func (w *writer) Commit(effects []byte) (store.Applied, error) {
	for ; len(effects) > core.PartBytes; effects = effects[core.PartBytes:] {
		if err := w.write(kindPart, effects[:core.PartBytes]); err != nil {
			return store.Applied{}, err
		}
	}
	err := w.write(kindLast, effects)
	return w.at, err
}

// Admit implements store.Replicator.
func (w *writer) Admit() error { return w.admit() }

// CheckFormat refuses a data format that some node cannot read, or may not.
func (w *writer) CheckFormat(version int) error { return w.peers.latest.Load().checkFormat(version) }
