package protoapi

import "time"

// SubscribedLogs is the most logs that one member of a coordinated group may subscribe to.
const SubscribedLogs = 10_000

// GroupClient is the program behind a member, for display.
type GroupClient struct {
	ID   string `wire:"ID"`
	Host string `wire:"Host"`
}

// GroupProtocol is a way of assigning work that a member of a classic group can follow.
type GroupProtocol struct {
	Name     string `wire:"Name"`
	Metadata []byte `wire:"Metadata"`
}

// JoinGroupRequest joins a classic group, and waits for its next generation. If it fails with
// reason.MemberIDRequired, the error's detail "member" is the id to join with.
type JoinGroupRequest struct {
	Member           GroupMember   `wire:"Member"`
	Client           GroupClient   `wire:"Client"`
	SessionTimeout   time.Duration `wire:"SessionTimeout"`
	RebalanceTimeout time.Duration `wire:"RebalanceTimeout"`
	ProtocolType     string        `wire:"ProtocolType"`
	// Protocols has the member's favourite first.
	Protocols []GroupProtocol `wire:"Protocols"`
	// Logs are those that the metadata subscribes to. Opaque is set if it does not say.
	Logs   []string `wire:"Logs"`
	Opaque bool     `wire:"Opaque"`
	// AsksForID is set if the client can take its id first and then join again.
	AsksForID bool `wire:"AsksForID"`
	// CanSkipAssignment is set if the client understands [JoinGroupAnswer.SkipAssignment].
	CanSkipAssignment bool `wire:"CanSkipAssignment"`
}

// JoinGroupAnswer describes a generation. Only its leader gets the Members.
type JoinGroupAnswer struct {
	MemberID     string `wire:"MemberID"`
	Generation   int32  `wire:"Generation"`
	ProtocolType string `wire:"ProtocolType"`
	Protocol     string `wire:"Protocol"`
	Leader       string `wire:"Leader"`
	// SkipAssignment tells a static leader that has returned that the generation has its assignments already.
	SkipAssignment bool           `wire:"SkipAssignment"`
	Members        []JoinedMember `wire:"Members"`
}

// JoinedMember is what the leader learns of each member.
type JoinedMember struct {
	ID         string `wire:"ID"`
	InstanceID string `wire:"InstanceID"`
	Metadata   []byte `wire:"Metadata"`
}

// SyncGroupRequest waits for a member's assignment. The leader's brings those of all members.
type SyncGroupRequest struct {
	Member GroupMember `wire:"Member"`
	// ProtocolType and Protocol are checked unless they are empty.
	ProtocolType string             `wire:"ProtocolType"`
	Protocol     string             `wire:"Protocol"`
	Assignments  []MemberAssignment `wire:"Assignments"`
}

// MemberAssignment is what the leader gives one member. Logs is what Data is known to say, and is only for display.
type MemberAssignment struct {
	MemberID string            `wire:"MemberID"`
	Data     []byte            `wire:"Data"`
	Logs     []GroupPartitions `wire:"Logs"`
}

// SyncGroupAnswer has a member's assignment.
type SyncGroupAnswer struct {
	ProtocolType string `wire:"ProtocolType"`
	Protocol     string `wire:"Protocol"`
	Assignment   []byte `wire:"Assignment"`
}

// LeaveGroupRequest removes members, each named by its ID, its InstanceID or both. It is answered with [Outcomes].
type LeaveGroupRequest struct {
	Group   string        `wire:"Group"`
	Members []GroupMember `wire:"Members"`
}

// The epochs with which a member of the consumer protocol comes and goes.
const (
	JoinEpoch  = 0
	LeaveEpoch = -1
	// PauseEpoch is that of a static member that means to return.
	PauseEpoch = -2
)

// ConsumerHeartbeatRequest joins, stays in or leaves a group of the consumer protocol. What is nil has not changed.
type ConsumerHeartbeatRequest struct {
	Member           GroupMember        `wire:"Member"`
	Client           GroupClient        `wire:"Client"`
	Rack             *string            `wire:"Rack"`
	RebalanceTimeout *time.Duration     `wire:"RebalanceTimeout"`
	Logs             *[]string          `wire:"Logs"`
	Regex            *string            `wire:"Regex"`
	Assignor         *string            `wire:"Assignor"`
	Owned            *[]GroupPartitions `wire:"Owned"`
}

// ConsumerHeartbeatAnswer has an Assignment unless the member is known to have it.
type ConsumerHeartbeatAnswer struct {
	MemberID   string             `wire:"MemberID"`
	Epoch      int32              `wire:"Epoch"`
	Interval   time.Duration      `wire:"Interval"`
	Assignment *[]GroupPartitions `wire:"Assignment"`
}

// GroupRequest names a coordinated group.
type GroupRequest struct {
	Group string `wire:"Group"`
}

// The types of group.
const (
	ClassicGroup  = "classic"
	ConsumerGroup = "consumer"
)

// GroupSummary is a group in a list. Type and State are in Kafka's words.
type GroupSummary struct {
	Name         string `wire:"Name"`
	Type         string `wire:"Type"`
	State        string `wire:"State"`
	ProtocolType string `wire:"ProtocolType"`
}

// ListGroupsRequest asks for a page of the groups whose names sort after After.
type ListGroupsRequest struct {
	After string `wire:"After"`
}

// ListGroupsAnswer is one page, which may be empty. Next is the After of the next page, or "" if there is none.
type ListGroupsAnswer struct {
	Groups []GroupSummary `wire:"Groups"`
	Next   string         `wire:"Next"`
}

// GroupDescription describes a group of either type.
type GroupDescription struct {
	GroupSummary `wire:"GroupSummary"`
	// Protocol is the chosen protocol of a classic group, and the assignor of a consumer group.
	Protocol        string              `wire:"Protocol"`
	Epoch           int32               `wire:"Epoch"`
	AssignmentEpoch int32               `wire:"AssignmentEpoch"`
	Members         []MemberDescription `wire:"Members"`
	// MayConsume and MayDelete say what the caller may do with the group.
	MayConsume bool `wire:"MayConsume"`
	MayDelete  bool `wire:"MayDelete"`
}

// MemberDescription describes a member.
type MemberDescription struct {
	ID         string      `wire:"ID"`
	InstanceID string      `wire:"InstanceID"`
	Client     GroupClient `wire:"Client"`

	// These two are set in a classic group that is stable.
	Metadata   []byte `wire:"Metadata"`
	Assignment []byte `wire:"Assignment"`

	// The rest are set in a consumer group.
	Rack     string            `wire:"Rack"`
	Epoch    int32             `wire:"Epoch"`
	Logs     []string          `wire:"Logs"`
	Regex    string            `wire:"Regex"`
	Assigned []GroupPartitions `wire:"Assigned"`
	Target   []GroupPartitions `wire:"Target"`
}
