package client

import (
	"time"
)

// Bounds of connections and answers.
const (
	idleConnections = 512
	idleTimeout     = 45 * time.Second
	dialTimeout     = 10 * time.Second
	// writeBufferBytes lets a common batch leave in one system call.
	writeBufferBytes = 128 << 10
	// maxAnswerBytes is more than a server sends even with its limits at their highest.
	maxAnswerBytes = 512 << 20
)

// Bounds of retries and loops.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = 2 * time.Second
	// attemptTimeout gives up on a silent connection; a long poll's wait is added to it.
	attemptTimeout = 20 * time.Second
	// pollWait is the wait of a loop's long poll. It is below the timeouts of common proxies.
	pollWait = 20 * time.Second
	// shortestPoll is the least wait worth asking for, and the pause between calls to a server that allows none.
	shortestPoll = 100 * time.Millisecond
	// settleTimeout is the least time for which a consumer retries a nack, or its last acks and commits.
	settleTimeout = 5 * time.Second
	// renewalsPerLease lets one renewal fail without losing the lease or session.
	renewalsPerLease = 3
	shortestRenewal  = 10 * time.Millisecond
	// longestFeedPause is the longest pause between two requests of Feed.Wait.
	longestFeedPause = 250 * time.Millisecond
)

// Bounds of a client with several addresses.
const (
	// defaultFailoverTimeout is longer than a failover, which takes up to 12 s.
	defaultFailoverTimeout = 20 * time.Second
	longestFailoverPause   = 250 * time.Millisecond
	// probeAfter is how long a call may go unanswered before the client checks that its node is alive.
	probeAfter = time.Second
	// silenceTimeout is how long a node may stay silent before it counts as failed.
	silenceTimeout = 3 * time.Second
	maxHealthBytes = 4 << 10
	// discoverEvery is how often a client in use looks for the leader, and how long it avoids a node that failed.
	discoverEvery = 5 * time.Second
	// discoveryGrace is how long discovery waits for the other nodes once one has answered.
	discoveryGrace = 100 * time.Millisecond
)

// Bounds of a requester's temporary queue.
const (
	replyIdleTimeout = 5 * time.Minute
	// replyLease is how soon a reply is delivered again if the receive that carried it was lost.
	replyLease        = 3 * time.Second
	repliesPerReceive = 100
)

// Defaults of the options.
const (
	defaultBatchMessages = 5000
	defaultBatchBytes    = 1 << 20
	defaultBufferBytes   = 8 << 20
	defaultRetryFor      = time.Minute
	defaultConsumeMax    = 10
	defaultGroupMax      = 100
	defaultFollowMax     = 1000
	// defaultPatternLease stands in for the leases of the queues that a pattern covers.
	defaultPatternLease = 30 * time.Second
	// defaultProcessBytes leaves a poll's results room to grow within one request.
	defaultProcessBytes = 1 << 20
)

func positiveOr[N int | int64 | time.Duration](given, fallback N) N {
	if given > 0 {
		return given
	}
	return fallback
}
