package groups

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/seedtest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

func TestMain(m *testing.M) { seedtest.Main(m, 8, 120) }

const (
	groupName        = "g"
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
)

// token may consume and manage the names that it lists.
type token struct {
	name  string
	names []string
}

var admin = &token{name: "admin"}

func (t *token) Token() string                  { return t.name }
func (t *token) IsAdmin() bool                  { return t == admin }
func (t *token) CheckPublish(name string) error { return t.CheckView(name) }
func (t *token) CheckConsume(name string) error { return t.CheckView(name) }
func (t *token) CheckManage(name string) error  { return t.CheckView(name) }

func (t *token) CheckView(name string) error {
	if t == admin || slices.Contains(t.names, name) {
		return nil
	}
	return core.Errorf(core.Forbidden, "not allowed")
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig is a coordinator on a real store, with the logs "a" of four partitions and "b" of two. Its timers run only when
// the test passes time.
type rig struct {
	failer
	*Coordinator
	caller *token
	dir    string
	clock  *clocktest.Clock
	disk   *storetest.Disk
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := startRig(t, t.TempDir())
	t.Cleanup(r.stop)
	return r
}

func startRig(t failer, dir string) *rig {
	r := &rig{failer: t, caller: admin, dir: dir, clock: clocktest.New(), disk: storetest.NewDisk()}
	r.start()
	r.putLog("a", 4)
	r.putLog("b", 2)
	return r
}

func (r *rig) start() {
	s, err := store.Open(store.Options{Dir: r.dir, Clock: r.clock, FS: r.disk})
	r.must(err)
	r.must(s.Do(func(tx *store.Tx) error {
		limits := new(core.DefaultLimits())
		logs, err := logmode.Open(tx, s, limits)
		if err == nil {
			r.Coordinator, err = Open(tx, s, logs, limits)
		}
		return err
	}))
}

func (r *rig) stop() { r.must(r.store.Close()) }

func (r *rig) restart() {
	r.stop()
	r.start()
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

func (r *rig) locked(change func(*store.Tx)) {
	r.Helper()
	r.must(r.store.Do(func(tx *store.Tx) error {
		change(tx)
		return nil
	}))
}

// run calls one of the coordinator's operations as the rig's caller.
func run[R, A any](r *rig, operation func(*store.Tx, protoapi.Caller, *R) (*A, error), request *R) (a *A, err error) {
	r.locked(func(tx *store.Tx) { a, err = operation(tx, r.caller, request) })
	return a, err
}

func (r *rig) pass(d time.Duration) {
	r.clock.Advance(d)
	r.locked(func(tx *store.Tx) { r.Tick(tx) })
}

func (r *rig) wantReason(err error, want reason.Reason) {
	r.Helper()
	if err == nil || reason.Of(core.AsError(err)) != want {
		r.Fatalf("got the error %v, want one for the reason %q", err, want)
	}
}

func (r *rig) want(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %v, want %v", got, want)
	}
}

func (r *rig) putLog(name string, partitions int) {
	edit := &api.LogEdit{}
	r.must(api.Bind(fmt.Appendf(nil, `{"partitions":%d}`, partitions), edit, r.limits))
	edit.Name = name
	r.must(r.store.Do(func(tx *store.Tx) error {
		_, err := r.logs.Put(tx, edit)
		return err
	}))
}

func (r *rig) deleteLog(name string) {
	r.locked(func(tx *store.Tx) {
		if l, err := r.logs.Find(name); err == nil {
			l.Delete(tx)
		}
	})
}

func (r *rig) describe() *protoapi.GroupDescription {
	r.Helper()
	described, err := run(r, r.Describe, &protoapi.GroupRequest{Group: groupName})
	r.must(err)
	return described
}

func nativeTarget(log string) api.GroupTarget {
	return api.GroupTarget{Target: api.Target{Name: log}, Group: groupName}
}

func (r *rig) nativeGroup(log string) (described *api.Group, err error) {
	r.locked(func(tx *store.Tx) { described, err = r.logs.GetGroup(tx, new(nativeTarget(log))) })
	return described, err
}

var anybody = protoapi.GroupMember{Group: groupName, Generation: protoapi.NoGeneration}

func (r *rig) commit(who protoapi.GroupMember, log string, partition int, offset int64) error {
	offsets := []protoapi.GroupOffset{{Log: log, Partition: partition, Offset: offset, LeaderEpoch: -1}}
	outcomes, err := run(r, r.CommitOffsets, &protoapi.CommitOffsetsRequest{Member: who, Offsets: offsets})
	if err == nil && outcomes.Errs[0] != nil {
		return outcomes.Errs[0]
	}
	return err
}

func (r *rig) leave(id string) error {
	request := &protoapi.LeaveGroupRequest{Group: groupName, Members: []protoapi.GroupMember{{ID: id}}}
	outcomes, err := run(r, r.Leave, request)
	if err == nil && outcomes.Errs[0] != nil {
		return outcomes.Errs[0]
	}
	return err
}

// wantNothingHeld checks that a coordinator without members holds no memory and no sessions for them.
func (r *rig) wantNothingHeld() {
	r.Helper()
	_, _, hasSession := r.sessions.First()
	if r.bytes != 0 || hasSession {
		r.Fatalf("%d bytes are still held, and a session: %v", r.bytes, hasSession)
	}
}
