package kafka

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// groupsPerRequest is how many groups one request may name.
const groupsPerRequest = 20_000

var errTooManyGroups = core.Errorf(core.Invalid, "a request names at most %d groups; split it", groupsPerRequest)

// groupSeries serves a request that names many groups, one group at a time. Each answer holds memory until the response
// is sent, so once the server is busy or out of reach, the remaining groups get that error without a try.
type groupSeries struct {
	*session
	served int
	halted *core.Error
}

// next serves one group, and returns its error.
func (g *groupSeries) next(serve func() *core.Error) *core.Error {
	if g.served == groupsPerRequest {
		return errTooManyGroups
	}
	if g.halted != nil {
		return g.halted
	}
	g.served++
	err := serve()
	if isPassing(err) && reason.Of(err) == "" {
		g.halted = err
	}
	return err
}

func (g *groupSeries) describe(ctx context.Context, name string) (described *protoapi.GroupDescription, _ *core.Error) {
	request := &protoapi.GroupRequest{Group: core.EscapeName(name)}
	err := g.next(func() (err *core.Error) {
		described, err = call[protoapi.GroupDescription](ctx, g.session, "coordinated.describe", request)
		return err
	})
	return described, err
}

// groupOperations returns the bits of the operations that the caller may perform on a group.
func groupOperations(described *protoapi.GroupDescription) int32 {
	operations := int32(1) << kmsg.ACLOperationDescribe
	if described.MayConsume {
		operations |= 1 << kmsg.ACLOperationRead
	}
	if described.MayDelete {
		operations |= 1 << kmsg.ACLOperationDelete
	}
	return operations
}

func (s *session) describeGroups(ctx context.Context, request *kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
	series := groupSeries{session: s}
	for _, name := range request.Groups {
		group := kmsg.NewDescribeGroupsResponseGroup()
		group.Group = name
		described, err := series.describe(ctx, name)
		switch {
		case reason.Of(err) == reason.GroupNotFound, err == nil && described.Type != protoapi.ClassicGroup:
			group.State = "Dead" // these versions have no error for a classic group that does not exist
		case err != nil:
			group.ErrorCode = aboutGroup.code(err)
		default:
			fillClassicGroup(&group, described)
			if request.IncludeAuthorizedOperations {
				group.AuthorizedOperations = groupOperations(described)
			}
		}
		response.Groups = append(response.Groups, group)
	}
	return response, nil
}

func fillClassicGroup(group *kmsg.DescribeGroupsResponseGroup, described *protoapi.GroupDescription) {
	group.State = described.State
	group.ProtocolType = described.ProtocolType
	group.Protocol = described.Protocol
	for _, m := range described.Members {
		group.Members = append(group.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID:         m.ID,
			InstanceID:       nullIfEmpty(m.InstanceID),
			ClientID:         m.Client.ID,
			ClientHost:       m.Client.Host,
			ProtocolMetadata: m.Metadata,
			MemberAssignment: m.Assignment,
		})
	}
}

func (s *session) listGroups(ctx context.Context, request *kmsg.ListGroupsRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.ListGroupsResponse)
	groups, err := s.allGroups(ctx, "coordinated.list")
	if err == nil {
		var shares []protoapi.GroupSummary
		shares, err = s.allGroups(ctx, "shares.list")
		groups = append(groups, shares...)
	}
	response.ErrorCode = aboutGroup.code(err)
	hasState := groupFilter(request.StatesFilter)
	hasType := groupFilter(request.TypesFilter)
	for _, group := range groups {
		if hasState(group.State) && hasType(group.Type) {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{
				Group:        core.UnescapeName(group.Name),
				ProtocolType: group.ProtocolType,
				GroupState:   group.State,
				GroupType:    group.Type,
			})
		}
	}
	return response, nil
}

// allGroups collects the pages of an operation that lists groups.
func (s *session) allGroups(ctx context.Context, operation string) (groups []protoapi.GroupSummary, _ *core.Error) {
	after := ""
	for {
		page, err := call[protoapi.ListGroupsAnswer](ctx, s, operation, &protoapi.ListGroupsRequest{After: after})
		if err != nil {
			return nil, err
		}
		groups = append(groups, page.Groups...)
		if page.Next == "" {
			return groups, nil
		}
		after = page.Next
	}
}

// groupFilter returns a test for the values that a filter names, in any case. An empty filter passes all.
func groupFilter(wanted []string) func(value string) bool {
	verdicts := map[string]bool{}
	return func(value string) bool {
		passes, known := verdicts[value]
		if !known {
			isValue := func(each string) bool { return strings.EqualFold(strings.TrimSpace(each), value) }
			passes = len(wanted) == 0 || slices.ContainsFunc(wanted, isValue)
			verdicts[value] = passes
		}
		return passes
	}
}

func (s *session) deleteGroups(ctx context.Context, request *kmsg.DeleteGroupsRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.DeleteGroupsResponse)
	series := groupSeries{session: s}
	for _, name := range request.Groups {
		err := series.next(func() *core.Error { return s.deleteGroup(ctx, name) })
		deleted := kmsg.DeleteGroupsResponseGroup{Group: name, ErrorCode: aboutGroup.code(err)}
		response.Groups = append(response.Groups, deleted)
	}
	return response, nil
}

// deleteGroup deletes a group of any type.
func (s *session) deleteGroup(ctx context.Context, name string) *core.Error {
	group := &protoapi.GroupRequest{Group: core.EscapeName(name)}
	_, err := call[api.Done](ctx, s, "shares.delete", group)
	if reason.Of(err) == reason.GroupNotFound {
		_, err = call[api.Done](ctx, s, "coordinated.delete", group)
	}
	return err
}
