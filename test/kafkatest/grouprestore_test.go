package kafkatest

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/server"
)

// waysBack are the two ways in which a server's data gets into a new folder. Each first calls meanwhile, for what
// happens after a backup.
var waysBack = map[string]func(r *rig, dir string, meanwhile func()){
	"restore": func(r *rig, dir string, meanwhile func()) {
		var backup bytes.Buffer
		_, err := r.native().Backup(r.ctx, &backup)
		r.must(err)
		meanwhile()
		reader, err := store.ReadBackup(&backup)
		r.must(err)
		r.must(bridge.Restore(r.ctx, reader, dir))
	},
	"salvage": func(r *rig, dir string, _ func()) {
		r.must(r.Close())
		found, err := bridge.Inspect(r.ctx, r.Config.Data, nil)
		r.must(err)
		r.must(found.Salvage(r.ctx, dir, io.Discard))
		r.must(found.Close())
		r.shareEqual([]any{found.Sound, found.Changes}, "[true []]")
	},
}

func (r *rig) takenBack(way string, meanwhile func()) *rig {
	dir := r.t.TempDir()
	waysBack[way](r, dir, meanwhile)
	return start(r.t, func(config *server.Config) { config.Data = dir })
}

// joinBilling makes the group's one member, and returns its commit of an offset.
func (r groupRig) joinBilling(protocol string, offset int64) *kmsg.OffsetCommitRequest {
	w := r.dialWire()
	commit := billingCommit(9, offset, "note")
	if protocol == "consumer" {
		joined := wireAsk[*kmsg.ConsumerGroupHeartbeatResponse](w, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "billing", MemberID: "m", RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames: []string{"orders"},
		})
		r.wantCode(joined.ErrorCode, nil)
		commit.MemberID, commit.Generation = "m", joined.MemberEpoch
		return commit
	}
	joined := wireAsk[*kmsg.JoinGroupResponse](w, billingJoin(3, ""))
	sync := &kmsg.SyncGroupRequest{Group: "billing", MemberID: joined.MemberID, Generation: joined.Generation}
	r.wantCode(wireAsk[*kmsg.SyncGroupResponse](w, sync).ErrorCode, nil)
	commit.MemberID, commit.Generation = joined.MemberID, joined.Generation
	return commit
}

func TestAMemberFromBeforeARestoreCannotCommitPastWhatWasRestored(t *testing.T) {
	for _, each := range [][2]string{{"restore", "classic"}, {"restore", "consumer"}, {"salvage", "consumer"}} {
		way, protocol := each[0], each[1]
		t.Run(way+" "+protocol, func(t *testing.T) {
			r := startGroups(t)
			r.produce("first")
			commit := r.joinBilling(protocol, 1)
			r.wantCode(r.commitCode(r.dialWire(), commit), nil)

			r = groupRig{r.takenBack(way, func() { r.produce("lost") })}
			r.produce("new")
			w := r.dialWire()
			commit.Topics[0].Partitions[0].Offset = 2
			r.wantCode(r.commitCode(w, commit), kerr.UnknownMemberID)
			fetch := &kmsg.OffsetFetchRequest{Version: 7, Group: "billing"}
			kept := wireAsk[*kmsg.OffsetFetchResponse](w, fetch).Topics[0].Partitions
			r.want([]any{len(kept), kept[0].Offset, *kept[0].Metadata, kept[0].LeaderEpoch}, "[1 1 note 7]")
			r.wantCode(r.commitCode(w, r.joinBilling(protocol, 2)), nil)
		})
	}
}

func TestAShareGroupGoesOnFromWhatWasRestored(t *testing.T) {
	for way := range waysBack {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			r, _ := startShare(t)
			a := r.joinShare("a")
			r.shareCode(r.shareConfigure(a.cl, "g", "share.record.lock.duration.ms", "7000"), nil)
			r.sharePublish(0, 1, 2, 3, 4)
			a.expect(4, "0-3x1")
			r.shareCode(a.ack(0, shareAccept, shareRelease, shareReject), nil)

			r = r.takenBack(way, func() {
				r.sharePublish(5)
				a.expect(10, "1-1x2")
				a.expect(10, "4-5x1")
				r.shareCode(a.ack(3, shareAccept, shareAccept, shareAccept), nil)
			})
			r.sharePublish(5)
			a.rig, a.cl = r, r.kafka()
			r.shareCode(a.ack(5, shareAccept), kerr.ShareSessionNotFound)
			a = r.joinShare("a")
			response := a.send(a.fetchRequest(10))
			r.shareEqual([]any{a.acquired(response), response.AcquisitionLockTimeoutMillis}, "[1-1x2 3-3x2 7000]")
			a.expect(10, "4-5x1")
			_, err := r.native().Queue(shareQueue).Redrive(r.ctx, client.Selection{})
			r.must(err)
			a.expect(10, "2-2x1")
		})
	}
}

func TestAShareGroupThatRetentionOvertakesGoesOnAtTheLogsStart(t *testing.T) {
	t.Parallel()
	r, clock := startShare(t)
	_, err := r.native().Log("jobs").Patch(r.ctx, client.LogSettings{MaxAge: new(api.Duration(10 * time.Second))})
	r.must(err)
	a := r.joinShare("a")
	r.sharePublish(0, 1, 2, 3, 4)
	a.expect(4, "0-3x1")
	r.shareCode(a.ack(0, shareRelease, shareReject), nil)

	clock.Advance(20 * time.Second)
	r.sharePublish(5)
	r.must(r.Tidy())
	r.shareEqual(r.shareOffsets(a.cl), [][2]int64{{5, 1}})
	// The member may finish what it holds, but what it gives back is gone.
	r.shareCode(a.ack(2, shareAccept, shareRelease), nil)
	a.expect(10, "5-5x1")
	r.must(r.Tidy())
	queue, err := r.native().Queue(shareQueue).Get(r.ctx)
	r.must(err)
	stats := queue.Stats
	r.shareEqual([]int64{stats.Ready, stats.Leased, stats.Dead, stats.Acked, stats.Dropped}, "[0 1 0 1 3]")
}

func TestKafkasGroupsShowInTheMetrics(t *testing.T) {
	r := startGroups(t)
	r.produce("first")
	r.produce("second")
	r.wantCode(r.commitCode(r.dialWire(), r.joinBilling("consumer", 1)), nil)
	r.want(r.gauge(`group_lag{group="billing",log="orders"}`), 3)

	r.shareLog("jobs", 1)
	a := r.joinShare("a")
	r.sharePublish(0, 1, 2)
	a.expect(10, "0-2x1")
	r.shareCode(a.ack(0, shareReject), nil)
	r.want(r.gauge(`queue_messages{queue="jobs~~share.g",state="dead"}`), 1)
	r.want(r.gauge(`queue_messages{queue="jobs~~share.g",state="leased"}`), 2)
	r.want(r.gauge(`queue_consumers{queue="jobs~~share.g"}`), 1)
	r.sharePublish(3, 4, 5)
	r.want(r.gauge(`share_group_lag{group="g",log="jobs"}`), 5)
}
