package bridge

import (
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// destination is a log or a queue, as a publish sees it.
type destination struct {
	dedupTarget
	// check returns the change that stores the cargo, or why it cannot be stored.
	check func(*store.Tx, store.Cargo) (func(*store.Tx) api.Results, error)
}

func (b *Bridge) destination(mode api.Mode, name string, packed *logmode.Packed) (destination, error) {
	if mode == api.LogMode {
		l, err := b.Logs.Find(name)
		if err != nil {
			return destination{}, err
		}
		return destination{dedupTarget{l.ID, *l.Settings.DedupWindow}, func(tx *store.Tx, cargo store.Cargo) (func(*store.Tx) api.Results, error) {
			checked, err := l.Check(tx, nil, cargo, packed)
			return checked.Apply, err
		}}, nil
	}
	q, err := b.Queues.Find(name)
	if err != nil {
		return destination{}, err
	}
	return destination{dedupTarget{q.ID, *q.Settings.DedupWindow}, func(tx *store.Tx, cargo store.Cargo) (func(*store.Tx) api.Results, error) {
		checked, err := q.Check(tx, cargo)
		return checked.Apply, err
	}}, nil
}

// Publish stores a batch, all or nothing. The batch must not change until the ticket is done.
func (b *Bridge) Publish(mode api.Mode, request *api.BatchRequest) (results api.Results, ticket store.Ticket, err error) {
	if err := b.checkPublish(mode, request); err != nil {
		return results, ticket, err
	}
	var packed *logmode.Packed
	if mode == api.LogMode {
		packed = b.Logs.Pack(request.Name, store.Cargo{Batch: &request.Messages})
	}
	ticket, err = b.Store.Update(func(tx *store.Tx) error {
		to, err := b.destination(mode, request.Name, packed)
		if err != nil {
			return err
		}
		screen := screenIDs(tx, to.dedupTarget, request)
		if screen.repeat != nil {
			results = *screen.repeat
			return nil
		}
		apply, err := to.check(tx, store.Cargo{Batch: &request.Messages, Picked: screen.fresh})
		if err == nil {
			results = b.remember(tx, &screen, apply(tx))
		}
		return err
	})
	return results, ticket, err
}

// checkPublish refuses a field that the target would otherwise ignore without a word.
func (b *Bridge) checkPublish(mode api.Mode, request *api.BatchRequest) error {
	if len(request.ID) > b.Limits.KeyBytes || !utf8.ValidString(request.ID) {
		return core.Errorf(core.Invalid, "id: a batch's id is UTF-8 of at most %d bytes; shorten or encode it", b.Limits.KeyBytes)
	}
	foreign, here, there := []core.Field{core.FieldPartition, core.FieldExpectOffset, core.FieldExpectKeyOffset}, "queue", "log"
	if mode == api.LogMode {
		foreign, here, there = []core.Field{core.FieldPriority, core.FieldDelay, core.FieldDeliverAt, core.FieldTTL}, "log", "queue"
	}
	for _, field := range foreign {
		if request.Messages.Uses.Has(field) {
			return core.Errorf(core.Invalid, "%q has no meaning in a %s; leave it out, or publish to a %s", field, here, there)
		}
	}
	for _, field := range []core.Field{core.FieldTTL} {
		if request.Messages.Uses.Has(field) {
			return core.Errorf(core.Invalid, "this server cannot honour %q; leave it out", field)
		}
	}
	return nil
}
