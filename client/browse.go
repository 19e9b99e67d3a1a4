package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/tandem-mq/tandem/core/api"
)

// PeekOptions say what to look at. Zero values are the server's defaults.
type PeekOptions struct {
	// State is [AllStates] by default.
	State  State
	Filter string
	// Max (100) bounds the page.
	Max int
	// After is the Next of the page before.
	After string
}

// Peek returns one page of messages, each with its Standing, and changes
// nothing. With a filter a page may be empty: read on until Next is nil.
func (q *Queue) Peek(ctx context.Context, options PeekOptions) (*Peeked, error) {
	query := url.Values{}
	for name, value := range map[string]string{"state": string(options.State), "filter": options.Filter, "after": options.After} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if options.Max != 0 {
		query.Set("max", strconv.Itoa(options.Max))
	}
	return ask[Peeked](ctx, q.at, call{method: http.MethodGet, path: "/messages", query: query})
}

// Selection narrows a purge or a redrive. Its zero value selects everything; [BySeq] of no seqs, nothing.
type Selection struct {
	Filter string
	// Seqs is nil for any seq.
	Seqs []int64
}

// BySeq selects these messages and no others, even if seqs is nil.
func BySeq(seqs ...int64) Selection { return Selection{Seqs: append([]int64{}, seqs...)} }

func (s Selection) request() api.RedriveRequest {
	return api.RedriveRequest{Filter: s.Filter, Seqs: s.Seqs}
}

// Purge removes the selected messages of a state for good.
func (q *Queue) Purge(ctx context.Context, state State, selection Selection) (*Done, error) {
	return post[Done](ctx, q.at, "/purge", api.PurgeRequest{RedriveRequest: selection.request(), State: state})
}

// Redrive makes the selected dead messages ready again at attempt 1, as far as the queue has room.
func (q *Queue) Redrive(ctx context.Context, selection Selection) (*Done, error) {
	return post[Done](ctx, q.at, "/redrive", selection.request())
}
