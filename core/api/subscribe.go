package api

// SubscribeRequest starts a subscription on a WebSocket. It names a log, a queue or an exchange.
type SubscribeRequest struct {
	Log       string   `json:"log,omitempty" wire:"Log"`
	From      Position `json:"from,omitempty" wire:"From"`
	Partition *int     `json:"partition,omitempty" wire:"Partition"`
	Key       *string  `json:"key,omitempty" wire:"Key"`
	// Group shares the log with the group's other members. The server picks a Member unless it is given.
	Group  string `json:"group,omitempty" wire:"Group"`
	Member string `json:"member,omitempty" wire:"Member"`
	// Session is how long a handover waits for this member to commit.
	Session Duration `json:"session,omitempty" min:"1" wire:"Session"`
	// After is the last Next of the member's subscription at an earlier leader; the server fills it in.
	After Position `json:"-" wire:"After"`

	// Queue may be a pattern.
	Queue string `json:"queue,omitempty" wire:"Queue"`
	// Prefetch is the most unacked messages at a time; 1 unless given.
	Prefetch int      `json:"prefetch,omitempty" min:"1" wire:"Prefetch"`
	Lease    Duration `json:"lease,omitempty" min:"1" wire:"Lease"`
	Consumer string   `json:"consumer,omitempty" wire:"Consumer"`

	// Exchange is watched while the socket lasts, for routes that match Pattern, or all if it is nil.
	Exchange string  `json:"exchange,omitempty" wire:"Exchange"`
	Pattern  *string `json:"pattern,omitempty" wire:"Pattern"`

	Filter string `json:"filter,omitempty" wire:"Filter"`
	// KeyBase64 gives Key in base64. Binding the request moves it there.
	KeyBase64 *string `json:"key_base64,omitempty" wire:"KeyBase64"`
}

// Subscribed answers a subscribe or an unsubscribe.
type Subscribed struct {
	// Sub is the ref of the subscribe request.
	Sub Ref `json:"sub" wire:"Sub"`
	// Next is where a log's subscription starts.
	Next Position `json:"next,omitempty" wire:"Next"`
	// Member is a group subscription's name in its group.
	Member string `json:"member,omitempty" wire:"Member"`
}

// UnsubscribeRequest ends a subscription.
type UnsubscribeRequest struct {
	Sub Ref `json:"sub"`
}

// Ref is the JSON text of the number or string by which a client knows its request.
type Ref string

// MarshalJSON returns the text unchanged.
func (r Ref) MarshalJSON() ([]byte, error) { return []byte(r), nil }

// Push is one delivery of a subscription.
type Push struct {
	Messages `json:"-" wire:"Messages"`
	Sub      Ref `json:"sub" wire:"Sub"`
	// Next is where a log's subscription would go on after these messages.
	Next Position `json:"next,omitempty" wire:"Next"`
	// The rest is set for a group, as in a PollAnswer.
	Member     string `json:"member,omitempty" wire:"Member"`
	Partitions []int  `json:"partitions,omitempty" wire:"Partitions"`
	Skipped    int64  `json:"skipped,omitempty" wire:"Skipped"`
}
