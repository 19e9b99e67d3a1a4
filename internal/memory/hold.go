package memory

import "context"

// Hold is the memory of one answer or delivery, from before it is built until it has been written.
// The protocol that writes it makes the hold, passes it down in a context, and releases it.
// One goroutine at a time uses it, and may use it again after each Release.
type Hold struct {
	messages Reservation
	adopted  []*Reservation
	// aside stands for the reservations that SetAside has given back. It is nil until then.
	aside *Reservation
}

type (
	holdKey   struct{}
	clientKey struct{}
)

// NewHold returns a context that carries an empty hold for the context's client, and the hold.
// If the context has no client, the hold is nil.
func NewHold(ctx context.Context) (context.Context, *Hold) {
	c, _ := ctx.Value(clientKey{}).(*Client)
	if c == nil {
		return ctx, nil
	}
	h := &Hold{messages: Reservation{budget: c.budget, pool: Messages, client: c}}
	return WithHold(ctx, h), h
}

// NewHold returns an empty hold for a connection that has one call at a time, and a context that carries it.
func (b *Budget) NewHold(ctx context.Context) (context.Context, *Hold) {
	h := &Hold{messages: Reservation{budget: b, pool: Messages}}
	return WithHold(ctx, h), h
}

// WithHold returns a context that carries the hold.
func WithHold(ctx context.Context, h *Hold) context.Context {
	return context.WithValue(ctx, holdKey{}, h)
}

// HoldOf returns the context's hold, or nil.
func HoldOf(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// SetToken sets the token that the messages will be charged to. It does nothing once the hold has messages.
func (h *Hold) SetToken(token any) {
	if h != nil && h.messages.bytes == 0 {
		h.messages.token = token
	}
}

// Messages is the reservation for the messages that are loaded for the answer.
func (h *Hold) Messages() *Reservation {
	if h == nil {
		return nil
	}
	return &h.messages
}

// Adopt keeps a reservation until the hold is released. Without a hold, it releases it now.
func (h *Hold) Adopt(r *Reservation) {
	switch {
	case h == nil:
		r.Release()
	case r.Bytes() > 0:
		h.adopted = append(h.adopted, r)
		if r.pool == Messages {
			r.chargeTo(h.messages.client)
		}
	}
}

// SetAside moves all that the hold has adopted to the pool for waiting calls, and reports whether that had room.
// An answer that is made of several calls needs it before each further wait, which would otherwise be in a pool where
// it holds memory already.
func (h *Hold) SetAside() bool {
	if h == nil || len(h.adopted) == 0 {
		return true
	}
	if h.aside == nil {
		h.aside = h.messages.Beside(Waiting)
	}
	bytes := h.aside.Bytes()
	for _, r := range h.adopted {
		bytes += r.Bytes()
	}
	// A small answer is never refused, and a connection works on only one such answer at a time.
	fits := bytes <= SmallBytes || h.aside.Cover(bytes)
	if fits {
		h.aside.Set(bytes)
		h.releaseAdopted()
	}
	return fits
}

// Release gives back all that the answer held.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	h.messages.Release()
	h.aside.Release()
	h.aside = nil
	h.releaseAdopted()
}

func (h *Hold) releaseAdopted() {
	for _, r := range h.adopted {
		r.Release()
	}
	clear(h.adopted)
	h.adopted = h.adopted[:0]
}
