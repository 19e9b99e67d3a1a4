package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

// Log is a handle on a log, which need not exist yet. It is safe for concurrent use.
type Log struct {
	Resource[LogSettings, LogInfo]
	Target
}

// Log returns a handle on the named log. It makes no request.
func (c *Client) Log(name string) *Log {
	at := endpoint{client: c, collection: "logs", name: name}
	identity := func(info *LogInfo) *api.Identity { return &info.Identity }
	return &Log{Resource[LogSettings, LogInfo]{at, identity}, Target{at}}
}

// Logs yields every log in the order of names. An error ends the sequence.
func (c *Client) Logs(ctx context.Context) iter.Seq2[*LogInfo, error] {
	return list[LogInfo](ctx, c, "logs")
}

// ReadOptions say what to read. Zero values are the server's defaults.
type ReadOptions struct {
	// From is [Earliest], [Latest], [AtOffset], [AtTime], or an earlier page's Next.
	From Position
	// Partition is nil for all of them.
	Partition *int
	// Max (100) and MaxBytes bound the page.
	Max      int
	MaxBytes int64
	// Wait is how long to wait for a first message.
	Wait time.Duration
}

// Read returns one page of the log and changes nothing.
func (l *Log) Read(ctx context.Context, options ReadOptions) (*Page, error) {
	return ask[Page](ctx, l.at, call{method: http.MethodGet, path: "/messages", query: options.query()})
}

func (o ReadOptions) query() url.Values {
	query := url.Values{}
	if o.From != "" {
		query.Set("from", string(o.From))
	}
	if o.Partition != nil {
		query.Set("partition", strconv.Itoa(*o.Partition))
	}
	if o.Max != 0 {
		query.Set("max", strconv.Itoa(o.Max))
	}
	if o.MaxBytes != 0 {
		query.Set("max_bytes", strconv.FormatInt(o.MaxBytes, 10))
	}
	if o.Wait != 0 {
		query.Set("wait", Duration(o.Wait).String())
	}
	return query
}
