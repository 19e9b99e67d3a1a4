package gateway

import (
	"context"
	"reflect"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// These worst cases are reserved before an answer without messages is built. The reservation then shrinks to fit.
const (
	// itemBytes covers one resource at its largest, such as a group with all its members.
	itemBytes = 3 << 19
	pageBytes = core.PageBytes + itemBytes
)

// partitionBytes is what a reader keeps of each partition while it waits.
const partitionBytes = 32

// resultBytes is what to reserve for an answer of that type. It is 0 for messages, which the engines reserve
// as they load them, and where the answer is no larger than the request, whose claim covers it.
func resultBytes(request, answer reflect.Type) int {
	switch answer {
	case reflect.TypeFor[api.Settled]():
		return 0
	case reflect.TypeFor[api.Trial](), reflect.TypeFor[api.Transaction]():
		return pageBytes
	case reflect.TypeFor[api.Membership](), reflect.TypeFor[api.Done](),
		reflect.TypeFor[api.Node](), reflect.TypeFor[api.Cluster]():
		return memory.SmallBytes
	}

	_, hasMessages := reflect.New(answer).Interface().(api.Carrier)
	_, isPage := reflect.New(request).Interface().(interface{ Restrict(func(string) bool) })
	switch {
	case hasMessages:
		return 0
	case isPage || strings.HasPrefix(answer.Name(), "List["):
		return pageBytes
	}
	return itemBytes
}

// Token returns the key under which a caller gets its fair share of memory and admission. It is nil on a server
// without tokens, where all callers are alike.
func (g *Gateway) Token(caller *access.Caller) any {
	if g.Tokens.IsOpen() {
		return nil
	}
	return caller
}

// startReserved starts an operation and reserves memory for its answer. A slow operation waits for the memory during
// Finish, and any other before it starts.
func (o *Operation) startReserved(caller *access.Caller, request any) Call {
	if o.resultBytes == 0 {
		return o.start(caller, request)
	}

	reserved := o.gateway.Load.Memory.Reservation(memory.Results, o.gateway.Token(caller))
	if !o.Slow {
		if err := reserved.AwaitBriefly(o.resultBytes); err != nil {
			return Failed(err)
		}
		call := o.start(caller, request)
		reserved.Set(sizeOfOutcome(call.answer, call.err))
		call.memory = reserved
		return call
	}

	call := o.start(caller, request)
	if finish := call.finish; finish != nil {
		call.memory = reserved
		call.finish = func(ctx context.Context) (any, error) {
			if err := reserved.Await(ctx, o.resultBytes); err != nil {
				return nil, err
			}
			answer, err := finish(ctx)
			reserved.Set(sizeOfOutcome(answer, err))
			return answer, err
		}
	}
	return call
}

// routing makes the handler of an operation that may pass through exchanges. start grows the reservation as it copies
// messages. Once they are on disk and announced, the reservation shrinks to the size of the answer.
func routing[R, A any](g *Gateway, start func(*R, *memory.Reservation) Call) handler {
	h := handleFor[R, A](func(caller *access.Caller, request *R) Call {
		reserved := g.Load.Memory.Reservation(memory.Routing, g.Token(caller))
		call := start(request, reserved)
		if call.err != nil || reserved.Bytes() == 0 {
			reserved.Release()
			return call
		}

		call.memory = reserved
		answer := call.answer
		announce := call.onDurable
		call.onDurable = func() {
			if announce != nil {
				announce()
			}
			reserved.Set(min(reserved.Bytes(), bridge.ResultBytes(answer)))
		}
		return call
	})
	h.reserves = true
	return h
}

func sizeOfOutcome(answer any, err error) int {
	if err != nil {
		return memory.SizeOf(core.AsError(err))
	}
	return memory.SizeOf(answer)
}

// reserveWaiting reserves the memory that a call keeps while it waits or scans: its goroutine, its request and its
// compiled filter. It refuses the call if there is no room, and returns nil if the call needs none.
func (g *Gateway) reserveWaiting(caller *access.Caller, request any) (*memory.Reservation, error) {
	var log, filter string
	waits := false
	switch r := request.(type) {
	case *api.SubscribeRequest:
		log = r.Log
		filter = r.Filter
		waits = true
	case *api.ReadRequest:
		log = r.Name
		filter = r.Filter
		waits = r.MayWait()
	case *api.PollRequest:
		log = r.Name
		waits = r.MayWait()
	case *api.ReceiveRequest:
		filter = r.Filter
		waits = r.MayWait()
	case *protoapi.FetchRequest:
		return g.reserveFetch(caller, r)
	case *protoapi.ShareFetchRequest:
		waits = r.MayWait()
	case *api.PeekRequest:
		filter = r.Filter
	case *api.PurgeRequest:
		filter = r.Filter
	case *api.RedriveRequest:
		filter = r.Filter
	}
	if !waits && filter == "" {
		return nil, nil
	}

	reserved := g.Load.Memory.Reservation(memory.Waiting, g.Token(caller))
	bytes := g.filterBytes(filter, reserved)
	if waits {
		bytes += load.WaiterBytes + memory.SizeOf(request) + partitionBytes*g.partitionsOf(log)
	}
	if !reserved.Cover(bytes) {
		return nil, core.Errorf(core.Busy, "subscriptions, long polls and their filters fill the server's memory; "+
			"end some, use simpler filters, or raise --max-memory")
	}
	return reserved, nil
}

// filterBytes compiles a filter to learn its size, which the length of its text does not tell. If it does not
// compile, the operation itself reports that.
func (g *Gateway) filterBytes(source string, owner *memory.Reservation) int {
	if source == "" {
		return 0
	}
	defer owner.BeginScan(g.Limits()).Release()
	filter, err := expr.CompileFilter(source, g.Limits())
	if err != nil {
		return 0
	}
	return filter.Bytes()
}

// partitionsOf counts a log's partitions. It returns 0 for a log that does not exist.
func (g *Gateway) partitionsOf(log string) (count int) {
	if log == "" {
		return 0
	}
	_, _ = g.bridge.Store.Inspect(func(*store.Tx) error { // the operation reports what is wrong
		l, err := g.bridge.Logs.Find(log)
		if err == nil {
			count = *l.Settings.Partitions
		}
		return err
	})
	return count
}
