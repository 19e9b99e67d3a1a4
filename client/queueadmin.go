package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/tandem-mq/tandem/core/api"
)

// PeekOptions say which messages [Queue.Peek] returns. Zero values are the server's defaults.
type PeekOptions struct {
	// State selects the messages in one state. The default is [AllStates].
	State State
	// Filter is an expression that each message must match.
	Filter string
	// Max is the most messages in a page. The default is 100.
	Max int
	// After is the Next of the previous page.
	After string
}

// Peek returns one page of messages without leasing them. Each message's Standing gives its state. With a filter a
// page may be empty before the end, so keep reading until Next is nil.
func (q *Queue) Peek(ctx context.Context, options PeekOptions) (*Peeked, error) {
	query := url.Values{}
	texts := map[string]string{"state": string(options.State), "filter": options.Filter, "after": options.After}
	for name, value := range texts {
		if value != "" {
			query.Set(name, value)
		}
	}
	if options.Max != 0 {
		query.Set("max", strconv.Itoa(options.Max))
	}
	return invoke[Peeked](ctx, q.at, call{method: http.MethodGet, path: "/messages", query: query})
}

// Selection says which messages a purge or a redrive applies to. The zero value selects all of them.
type Selection struct {
	// Filter is an expression that each message must match.
	Filter string
	// Seqs lists sequence numbers. Nil matches every message, and an empty list matches none; see [BySeq].
	Seqs []int64
}

// BySeq selects the messages with these sequence numbers. Given none, it selects nothing, even if seqs is nil.
func BySeq(seqs ...int64) Selection { return Selection{Seqs: append([]int64{}, seqs...)} }

func (s Selection) request() api.RedriveRequest {
	return api.RedriveRequest{Filter: s.Filter, Seqs: s.Seqs}
}

// Purge permanently removes the selected messages that are in the given state.
func (q *Queue) Purge(ctx context.Context, state State, selection Selection) (*Done, error) {
	return post[Done](ctx, q.at, "/purge", api.PurgeRequest{RedriveRequest: selection.request(), State: state})
}

// Redrive makes the selected dead-lettered messages ready again, with their attempts reset. If the queue fills up, it
// stops there and sets Full in the result.
func (q *Queue) Redrive(ctx context.Context, selection Selection) (*Done, error) {
	return post[Done](ctx, q.at, "/redrive", selection.request())
}
