package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/backup"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

const (
	firstText      = "tandem data format 1\n"
	wideText       = "tandem data format 3\n"
	wideMemberText = "tandem data format 3\nrole: cluster node\n"
)

func expectFormatFile(t *testing.T, dir, want string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, schema.FormatFile))
	if string(text) != want {
		t.Fatalf("the FORMAT file has %q, %v; want %q", text, err, want)
	}
}

func (r *rig) widen() { r.do(func(tx *Tx) { r.must(tx.RequireFormat(WideFormat)) }) }

func TestTheFormatFileIsRaisedBeforeTheJournalHasAnythingNew(t *testing.T) {
	r := newRig(t)
	r.do(publish(1, "old"))
	r.restart()
	expectFormatFile(t, r.options.Dir, firstText)

	hold, ticket := r.holdSync(t, func(tx *Tx) { r.must(tx.RequireFormat(WideFormat)) })
	expectFormatFile(t, r.options.Dir, wideText)
	hold.Release()
	r.must(ticket.Wait())

	r.must(os.WriteFile(filepath.Join(r.options.Dir, schema.FormatFile), []byte(firstText), 0o600))
	r.crash()
	expectFormatFile(t, r.options.Dir, wideText)
	if r.Format() != WideFormat {
		t.Errorf("the format is %d after a crash", r.Format())
	}
}

func TestABackupHasTheFormatOfItsData(t *testing.T) {
	r := newRig(t)
	for _, want := range []string{firstText, wideText} {
		var file bytes.Buffer
		_, err := r.Backup(t.Context(), &file)
		r.must(err)
		_, err = backup.NewReader(bytes.NewReader(file.Bytes()), FormatVersion)
		if isRefused := err != nil; isRefused != (want == wideText) {
			t.Errorf("a reader of the first format says %v to a backup of %q", err, want)
		}

		reader, err := ReadBackup(&file)
		r.must(err)
		restored := t.TempDir()
		r.must(reader.Restore(t.Context(), restored, nil))
		expectFormatFile(t, restored, want)
		r.widen()
	}
}

// follower is a Replicator that applies each entry to one other store.
type follower struct {
	*rig
	at      Applied
	refusal error
}

func (f *follower) Commit(effects []byte) (Applied, error) {
	f.at.Seq++
	ticket, err := f.Apply(bytes.Clone(effects), f.at)
	return f.at, errors.Join(err, ticket.Wait())
}

func (f *follower) Admit() error          { return nil }
func (f *follower) CheckFormat(int) error { return f.refusal }

func TestTheFormatReachesFollowersAndSnapshotsOnceAllNodesCanReadIt(t *testing.T) {
	asMember := func(o *Options) { o.Member = true }
	leader := newRig(t, asMember)
	other := &follower{rig: newRig(t, asMember), at: Applied{Cluster: 1}, refusal: errors.New("a node is old")}
	leader.must(leader.Join(other.at), other.Join(other.at))
	leader.Lead(other)
	if err := leader.RequireFormat(WideFormat); !errors.Is(err, other.refusal) {
		t.Fatalf("got %v while a node is old", err)
	}
	leader.do(put(1, "old"))
	expectFormatFile(t, leader.options.Dir, "tandem data format 2\n")

	other.refusal = nil
	leader.widen()
	expectFormatFile(t, leader.options.Dir, wideMemberText)
	expectFormatFile(t, other.options.Dir, wideMemberText)

	var snapshot bytes.Buffer
	leader.must(leader.Send(t.Context(), &snapshot))
	wiped := t.TempDir()
	home, err := EnterHome(wiped, "n3")
	leader.must(err)
	defer home.Close()
	_, err = home.Receive(t.Context(), &snapshot)
	leader.must(err, home.Replace(false))
	expectFormatFile(t, wiped, wideMemberText)

	other.must(other.Close())
	other.options.Member = false
	other.expectRefusal("it belongs to a cluster")
}
