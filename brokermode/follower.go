package brokermode

import (
	"math"
	"reflect"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A follower is a queue that holds a log's messages while one group of consumers works on them. The log is its backlog.
// A message comes into the queue only at its first delivery, in the journal entry that leases it and moves the
// partition's place past it. So it comes once, and the queue never runs ahead of its consumers. From then on it is a
// queued message like any other, whose record is the log's own copy. It keeps its partition, offset and time.
//
// The queue is a follower because of its name (core.FollowerName), and only [Follower] can add messages to it, lease
// them or settle them. Publishes, receives and receipts from elsewhere do not reach it. A peek, a redrive and a purge
// do, since a follower keeps no count of its own that they could falsify.
//
// A message is void once the log has deleted it, or its partition's place has been moved by a seek. It is then never
// leased again, and followertrim.go removes it in the background.

// tablePlaces has a follower's place in each partition of its log. A partition without a key is at offset 0.
const tablePlaces store.Table = 0x2c

// origin says where in the log a parcel's messages come from. It never changes, so parcels may share one.
type origin struct {
	partition int
	// shift is a message's offset minus its seq.
	shift int64
}

func (p *parcel) offsetOf(m message) int64 { return m.seq + p.origin.shift }

// FollowedLog is what a follower must know of its log, under the write lock.
type FollowedLog interface {
	// Readable returns a partition's earliest offset, and the offset up to which it may be read.
	Readable(partition int) (earliest, end int64)
}

// Place is where a follower goes on in one partition.
type Place struct {
	// Next is the first offset that has not come into the queue.
	Next int64
	// Since, if it is not 0, is the time at which to start. Next is then not known yet.
	Since int64
}

// followed is what a follower keeps of one partition.
type followed struct {
	Place
	// voidBelow is the queue's next seq at the last seek.
	voidBelow int64
	// lowest is at most the offset of any message in the queue, and is negative if some may be void whatever their
	// offset. seen is what lowest will be when the trim that is under way ends. Neither is stored.
	lowest, seen int64
}

// Follower is the side of a queue that follows a log. Use it under the write lock.
type Follower struct {
	queue *Queue
	log   FollowedLog
	// partitions has those that have been used. The others are at offset 0.
	partitions map[int]*followed
	// trimming is what is left of the trim that is under way.
	trimming []section
}

func isFollowerName(name string) bool {
	_, _, _, ok := core.SplitFollowerName(name)
	return ok
}

// IsFollower reports whether the queue follows a log.
func (q *Queue) IsFollower() bool { return q.follower != nil }

// errFollower refuses what only the follower's own group may do.
func errFollower(name, cure string) error {
	log, kind, group, _ := core.SplitFollowerName(name)
	return core.Errorf(core.Conflict, "queue %q follows log %q for the %s group %q; %s", name, log, kind, group, cure)
}

// AddFollower makes an empty follower, which starts at offset 0. The name must be a follower's that is not taken.
func (e *Engine) AddFollower(tx *store.Tx, name string, log FollowedLog, settings api.QueueSettings) *Follower {
	settings.MaxMessages = new(int64(core.FollowerMessages))
	settings.Backoff = api.Backoff{Min: new(api.Duration(0)), Max: new(api.Duration(0))}
	settings = settings.WithDefaults()
	q := e.newQueue(tx, e.queues.Define(tx, name, settings))
	q.follower.log = log
	q.follower.store(tx, settings)
	return q.follower
}

// Follow joins a follower that has been loaded to its log, which has that many partitions.
func (q *Queue) Follow(tx *store.Tx, log FollowedLog, partitions int) (f *Follower, err error) {
	f = q.follower
	f.log = log
	for partition := range partitions {
		value := tx.Get(store.Key(q.ID, partition, tablePlaces))
		if value == nil {
			continue
		}
		d := core.Decode(value)
		at := &followed{Place: Place{Next: d.Int(), Since: d.Int()}, voidBelow: d.Int(), lowest: -1}
		if !d.OK() {
			return nil, store.Damagef("its place in partition %d is damaged", partition)
		}
		f.partitions[partition] = at
	}
	return f, nil
}

// Queue returns the follower's queue.
func (f *Follower) Queue() *Queue { return f.queue }

// Configure sets the length of new leases, and how many deliveries a message may have.
func (f *Follower) Configure(tx *store.Tx, lease api.Duration, maxAttempts int) {
	settings := f.queue.Settings
	if *settings.Lease != lease || *settings.MaxAttempts != maxAttempts {
		settings.Lease = &lease
		settings.MaxAttempts = &maxAttempts
		f.store(tx, settings)
	}
}

func (f *Follower) store(tx *store.Tx, settings api.QueueSettings) {
	q := f.queue
	storable, err := q.engine.queues.Check(settings)
	tx.Must(err) // they hold no text of a user's
	q.configure(tx, settings)
	q.engine.queues.Put(tx, q.Definition, storable, q)
}

// checkFollowerEdit refuses to make a follower, or to change what its group relies on. q is nil for a new queue.
func checkFollowerEdit(name string, q *Queue, settings api.QueueSettings) error {
	if q == nil {
		return core.Errorf(core.Invalid, "%s is the name of a queue that follows a log, "+
			"which only the server makes; choose a name without ~~", core.Quote(name))
	}
	settings.Paused = q.Settings.Paused
	settings.DeadTTL = q.Settings.DeadTTL
	if !reflect.DeepEqual(settings, q.Settings) {
		return errFollower(name, `change only "paused" and "dead_ttl" here, and the rest in the group's configs`)
	}
	return nil
}

// Place returns where the follower goes on in a partition. That is never before the log's start.
func (f *Follower) Place(partition int) (place Place) {
	if at := f.partitions[partition]; at != nil {
		place = at.Place
	}
	earliest, _ := f.log.Readable(partition)
	place.Next = max(place.Next, earliest)
	return place
}

// Seek makes the follower go on from another place, and forget the partition's messages, even the dead ones.
func (f *Follower) Seek(tx *store.Tx, partition int, to Place) {
	if f.partitions[partition] == nil && to == (Place{}) {
		return
	}
	at := f.partition(partition)
	at.voidBelow = f.queue.nextSeq
	at.lowest, at.seen = -1, -1
	f.move(tx, partition, to)
	f.queue.markDirty(tx) // which wakes its consumers
}

// Rewind moves a partition's place back to an offset, and keeps the messages that the queue has.
func (f *Follower) Rewind(tx *store.Tx, partition int, offset int64) {
	f.move(tx, partition, Place{Next: offset})
}

func (f *Follower) partition(index int) *followed {
	at := f.partitions[index]
	if at == nil {
		at = &followed{lowest: math.MaxInt64, seen: math.MaxInt64}
		f.partitions[index] = at
	}
	return at
}

func (f *Follower) move(tx *store.Tx, partition int, to Place) {
	at := f.partition(partition)
	at.Place = to
	value := core.AppendUvarints(nil, uint64(at.Next), uint64(at.Since), uint64(at.voidBelow))
	tx.Put(store.Key(f.queue.ID, partition, tablePlaces), value)
	tx.Spend(1)
}
