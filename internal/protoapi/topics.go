package protoapi

import "github.com/tandem-mq/tandem/core"

// TopicsPerPage is the most logs that one [DescribeTopicsRequest] looks at.
const TopicsPerPage = 512

// DescribeTopicsRequest asks for one page of logs.
type DescribeTopicsRequest struct {
	// Logs are answered in their order, as far as the page goes.
	Logs []LogRef `wire:"Logs"`
	// All asks instead for the logs that the caller may view, and whose names follow After.
	All   bool   `wire:"All"`
	After string `wire:"After"`

	WithConfigs bool `wire:"WithConfigs"`
	WithSizes   bool `wire:"WithSizes"`
}

// TopicPage answers a [DescribeTopicsRequest].
type TopicPage struct {
	Topics []TopicInfo `wire:"Topics"`
	// Next is the After of the next page of all logs, or empty on the last.
	Next string `wire:"Next"`
}

// TopicInfo describes a log, or says why it cannot.
type TopicInfo struct {
	// Name is empty if the log was asked for by its id, and there is an error.
	Name       string `wire:"Name"`
	ID         uint64 `wire:"ID"`
	Partitions int    `wire:"Partitions"`
	// These say what the caller may do with the name, even if there is no such log.
	MayPublish bool `wire:"MayPublish"`
	MayConsume bool `wire:"MayConsume"`
	MayManage  bool `wire:"MayManage"`
	// Configs has those of Kafka's configs that are set for this log.
	Configs map[string]string `wire:"Configs"`
	// Sizes has the stored bytes of each partition.
	Sizes []int64     `wire:"Sizes"`
	Err   *core.Error `wire:"Err"`
}

// ConfigOp is a way to change a config. The numbers are Kafka's.
type ConfigOp int8

// Only a list can be appended to or subtracted from.
const (
	SetConfig ConfigOp = iota
	DeleteConfig
	AppendConfig
	SubtractConfig
)

// ConfigChange changes one config.
type ConfigChange struct {
	Name  string   `wire:"Name"`
	Op    ConfigOp `wire:"Op"`
	Value string   `wire:"Value"`
}

// TopicChange is the part that all requests to change one log share.
type TopicChange struct {
	Name string `wire:"Name"`
	// DryRun only checks.
	DryRun bool `wire:"DryRun"`
}

// IsDryRun reports that the request changes nothing.
func (c *TopicChange) IsDryRun() bool { return c.DryRun }

// CreateTopicRequest creates a log that has Kafka's defaults.
type CreateTopicRequest struct {
	TopicChange `wire:"TopicChange"`
	Partitions  int            `wire:"Partitions"`
	Configs     []ConfigChange `wire:"Configs"`
	// Nonce is a random text. A request that is sent again knows by it that the log is of its own making.
	Nonce string `wire:"Nonce"`
}

// DeleteTopicRequest deletes the log with an id. Its Name is for the audit log.
type DeleteTopicRequest struct {
	TopicChange `wire:"TopicChange"`
	ID          uint64 `wire:"ID"`
}

// GrowTopicRequest gives the log with an id at least that many partitions. Its Name is for the audit log.
type GrowTopicRequest struct {
	TopicChange `wire:"TopicChange"`
	ID          uint64 `wire:"ID"`
	Partitions  int    `wire:"Partitions"`
}

// ConfigureTopicRequest makes all of its changes or none.
type ConfigureTopicRequest struct {
	TopicChange `wire:"TopicChange"`
	Changes     []ConfigChange `wire:"Changes"`
	// Replace first deletes the configs that earlier requests have set.
	Replace bool `wire:"Replace"`
}

// DeleteRecordsRequest truncates some partitions of one log.
type DeleteRecordsRequest struct {
	TopicChange `wire:"TopicChange"`
	Cuts        []PartitionCut `wire:"Cuts"`
}

// PartitionCut names the messages of a partition that lie before an offset, which may be [LatestOffset].
type PartitionCut struct {
	Partition int   `wire:"Partition"`
	Before    int64 `wire:"Before"`
}

// The times in an [OffsetQuery] that stand for something else. The numbers are Kafka's.
const (
	LatestOffset   = -1
	EarliestOffset = -2
	HighestTime    = -3
)

// QueriesPerRequest is the most queries that one [ListOffsetsRequest] has.
const QueriesPerRequest = 1024

// ListOffsetsRequest finds an offset in each of many partitions.
type ListOffsetsRequest struct {
	Queries []OffsetQuery `wire:"Queries"`
	// Uncommitted makes the latest offset the true end, even if a transaction is open before it.
	Uncommitted bool `wire:"Uncommitted"`
}

// OffsetQuery asks for the first message whose time is at or after Time, which is in Unix milliseconds.
type OffsetQuery struct {
	Log       LogRef `wire:"Log"`
	Partition int    `wire:"Partition"`
	Time      int64  `wire:"Time"`
}

// FoundOffsets has a result for each query or cut of a request, in the same order.
type FoundOffsets struct {
	Results []FoundOffset `wire:"Results"`
}

// FoundOffset has the offset -1 if there is no such message, and the time -1 unless a message was looked for.
type FoundOffset struct {
	Offset int64       `wire:"Offset"`
	Time   int64       `wire:"Time"`
	Err    *core.Error `wire:"Err"`
}
