package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// timeIndex finds a partition's messages by the times that their producers gave them. STUB(topics)
type timeIndex struct{}

// noteTimestamp is called for each appended record of a batch that uses core.FieldTimestamp. STUB(topics)
func (p *partition) noteTimestamp(_ *store.Tx, _ core.Record, _, _ int64) {}
