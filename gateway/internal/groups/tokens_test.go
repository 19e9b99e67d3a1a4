package groups

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

var (
	greedy = &token{name: "greedy", names: []string{"a"}}
	modest = &token{name: "modest", names: []string{"b"}}
)

func (r *rig) joinAs(caller *token, group string) (err error) {
	request := &protoapi.JoinGroupRequest{
		Member: protoapi.GroupMember{Group: group}, SessionTimeout: sessionTimeout, Logs: caller.names,
		ProtocolType: "consumer", Protocols: []protoapi.GroupProtocol{{Name: "range"}},
	}
	r.locked(func(tx *store.Tx) { _, err = r.Join(tx, caller, request) })
	return err
}

func TestOneTokenCannotTakeEveryGroupOrAllTheirMemory(t *testing.T) {
	r := newRig(t)
	r.must(r.joinAs(greedy, "first"))
	r.restart()
	used := r.byToken[greedy.name]
	r.want(*used, usage{groups: 1, bytes: r.bytes})

	used.groups += maxTokenGroups
	r.wantReason(r.joinAs(greedy, "second"), reason.GroupFull)
	r.must(r.joinAs(greedy, "first"))
	used.groups -= maxTokenGroups

	used.bytes += maxTokenBytes
	r.wantReason(r.joinAs(greedy, "first"), reason.GroupFull)
	r.must(r.joinAs(modest, "third"))
	used.bytes -= maxTokenBytes

	r.must(r.joinAs(&token{name: "peer", names: greedy.names}, "first"))
	r.want(r.byToken[greedy.name] == nil, true)
	for range 4 {
		r.pass(linger)
	}
	r.want(len(r.byToken), 0)
}

func TestOneTokenCannotHoldAllPendingOffsets(t *testing.T) {
	r := newRig(t)
	const partitions = 1000
	r.putLog("a", partitions)
	r.putLog("b", partitions)
	const modestTransaction = 1000
	r.TokenOf = func(id logmode.TransactionID) string {
		if id == modestTransaction {
			return modest.name
		}
		return greedy.name
	}
	stage := func(caller *token, id logmode.TransactionID) (err error) {
		request := &protoapi.CommitOffsetsRequest{Member: anybody}
		request.Member.Group = caller.name
		offset := protoapi.GroupOffset{Log: caller.names[0], Metadata: strings.Repeat("m", maxMetadataBytes)}
		for offset.Partition = range partitions {
			request.Offsets = append(request.Offsets, offset)
		}
		r.locked(func(tx *store.Tx) { _, err = r.StageOffsets(tx, caller, id, request) })
		return err
	}
	for id := logmode.TransactionID(1); stage(greedy, id) == nil; {
		id++
	}
	r.must(stage(modest, modestTransaction))
}
