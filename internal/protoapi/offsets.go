package protoapi

import "github.com/tandem-mq/tandem/core"

// NoGeneration is the generation of a commit that does not come from a member.
const NoGeneration = -1

// GroupMember says which member of a coordinated group a request comes from.
type GroupMember struct {
	Group string `wire:"Group"`
	ID    string `wire:"ID"`
	// InstanceID is empty unless the member is static.
	InstanceID string `wire:"InstanceID"`
	// Generation is the group's generation in the classic protocol, and the member's epoch in the consumer protocol.
	Generation int32 `wire:"Generation"`
}

// Rewound is a group's offset where it has none and is to start at the earliest. KafkaJS commits it to reset a
// group, and reads it back.
const Rewound = -2

// GroupOffset is where a group stands in one partition.
type GroupOffset struct {
	Log       string `wire:"Log"`
	Partition int    `wire:"Partition"`
	// Offset is the next one to read. If there is none it is negative: -1 or [Rewound] in an answer.
	Offset int64 `wire:"Offset"`
	// LeaderEpoch is -1 if the client gave none.
	LeaderEpoch int32  `wire:"LeaderEpoch"`
	Metadata    string `wire:"Metadata"`
}

// CommitOffsetsRequest stores offsets of a group. Each is stored or refused on its own.
type CommitOffsetsRequest struct {
	Member  GroupMember   `wire:"Member"`
	Offsets []GroupOffset `wire:"Offsets"`
}

// Outcomes has an error for each part of a request, in the same order. It is nil for a part that has succeeded.
type Outcomes struct {
	Errs []*core.Error `wire:"Errs"`
}

// GroupPartitions is some partitions of one log, by name for offsets and by id for the consumer protocol.
type GroupPartitions struct {
	Log        LogRef  `wire:"Log"`
	Partitions []int32 `wire:"Partitions"`
}

// FetchOffsetsRequest asks where a group stands.
type FetchOffsetsRequest struct {
	// Member has only the group, unless a member of the consumer protocol asks.
	Member GroupMember `wire:"Member"`
	// All asks for every offset that the group has and the caller may see, in place of those of Logs.
	All  bool              `wire:"All"`
	Logs []GroupPartitions `wire:"Logs"`
	// Stable refuses an offset that a transaction is about to move.
	Stable bool `wire:"Stable"`
}

// FetchOffsetsAnswer has the offsets in the order in which they were asked for, and an error or nil for each.
type FetchOffsetsAnswer struct {
	Offsets []GroupOffset `wire:"Offsets"`
	Errs    []*core.Error `wire:"Errs"`
}

// DeleteOffsetsRequest removes offsets of a group. Its [Outcomes] has an error or nil for each partition.
type DeleteOffsetsRequest struct {
	Group string            `wire:"Group"`
	Logs  []GroupPartitions `wire:"Logs"`
}
