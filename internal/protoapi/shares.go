package protoapi

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// The epochs with which a member joins or leaves its share group, and a share session begins or ends.
const (
	ShareBegin = 0
	ShareEnd   = -1
)

// ShareHeartbeatRequest joins a share group, stays in it or leaves it.
type ShareHeartbeatRequest struct {
	Group  string `wire:"Group"`
	Member string `wire:"Member"`
	Epoch  int32  `wire:"Epoch"`
	// Logs replaces the member's subscription if Subscribes is set.
	Logs       []string `wire:"Logs"`
	Subscribes bool     `wire:"Subscribes"`
	// Rack is nil if it has not changed.
	Rack       *string `wire:"Rack"`
	ClientID   string  `wire:"ClientID"`
	ClientHost string  `wire:"ClientHost"`
}

// ShareHeartbeatAnswer tells a member what to consume.
type ShareHeartbeatAnswer struct {
	Epoch    int32        `wire:"Epoch"`
	Interval api.Duration `wire:"Interval"`
	// Assignment is set only with Assigns. Otherwise the member has it already.
	Assignment []SharedLog `wire:"Assignment"`
	Assigns    bool        `wire:"Assigns"`
}

// SharedLog is a log of which a member may consume every partition.
type SharedLog struct {
	ID         uint64 `wire:"ID"`
	Name       string `wire:"Name"`
	Partitions int    `wire:"Partitions"`
}

// ShareGroup describes a share group.
type ShareGroup struct {
	GroupSummary `wire:"GroupSummary"`
	Epoch        int32         `wire:"Epoch"`
	Members      []ShareMember `wire:"Members"`
	// These say what else the caller may do to the group.
	MayConsume bool `wire:"MayConsume"`
	MayManage  bool `wire:"MayManage"`
}

// ShareMember describes a member of a share group.
type ShareMember struct {
	ID         string      `wire:"ID"`
	Epoch      int32       `wire:"Epoch"`
	Rack       *string     `wire:"Rack"`
	ClientID   string      `wire:"ClientID"`
	ClientHost string      `wire:"ClientHost"`
	Logs       []string    `wire:"Logs"`
	Assignment []SharedLog `wire:"Assignment"`
}

// ShareOffsetsRequest asks how far a share group has got, in some logs or with All in each that it has consumed.
type ShareOffsetsRequest struct {
	Group string   `wire:"Group"`
	Logs  []string `wire:"Logs"`
	All   bool     `wire:"All"`
}

// ShareOffsets has an entry for each log of its request, in the same order.
type ShareOffsets struct {
	Logs []SharedLogOffsets `wire:"Logs"`
}

// SharedLogOffsets is how far a share group has got in one log, or why that cannot be told or changed.
type SharedLogOffsets struct {
	Name string `wire:"Name"`
	ID   uint64 `wire:"ID"`
	// Starts and Lags are by partition. They are -1 or missing where the group has not begun.
	Starts []int64     `wire:"Starts"`
	Lags   []int64     `wire:"Lags"`
	Err    *core.Error `wire:"Err"`
	// Errs answers a seek, with an entry for each of its offsets in this log.
	Errs []*core.Error `wire:"Errs"`
}

// ShareSeekRequest makes a share group without members start again from other offsets.
type ShareSeekRequest struct {
	Group string      `wire:"Group"`
	Logs  []ShareSeek `wire:"Logs"`
}

// ShareSeek has an offset for each partition that it lists.
type ShareSeek struct {
	Log        string  `wire:"Log"`
	Partitions []int   `wire:"Partitions"`
	Offsets    []int64 `wire:"Offsets"`
}

// GroupConfigs has every config that a group can have.
type GroupConfigs struct {
	Configs []GroupConfig `wire:"Configs"`
}

// GroupConfig is one config of a group. Value is its default unless IsSet.
type GroupConfig struct {
	Name     string `wire:"Name"`
	Value    string `wire:"Value"`
	IsSet    bool   `wire:"IsSet"`
	IsNumber bool   `wire:"IsNumber"`
}

// AlterGroupConfigsRequest changes a group's configs, all or none.
type AlterGroupConfigsRequest struct {
	Group string `wire:"Group"`
	// Changes has nil for a config that goes back to its default. With Replace, so do all that it does not name.
	Changes map[string]*string `wire:"Changes"`
	Replace bool               `wire:"Replace"`
	DryRun  bool               `wire:"DryRun"`
}

// IsDryRun reports that the request changes nothing.
func (r *AlterGroupConfigsRequest) IsDryRun() bool { return r.DryRun }
