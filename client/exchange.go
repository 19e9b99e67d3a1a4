package client

import (
	"context"
	"iter"

	"github.com/tandem-mq/tandem/core/api"
)

// Exchange is a handle on an exchange, which routes each message to the destinations that are bound to it. The
// exchange need not exist yet. The handle is safe for concurrent use.
type Exchange struct {
	Resource[ExchangeSettings, ExchangeInfo]
	Target
}

// Exchange returns a handle on the named exchange. It makes no request.
func (c *Client) Exchange(name string) *Exchange {
	at := endpoint{client: c, collection: "exchanges", name: name}
	identity := func(info *ExchangeInfo) *api.Identity { return &info.Identity }
	return &Exchange{Resource[ExchangeSettings, ExchangeInfo]{at, identity}, Target{at, Destination{Exchange: name}}}
}

// Exchanges yields every exchange in the order of names. An error ends the sequence.
func (c *Client) Exchanges(ctx context.Context) iter.Seq2[*ExchangeInfo, error] {
	return list[ExchangeInfo](ctx, c.Exchange("").at)
}

// Binding is a handle on one of an exchange's bindings. [Resource.Put] creates the binding.
type Binding = Resource[BindingSettings, BindingInfo]

// Binding returns a handle on the named binding. It makes no request.
func (x *Exchange) Binding(name string) Binding {
	identity := func(info *BindingInfo) *api.Identity { return &info.Identity }
	return Binding{x.at.child("bindings", name), identity}
}

// Bindings yields the exchange's bindings in the order of names. An error ends the sequence.
func (x *Exchange) Bindings(ctx context.Context) iter.Seq2[*BindingInfo, error] {
	return list[BindingInfo](ctx, x.Binding("").at)
}
