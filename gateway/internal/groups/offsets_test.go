package groups

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

func (r *rig) fetch(log string, partition int) (protoapi.GroupOffset, *core.Error) {
	r.Helper()
	asked := protoapi.GroupPartitions{Log: protoapi.LogRef{Name: log}, Partitions: []int32{int32(partition)}}
	request := &protoapi.FetchOffsetsRequest{Member: anybody, Logs: []protoapi.GroupPartitions{asked}}
	plain, err := run(r, r.FetchOffsets, request)
	r.must(err)
	request.Stable = true
	stable, err := run(r, r.FetchOffsets, request)
	r.must(err)
	return plain.Offsets[0], stable.Errs[0]
}

func (r *rig) stage(transaction logmode.TransactionID, offsets ...protoapi.GroupOffset) (err error) {
	request := &protoapi.CommitOffsetsRequest{Member: anybody, Offsets: offsets}
	r.locked(func(tx *store.Tx) { _, err = r.StageOffsets(tx, r.caller, transaction, request) })
	return err
}

var nativeMember = api.MemberRequest{GroupTarget: nativeTarget("b"), Member: "native"}

func (r *rig) pollNatively() error {
	poller, err := r.logs.Join(&api.PollRequest{MemberRequest: nativeMember}, false)
	if err != nil {
		return err
	}
	defer poller.Close()
	_, err = poller.Read(context.Background(), 0)
	return err
}

func (r *rig) seek(log string) error {
	_, err := r.logs.Seek(&api.SeekRequest{GroupTarget: nativeTarget(log), To: api.Earliest})
	return err
}

func TestAGroupHasGuestsOrNativeMembersAndEachTakesOverFromTheOther(t *testing.T) {
	r := newRig(t)
	guest := r.classic("", "x")
	guest.request.Logs = []string{"b"}
	r.form(guest)
	r.must(r.commit(guest.who(), "b", 0, 99))
	described, err := r.nativeGroup("b")
	r.must(err)
	r.want([]any{described.Partitions[0].Committed, described.Lag, described.Partitions[1].Unset}, "[99 0 true]")

	var deleteErr error
	r.locked(func(tx *store.Tx) { _, deleteErr = r.logs.DeleteGroup(tx, new(nativeTarget("b"))) })
	for _, err := range []error{r.pollNatively(), r.seek("b"), deleteErr} {
		r.want(core.AsError(err).Kind, core.Conflict)
	}
	r.must(r.leave(guest.who().ID))
	r.must(r.stage(7, protoapi.GroupOffset{Log: "b"}))
	r.want(core.AsError(r.pollNatively()).Kind, core.Conflict)
	r.locked(func(tx *store.Tx) { r.EndTransaction(tx, 7, false) })

	r.must(r.pollNatively())
	r.restart()
	for partition := range 2 {
		offset, _ := r.fetch("b", partition)
		r.want(offset.Offset, 0)
	}
	guest.request.Member.ID = ""
	r.wantReason(guest.join(), reason.InconsistentProtocol)
	r.wantReason(r.consumer("1", "b").heartbeat(), reason.GroupNotFound)
	r.wantReason(r.commit(anybody, "b", 0, 1), reason.UnknownMember)
	_, err = run(r, r.Delete, &protoapi.GroupRequest{Group: groupName})
	r.wantReason(err, reason.GroupNotEmpty)

	r.pass(time.Duration(api.DefaultSession))
	r.form(guest)
}

func TestARewoundGroupIsToldSoUntilNativeMembersTakeOver(t *testing.T) {
	r := newRig(t)
	r.must(r.commit(anybody, "b", 0, protoapi.Rewound))
	r.restart()
	all, err := run(r, r.FetchOffsets, &protoapi.FetchOffsetsRequest{Member: anybody, All: true})
	r.must(err)
	r.want(all.Offsets, []protoapi.GroupOffset{{Log: "b", Offset: protoapi.Rewound, LeaderEpoch: -1}})

	r.must(r.pollNatively())
	r.restart()
	offset, _ := r.fetch("b", 0)
	r.want(offset.Offset, 0)
}

func TestWhatIsWrongWithOneOffsetLeavesTheOthersAlone(t *testing.T) {
	r := newRig(t)
	request := &protoapi.CommitOffsetsRequest{Member: anybody, Offsets: []protoapi.GroupOffset{
		{Log: "a", Partition: 4}, {Log: "missing"}, {Log: "a", Metadata: strings.Repeat("m", maxMetadataBytes+1)},
		{Log: "a", Partition: 1, Offset: 5},
	}}
	outcomes, err := run(r, r.CommitOffsets, request)
	r.must(err)
	for i, want := range []reason.Reason{reason.PartitionNotFound, reason.LogNotFound, reason.MetadataTooLarge, ""} {
		r.want(reason.Of(outcomes.Errs[i]), want)
	}
	all, err := run(r, r.FetchOffsets, &protoapi.FetchOffsetsRequest{Member: anybody, All: true})
	r.must(err)
	r.want(all.Offsets, request.Offsets[3:])
}

// In the model, a partition's offset is that of the last commit to arrive among those that have taken effect.
func TestOffsetsFollowTheLastCommitThatTookEffect(t *testing.T) {
	t.Parallel()
	dirs := t
	type write struct {
		protoapi.GroupOffset
		// transaction is 0 once the write has taken effect.
		transaction logmode.TransactionID
	}
	rapid.Check(t, func(t *rapid.T) {
		r := startRig(t, dirs.TempDir())
		defer func() { r.stop() }()
		var writes []write
		drawOffset := func(t *rapid.T) protoapi.GroupOffset {
			return protoapi.GroupOffset{
				Log:         "b",
				Partition:   rapid.IntRange(0, 1).Draw(t, "partition"),
				Offset:      rapid.Int64Range(-3, 3).Draw(t, "offset"),
				LeaderEpoch: rapid.Int32Range(-1, 1).Draw(t, "epoch"),
				Metadata:    rapid.SampledFrom([]string{"", "", "m", "\xff"}).Draw(t, "metadata"),
			}
		}
		transactions := rapid.SampledFrom([]logmode.TransactionID{1, 2, 3})
		restarts := 0
		t.Repeat(map[string]func(*rapid.T){
			"commit": func(t *rapid.T) {
				offsets := []protoapi.GroupOffset{drawOffset(t)}
				_, err := run(r, r.CommitOffsets, &protoapi.CommitOffsetsRequest{Member: anybody, Offsets: offsets})
				r.must(err)
				writes = append(writes, write{offsets[0], 0})
			},
			"stage": func(t *rapid.T) {
				staged := write{drawOffset(t), transactions.Draw(t, "transaction")}
				r.must(r.stage(staged.transaction, staged.GroupOffset))
				writes = append(writes, staged)
			},
			"end": func(t *rapid.T) {
				ended, commits := transactions.Draw(t, "transaction"), rapid.Bool().Draw(t, "commits")
				r.locked(func(tx *store.Tx) { r.EndTransaction(tx, ended, commits) })
				writes = slices.DeleteFunc(writes, func(w write) bool { return w.transaction == ended && !commits })
				for i := range writes {
					if writes[i].transaction == ended {
						writes[i].transaction = 0
					}
				}
			},
			"seek": func(*rapid.T) {
				for partition := 0; partition < 2 && r.seek("b") == nil; partition++ {
					earliest := protoapi.GroupOffset{Log: "b", Partition: partition, LeaderEpoch: -1}
					writes = append(writes, write{earliest, 0})
				}
			},
			"start over": func(t *rapid.T) {
				if rapid.Bool().Draw(t, "by deleting the log") {
					r.deleteLog("b")
					r.putLog("b", 2)
				} else if _, err := run(r, r.Delete, &protoapi.GroupRequest{Group: groupName}); err != nil {
					r.wantReason(err, reason.GroupNotFound)
				}
				writes = nil
				r.want(r.OpenTransactions(), "[]")
			},
			"restart": func(t *rapid.T) {
				restarts++
				if restarts > 3 {
					t.Skip()
				}
				r.restart()
			},
			"": func(*rapid.T) {
				exists := false
				for partition := range 2 {
					none := protoapi.GroupOffset{Log: "b", Partition: partition, Offset: -1, LeaderEpoch: -1}
					want, isPending := none, false
					for _, w := range writes {
						if w.Partition != partition {
							continue
						}
						isPending = w.transaction != 0
						if !isPending {
							want = w.GroupOffset
						}
					}
					if want.Offset == protoapi.Rewound {
						want.LeaderEpoch, want.Metadata = -1, ""
					} else if want.Offset < 0 {
						want = none
					}
					got, unstable := r.fetch("b", partition)
					r.want([]any{got, unstable != nil}, []any{want, isPending})
					exists = exists || isPending || want != none
				}
				r.want(r.Has(groupName), exists)
			},
		})
	})
}
