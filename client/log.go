package client

import (
	"bytes"
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Log is a handle on a log: a partitioned sequence of messages that stay after they are read, like a Kafka topic.
// The log need not exist yet. The handle is safe for concurrent use.
type Log struct {
	Resource[LogSettings, LogInfo]
	Target
}

// Log returns a handle on the named log. It makes no request.
func (c *Client) Log(name string) *Log {
	at := endpoint{client: c, collection: "logs", name: name}
	identity := func(info *LogInfo) *api.Identity { return &info.Identity }
	return &Log{Resource[LogSettings, LogInfo]{at, identity}, Target{at, Destination{Log: name}}}
}

// Logs yields every log in the order of names. An error ends the sequence.
func (c *Client) Logs(ctx context.Context) iter.Seq2[*LogInfo, error] {
	return list[LogInfo](ctx, c.Log("").at)
}

// ReadOptions tune [Log.Read] and [Log.Scan]. Zero values are the server's defaults.
type ReadOptions struct {
	// From is [Earliest], [Latest], [AtOffset], [AtTime], or an earlier page's Next.
	From Position
	// Partition selects one partition. Nil reads all of them.
	Partition *int
	// Max and MaxBytes limit the number and the total size of a page's messages. Max is 100 by default, or 1,000
	// in Scan.
	Max      int
	MaxBytes int64
	// Wait is how long to wait if there is no message yet.
	Wait time.Duration
	// Filter is an expression that each message must match.
	Filter string
	// Key selects the messages with that key. Nil matches every message.
	Key []byte
}

// Read returns one page of the log and changes nothing. With a filter or a key, a page may be empty before the end of
// the log, so keep reading from Next while More is set, as [Log.Scan] does.
func (l *Log) Read(ctx context.Context, options ReadOptions) (*Page, error) {
	return invoke[Page](ctx, l.at, call{method: http.MethodGet, path: "/messages", query: options.query()})
}

// Scan yields each message up to the end of the log, fetching pages as it goes.
// The Delivery is reused between calls. An error ends the sequence.
func (l *Log) Scan(ctx context.Context, options ReadOptions) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		options := options
		options.Max = positiveOr(options.Max, defaultFollowMax)
		for more := true; more; {
			page, err := l.Read(ctx, options)
			if err != nil {
				yield(nil, err)
				return
			}
			for delivery := range page.All {
				if !yield(delivery, nil) {
					return
				}
			}
			options.From = page.Next
			options.Wait = 0
			more = page.More
		}
	}
}

// Lookup returns the newest message with a key, which may be a [Tombstone]. It fails with [NotFound] if there is none.
// The log must have IndexKeys or Compact set.
func (l *Log) Lookup(ctx context.Context, key []byte) (*Delivery, error) {
	var found *api.Found
	get := func(path string, query url.Values) (err error) {
		found, err = invoke[api.Found](ctx, l.at, call{method: http.MethodGet, path: path, query: query})
		return err
	}
	err := byPathOrQuery(string(key),
		func() error { return get("/keys/"+url.PathEscape(string(key)), nil) },
		func() error { return get("/keys", url.Values{"key": {string(key)}}) })
	if err != nil {
		return nil, err
	}
	for delivery := range found.All {
		if !bytes.Equal(delivery.Key, key) {
			return nil, core.Errorf(Invalid,
				"a proxy changed the key %s to %s; upgrade the server, or have the proxy pass paths on as they are",
				core.Quote(key), core.Quote(delivery.Key))
		}
		return delivery, nil
	}
	return nil, unexpectedAnswer(l.at.client.Server(), Internal, http.StatusOK, nil)
}

// Truncate deletes the messages before a position. A nil partition truncates all partitions.
func (l *Log) Truncate(ctx context.Context, before Position, partition *int) (*Truncated, error) {
	return post[Truncated](ctx, l.at, "/truncate", api.TruncateRequest{Before: before, Partition: partition})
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
	if o.Filter != "" {
		query.Set("filter", o.Filter)
	}
	if o.Key != nil {
		query.Set("key", string(o.Key))
	}
	return query
}
