package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// FindRef returns the log with a name or an id, if allowed returns nil for its name. A caller that may not use a name
// does not learn whether it exists, nor that it is the name behind an id. Call it under the write lock.
func (e *Engine) FindRef(ref protoapi.LogRef, allowed func(name string) error) (*Log, error) {
	if ref.ID != 0 {
		l := e.byID[store.ResourceID(ref.ID)]
		if l == nil {
			return nil, reason.LogIDNotFound.Errorf(core.NotFound, "no log has that id; ask for the log by its name")
		}
		ref.Name = l.Name
	}
	if err := core.CheckName(ref.Name); err != nil {
		return nil, reason.InvalidName.For(err)
	}
	if err := allowed(ref.Name); err != nil {
		if ref.ID != 0 {
			return nil, core.Errorf(core.Forbidden,
				"the token may not do this to the log with that id; ask the admin to allow it")
		}
		return nil, err
	}
	l, err := e.Find(ref.Name)
	if err != nil {
		return nil, reason.LogNotFound.For(err)
	}
	return l, nil
}

// partitionAt returns a partition, or an error that says which ones there are.
func (l *Log) partitionAt(index int) (*partition, error) {
	if err := l.checkPartition(int64(index)); err != nil {
		return nil, reason.PartitionNotFound.For(err)
	}
	return l.partitions[index], nil
}
