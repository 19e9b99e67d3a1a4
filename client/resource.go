package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Resource has the methods that create, change, inspect and delete something with a name and settings. [Log], [Queue],
// [Exchange] and [Feed] embed it, and [Binding] and [Token] are instances of it.
type Resource[Settings, Info any] struct {
	at       endpoint
	identity func(*Info) *api.Identity
}

// Put creates the resource, or replaces its settings. Settings left nil return to their defaults, except that a Put
// with every setting nil leaves an existing resource as it is. The result's New says whether it was created.
func (r Resource[Settings, Info]) Put(ctx context.Context, settings Settings) (*Info, error) {
	return r.edit(ctx, http.MethodPut, settings, nil)
}

// Patch changes the settings that are not nil, and returns those named in
// reset, such as "lease" or "backoff.min", to their defaults.
func (r Resource[Settings, Info]) Patch(ctx context.Context, settings Settings, reset ...string) (*Info, error) {
	return r.edit(ctx, http.MethodPatch, settings, reset)
}

func (r Resource[Settings, Info]) edit(
	ctx context.Context, method string, settings Settings, reset []string,
) (*Info, error) {
	body, err := encodeSettings(settings, reset)
	if err != nil {
		return nil, err
	}
	info := new(Info)
	status, err := r.at.do(ctx, call{method: method, contentType: jsonType, body: body, answer: info})
	if err != nil {
		return nil, err
	}
	r.identity(info).New = status == http.StatusCreated
	return info, nil
}

// Get returns the resource's settings and statistics. It fails with [NotFound] if the resource does not exist.
func (r Resource[Settings, Info]) Get(ctx context.Context) (*Info, error) {
	return invoke[Info](ctx, r.at, call{method: http.MethodGet})
}

// Delete deletes the resource and all that it holds. It fails with [Conflict] while a binding or a feed refers to the
// resource; see [Target.DeleteCascade].
func (r Resource[Settings, Info]) Delete(ctx context.Context) error {
	_, err := invoke[api.Deleted](ctx, r.at, call{method: http.MethodDelete})
	return err
}

// list yields a collection's items, fetching pages as it goes. An error is the last thing it yields.
func list[Info any](ctx context.Context, of endpoint) iter.Seq2[*Info, error] {
	return func(yield func(*Info, error) bool) {
		query := url.Values{"max": {strconv.Itoa(core.MaxListItems)}}
		for {
			var page api.List[*Info]
			if _, err := of.doOnCollection(ctx, call{method: http.MethodGet, query: query, answer: &page}); err != nil {
				yield(nil, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Next == nil {
				return
			}
			query.Set("after", *page.Next)
		}
	}
}
