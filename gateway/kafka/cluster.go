package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// findCoordinator names the leader for every group, transaction and share partition. It checks no permission, since
// the answer is the same for every key. The requests that follow do.
func (s *session) findCoordinator(_ context.Context, request *kmsg.FindCoordinatorRequest) (kmsg.Response, error) {
	const lastKeyType = 2
	_, leader := s.brokers()
	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: leader.id, Host: leader.host, Port: leader.port}
	if request.CoordinatorType < 0 || request.CoordinatorType > lastKeyType {
		found = kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: kerr.InvalidRequest.Code}
		found.ErrorMessage = new("the key's type is unknown; ask for a group, a transaction or a share partition")
	}

	response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
	response.ErrorCode, response.ErrorMessage = found.ErrorCode, found.ErrorMessage
	response.NodeID, response.Host, response.Port = found.NodeID, found.Host, found.Port
	for _, key := range request.CoordinatorKeys {
		found.Key = key
		response.Coordinators = append(response.Coordinators, found)
	}
	return response, nil
}

func (s *session) describeCluster(_ context.Context, request *kmsg.DescribeClusterRequest) (kmsg.Response, error) {
	const brokerEndpoints = 1
	response := request.ResponseKind().(*kmsg.DescribeClusterResponse)
	if request.Version >= 1 && request.EndpointType != brokerEndpoints {
		response.ErrorCode = kerr.MismatchedEndpointType.Code
		response.ErrorMessage = new("Tandem has no separate controllers; connect to it as to a broker")
		return response, nil
	}
	brokers, leader := s.brokers()
	for _, b := range brokers {
		listed := kmsg.DescribeClusterResponseBroker{NodeID: b.id, Host: b.host, Port: b.port}
		response.Brokers = append(response.Brokers, listed)
	}
	response.ClusterID = s.clusterID()
	response.ControllerID = leader.id
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = clusterOperations()
	}
	return response, nil
}

// describeACLs finds none, since permissions are kept with the tokens.
func (s *session) describeACLs(_ context.Context, request *kmsg.DescribeACLsRequest) (kmsg.Response, error) {
	return request.ResponseKind(), nil
}

// listPartitionReassignments finds none, since every node has every partition.
func (s *session) listPartitionReassignments(
	_ context.Context, request *kmsg.ListPartitionReassignmentsRequest,
) (kmsg.Response, error) {
	return request.ResponseKind(), nil
}

// logDirName stands for the data folder, whose path is no client's business.
const logDirName = "/tandem"

// describeLogDirs gives the sizes of the partitions that the token may view. As in Kafka, it leaves out the unknown.
func (s *session) describeLogDirs(ctx context.Context, request *kmsg.DescribeLogDirsRequest) (kmsg.Response, error) {
	wanted := map[string][]int32{}
	var logs []protoapi.LogRef
	for _, topic := range request.Topics {
		ref := logByName(topic.Topic)
		if _, seen := wanted[ref.Name]; !seen {
			logs = append(logs, ref)
		}
		wanted[ref.Name] = append(wanted[ref.Name], topic.Partitions...)
	}
	topics := s.describeTopics(ctx, protoapi.DescribeTopicsRequest{Logs: logs, WithSizes: true})
	var err *core.Error
	if request.Topics == nil {
		topics, err = s.describeAllTopics(ctx, true)
	}
	bytes := 0
	for i := range topics {
		bytes += metadataTopicBytes + metadataPartitionBytes*topics[i].Partitions
		if isPassing(topics[i].Err) {
			err = topics[i].Err
		}
	}
	if err := reserveTopicResponse(ctx, bytes); err != nil {
		return nil, err
	}

	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = logDirName
	dir.ErrorCode = aboutAdmin.code(err)
	for i := range topics {
		listed := partitionSizes(&topics[i], wanted[topics[i].Name], request.Topics == nil)
		if len(listed.Partitions) > 0 {
			dir.Topics = append(dir.Topics, listed)
		}
	}
	response := request.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	response.Dirs = append(response.Dirs, dir)
	return response, nil
}

func partitionSizes(topic *protoapi.TopicInfo, wanted []int32, all bool) kmsg.DescribeLogDirsResponseDirTopic {
	listed := kmsg.DescribeLogDirsResponseDirTopic{Topic: core.UnescapeName(topic.Name)}
	slices.Sort(wanted)
	for partition, size := range topic.Sizes {
		if _, isWanted := slices.BinarySearch(wanted, int32(partition)); isWanted || all {
			entry := kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(partition), Size: size}
			listed.Partitions = append(listed.Partitions, entry)
		}
	}
	return listed
}
