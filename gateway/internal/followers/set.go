// Package followers joins the queues that follow a log to their logs. Such a queue lets many consumers share a log's
// messages one by one, with leases, retries and dead letters; brokermode/follower.go has its rules. This package knows
// no protocol. It makes and removes followers (set.go), and gets messages for a consumer (fetch.go).
//
// The store's write lock guards all of it, except where a function says otherwise.
package followers

import (
	"iter"
	"maps"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// Follower is a queue with the log that it follows.
type Follower struct {
	*brokermode.Follower
	Log *logmode.Log
	// Kind and Group say whose it is; see core.FollowerName.
	Kind, Group string
}

// Partitions counts the log's partitions.
func (f *Follower) Partitions() int { return *f.Log.Settings.Partitions }

// Unread counts the log's offsets that have yet to come into the queue. Where the time to start from has not been
// looked up yet, that is all of them.
func (f *Follower) Unread() (count int64) {
	for partition := range f.Partitions() {
		_, end := f.Log.Readable(partition)
		count += max(0, end-f.Place(partition).Next)
	}
	return count
}

// Set is all the followers of one store.
type Set struct {
	store  *store.Store
	queues *brokermode.Engine
	limits *core.Limits
	byName btree.Map[string, *Follower]
	byLog  map[*logmode.Log]map[*Follower]struct{}
	// consumers counts the consumers that have been made, and so gives each a name of its own.
	consumers uint64

	// Removed, if set, is called for each follower that has been deleted.
	Removed func(*Follower)
}

// Open finds the followers among the queues.
func Open(
	tx *store.Tx, s *store.Store, logs *logmode.Engine, queues *brokermode.Engine, limits *core.Limits,
) (*Set, error) {
	set := &Set{store: s, queues: queues, limits: limits, byLog: map[*logmode.Log]map[*Follower]struct{}{}}
	for name, q := range queues.All {
		if !q.IsFollower() {
			continue
		}
		if err := set.load(tx, logs, q); err != nil {
			return nil, &store.LoadError{Noun: "queue", Name: name, Err: err}
		}
	}
	return set, nil
}

func (s *Set) load(tx *store.Tx, logs *logmode.Engine, q *brokermode.Queue) (err error) {
	log, kind, group, _ := core.SplitFollowerName(q.Name)
	f := &Follower{Kind: kind, Group: group}
	f.Log, err = logs.Find(log)
	if err != nil {
		return err
	}
	f.Follower, err = q.Follow(tx, f.Log, f.Partitions())
	if err != nil {
		return err
	}
	s.index(f)

	// A salvage may have cut the log short. It will give out those offsets again, and they must not be skipped.
	for i, partition := range f.Log.Describe().Stats.Partitions {
		if f.Place(i).Next > partition.Latest {
			f.Rewind(tx, i, partition.Latest)
		}
	}
	return nil
}

func (s *Set) index(f *Follower) {
	s.byName.Set(f.Queue().Name, f)
	if s.byLog[f.Log] == nil {
		s.byLog[f.Log] = map[*Follower]struct{}{}
	}
	s.byLog[f.Log][f] = struct{}{}
}

// All yields every follower, by the name of its queue.
func (s *Set) All(yield func(string, *Follower) bool) { s.byName.Scan(yield) }

// Of yields the followers of a log.
func (s *Set) Of(log *logmode.Log) iter.Seq[*Follower] { return maps.Keys(s.byLog[log]) }

// Find returns the follower whose queue has that name, or nil.
func (s *Set) Find(name string) *Follower {
	f, _ := s.byName.Get(name)
	return f
}

// Start says where a new follower begins in the log's partitions. The zero Start is the log's beginning, which is also
// where it begins in a partition that is added later.
type Start struct {
	Latest bool
	// Since, if it is not 0, is a time in Unix nanoseconds.
	Since int64
}

// Add makes a follower for a group that has none on that log.
func (s *Set) Add(
	tx *store.Tx, log *logmode.Log, kind, group string, settings api.QueueSettings, start Start,
) (*Follower, error) {
	if err := s.checkRoom(tx, log); err != nil {
		return nil, err
	}

	f := &Follower{Log: log, Kind: kind, Group: group}
	f.Follower = s.queues.AddFollower(tx, core.FollowerName(log.Name, kind, group), log, settings)
	s.index(f)
	const keysPerQueue = 16
	tx.Spend(keysPerQueue)
	for partition := range f.Partitions() {
		place := brokermode.Place{Since: start.Since}
		if start.Latest {
			_, place.Next = log.Readable(partition)
		}
		f.Seek(tx, partition, place)
	}
	return f, nil
}

// logPartitions bounds the partitions of one log's followers together, so that a token that may consume one wide log
// cannot use up core.FollowedPartitions.
const logPartitions = core.FollowedPartitions / 4

func (s *Set) checkRoom(tx *store.Tx, log *logmode.Log) error {
	partitions := *log.Settings.Partitions
	for each, followers := range s.byLog {
		partitions += len(followers) * *each.Settings.Partitions
	}
	tx.Spend(len(s.byLog) / 64)
	isFull := s.byName.Len() >= core.Followers || partitions > core.FollowedPartitions
	if isFull || len(s.byLog[log]) >= core.LogFollowers {
		return core.Errorf(core.Conflict, "at most %d queues may follow log %q, and %d with %d partitions all logs "+
			"together; delete the groups that are no longer used",
			core.LogFollowers, log.Name, core.Followers, core.FollowedPartitions)
	}
	followers := len(s.byLog[log]) + 1
	if followers*(*log.Settings.Partitions) > logPartitions {
		return core.Errorf(core.Conflict, "the queues that follow log %q may have %d partitions together; "+
			"delete the groups that are no longer used", log.Name, logPartitions)
	}
	return nil
}

// Remove deletes a follower with its messages.
func (s *Set) Remove(tx *store.Tx, f *Follower) {
	f.Queue().Delete(tx)
	s.byName.Delete(f.Queue().Name)
	delete(s.byLog[f.Log], f)
	if len(s.byLog[f.Log]) == 0 {
		delete(s.byLog, f.Log)
	}
	if s.Removed != nil {
		s.Removed(f)
	}
}

// RemoveAll deletes the followers of a log that is about to be deleted.
func (s *Set) RemoveAll(tx *store.Tx, log *logmode.Log) {
	for f := range s.byLog[log] {
		s.Remove(tx, f)
	}
}

// Trim has each follower drop some of the messages that its log has deleted. It takes the write lock itself.
func (s *Set) Trim() (err error) {
	from := ""
	for more := true; more && err == nil; {
		more = false
		_, err = s.store.Update(func(tx *store.Tx) error {
			s.byName.Ascend(from, func(name string, f *Follower) bool {
				from = name
				more = !tx.HasTime()
				if !more {
					f.Trim(tx)
				}
				return !more
			})
			return nil
		})
	}
	return err
}
