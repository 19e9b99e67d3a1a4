package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// The metadata and assignments of a classic group are its members' own business. But those of consumers begin alike in
// every version, with the topics, and that much is read here for permissions and display. kmsg is not used for it,
// since that allocates whatever a length claims, and fails on a tail that it does not know.

// consumerProtocolType is the protocol type of consumers, as opposed to Connect's workers and the like.
const consumerProtocolType = "consumer"

// subscribedLogs returns the logs that any of a member's protocols subscribes to, if all of them say.
func subscribedLogs(request *kmsg.JoinGroupRequest) (logs []string, known bool) {
	if request.ProtocolType != consumerProtocolType {
		return nil, false
	}
	found := map[string]bool{}
	for _, protocol := range request.Protocols {
		r := kbin.Reader{Src: protocol.Metadata}
		r.Int16() // the version
		for range r.ArrayLen() {
			found[core.EscapeName(r.String())] = true
			if !r.Ok() || len(found) > protoapi.SubscribedLogs {
				break
			}
		}
		if !r.Ok() {
			return nil, false
		}
		if len(found) > protoapi.SubscribedLogs {
			break // the coordinator refuses so many
		}
	}
	return slices.Collect(maps.Keys(found)), true
}

// assignedLogs returns the partitions in a consumer's assignment, or nil if it is not one.
func assignedLogs(assignment []byte) (logs []protoapi.GroupPartitions) {
	r := kbin.Reader{Src: assignment}
	r.Int16() // the version
	for range min(r.ArrayLen(), protoapi.SubscribedLogs) {
		topic := r.String()
		var partitions []int32
		for range r.ArrayLen() {
			partitions = append(partitions, r.Int32())
			if !r.Ok() {
				return nil
			}
		}
		if len(partitions) > 0 {
			logs = append(logs, protoapi.GroupPartitions{Log: logByName(topic), Partitions: partitions})
		}
	}
	if !r.Ok() {
		return nil
	}
	return logs
}
