package kafka

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// This file has what the handlers for metadata and for managing topics share.

func topicHandlers() []handler {
	return []handler{
		inOrder(0, 12, (*session).metadata),
		inOrder(0, 4, (*session).findCoordinator),
		inOrder(0, 7, (*session).createTopics),
		inOrder(0, 6, (*session).deleteTopics),
		inOrder(0, 3, (*session).createPartitions),
		inOrder(1, 7, (*session).listOffsets),
		inOrder(2, 4, (*session).offsetForLeaderEpoch),
		inOrder(0, 2, (*session).deleteRecords),
		inOrder(0, 4, (*session).describeConfigs),
		inOrder(0, 2, (*session).alterConfigs),
		inOrder(0, 1, (*session).incrementalAlterConfigs),
		inOrder(0, 1, (*session).describeCluster),
		inOrder(0, 4, (*session).describeLogDirs),
		inOrder(0, 3, (*session).describeACLs),
		inOrder(0, 0, (*session).listPartitionReassignments),
	}
}

// aboutAdmin is for requests that manage topics. A time-out is how Kafka says that a change may yet take effect.
var aboutAdmin = errorScope{kerr.TopicAuthorizationFailed, kerr.RequestTimedOut}

const (
	// changesPerRequest is the most topics that one request may create, change or delete.
	changesPerRequest = 10_000
	// changesPerSync is how many of them are started before the first is waited for.
	changesPerSync = 64
	// longestResend bounds the time for which a change is sent again while the cluster has no leader.
	longestResend = 15 * time.Second
	resendPause   = 100 * time.Millisecond
)

// checkTopicName applies Kafka's rule for a new topic's name.
func checkTopicName(name string) *core.Error {
	const longest = 249
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || name == "." || name == ".." || len(name) > longest || strings.Trim(name, allowed) != "" {
		return reason.InvalidName.Errorf(core.Invalid,
			`%s is not a valid name for a topic; use up to %d of A-Z a-z 0-9 . _ - and not just "." or ".."`,
			core.Quote(name), longest)
	}
	return nil
}

// isPassing reports whether an error says nothing about the request, which may succeed if it is sent again.
func isPassing(err *core.Error) bool {
	return err != nil && (err.Kind == core.Unavailable || err.Kind == core.Busy || err.Kind == core.OutcomeUnknown)
}

// describeTopics describes the given logs, in their order. If a page fails, all logs from there on get its error.
func (s *session) describeTopics(ctx context.Context, request protoapi.DescribeTopicsRequest) []protoapi.TopicInfo {
	logs := request.Logs
	var topics []protoapi.TopicInfo
	for len(topics) < len(logs) {
		rest := logs[len(topics):]
		next := request
		next.Logs = rest[:min(len(rest), protoapi.TopicsPerPage)]
		page, err := call[protoapi.TopicPage](ctx, s, "topics.describe", &next)
		if err != nil {
			for _, ref := range rest {
				topics = append(topics, protoapi.TopicInfo{Name: ref.Name, Err: err})
			}
			break
		}
		topics = append(topics, page.Topics...)
	}
	return topics
}

// describeAllTopics describes every log that the session's token may view.
func (s *session) describeAllTopics(ctx context.Context, withSizes bool) ([]protoapi.TopicInfo, *core.Error) {
	var topics []protoapi.TopicInfo
	for after := ""; ; {
		request := &protoapi.DescribeTopicsRequest{All: true, After: after, WithSizes: withSizes}
		page, err := call[protoapi.TopicPage](ctx, s, "topics.describe", request)
		if err != nil {
			return nil, err
		}
		topics = append(topics, page.Topics...)
		if page.Next == "" {
			return topics, nil
		}
		after = page.Next
	}
}

// reserveTopicResponse waits for the memory of a response that may be far larger than its request.
func reserveTopicResponse(ctx context.Context, bytes int) error {
	hold := memory.HoldOf(ctx)
	if hasRoom := hold.SetAside(); !hasRoom {
		return memory.ErrBusy
	}
	return hold.Messages().Await(ctx, bytes)
}

// topicChange is one topic's part of a request that manages topics.
type topicChange struct {
	// request is for the gateway. It is not sent if err is set already.
	request any
	topic   *protoapi.TopicInfo
	err     *core.Error
}

// resendDeadline returns the time until which a request with that time-out may wait for a leader.
func resendDeadline(timeoutMillis int32) time.Time {
	return time.Now().Add(min(time.Duration(timeoutMillis)*time.Millisecond, longestResend))
}

// pauseToResend waits a moment, and reports whether to send a request again.
func pauseToResend(ctx context.Context, deadline time.Time) bool {
	if time.Until(deadline) < resendPause {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(resendPause):
		return true
	}
}

// changeTopics runs an operation for each change, and fills in the outcomes.
//
// A client that sent a change again after a failover would hear that the topic exists already, or that there is none,
// although its own first attempt was the cause. The gateway's requests are made so that repeating them gives the first
// answer again, and so it is this function that repeats them, until the deadline.
func (s *session) changeTopics(ctx context.Context, operation string, changes []topicChange, deadline time.Time) {
	var pending []*topicChange
	for i := range changes {
		if changes[i].err == nil {
			pending = append(pending, &changes[i])
		}
	}
	for len(pending) > 0 {
		count := min(len(pending), changesPerSync)
		failed := s.changeTogether(ctx, operation, pending[:count])
		pending = pending[count:]
		if len(failed) == 0 {
			continue
		}
		again := pauseToResend(ctx, deadline)
		if !again {
			for _, change := range pending {
				change.err = failed[0].err
			}
			return
		}
		pending = slices.Concat(failed, pending)
	}
}

// changeTogether lets changes share a sync, and returns those that are worth sending again.
func (s *session) changeTogether(
	ctx context.Context, operation string, changes []*topicChange,
) (failed []*topicChange) {
	calls := make([]gateway.Call, len(changes))
	for i, change := range changes {
		calls[i] = s.startCall(ctx, operation, change.request)
	}
	for i, change := range changes {
		change.topic, change.err = finish[protoapi.TopicInfo](ctx, s, &calls[i])
		if isPassing(change.err) {
			failed = append(failed, change)
		}
	}
	return failed
}

// resolveTopics describes the logs that a request is about to change, and waits for a leader until the deadline.
func (s *session) resolveTopics(ctx context.Context, logs []protoapi.LogRef, deadline time.Time) []protoapi.TopicInfo {
	for {
		topics := s.describeTopics(ctx, protoapi.DescribeTopicsRequest{Logs: logs})
		if len(topics) == 0 || !isPassing(topics[len(topics)-1].Err) {
			return topics
		}
		again := pauseToResend(ctx, deadline)
		if !again {
			return topics
		}
	}
}

// distinctEntries returns the first of a request's entries for each key. For each of those it also returns an error
// if the request has that key again, or has too many entries.
func distinctEntries[E any, K comparable](entries []E, keyOf func(E) K) (distinct []E, errs []*core.Error) {
	var tooMany *core.Error
	if len(entries) > changesPerRequest {
		tooMany = core.Errorf(core.Invalid, "a request changes at most %d topics; split it", changesPerRequest)
	}
	repeated := core.Errorf(core.Invalid, "the request has this entry more than once; keep one")
	places := map[K]int{}
	for _, entry := range entries {
		if place, seen := places[keyOf(entry)]; seen {
			errs[place] = repeated
			continue
		}
		places[keyOf(entry)] = len(distinct)
		distinct = append(distinct, entry)
		errs = append(errs, tooMany)
	}
	return distinct, errs
}
