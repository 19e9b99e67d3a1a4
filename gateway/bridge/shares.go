package bridge

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/gateway/internal/shares"
	"github.com/tandem-mq/tandem/logmode"
)

// loadShares loads the queues that follow a log and the share groups, and introduces the two coordinators of groups to
// each other, since their groups share one set of ids and configs.
func (b *Bridge) loadShares(tx *store.Tx) (err error) {
	b.Followers, err = followers.Open(tx, b.Store, b.Logs, b.Queues, b.Limits)
	if err != nil {
		return err
	}
	b.Shares, err = shares.Open(tx, b.Store, b.Logs, b.Followers, b.Groups, b.Limits)
	if err != nil {
		return err
	}
	b.Followers.Removed = func(f *followers.Follower) {
		b.sweeps.remove(f.Queue().ID)
		b.Shares.Forget(f)
	}
	b.Groups.IsTaken = b.Shares.Has
	b.Groups.Config = b.Shares.Config
	return nil
}

// deleteFollower makes a group forget a log. No binding, feed or transaction can refer to such a queue.
func (b *Bridge) deleteFollower(tx *store.Tx, name string) (*api.Deleted, error) {
	f := b.Followers.Find(name)
	if err := b.Shares.CheckUnused(f); err != nil {
		return nil, err
	}
	b.Followers.Remove(tx, f)
	return &api.Deleted{Deleted: name}, nil
}

// isShared reports whether a member of a share group subscribes to the log.
func (b *Bridge) isShared(l *logmode.Log) bool {
	for f := range b.Followers.Of(l) {
		if b.Shares.CheckUnused(f) != nil {
			return true
		}
	}
	return false
}
