package e2e

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	streamBlocks = `/streams/[^/]+/msgs/\d+\.blk$`
	raftBlocks   = `/_js_/[^/]+/msgs/\d+\.blk$`
)

// wipe starts the empty node at once, so that it takes part in any election that its loss causes.
func (tr *trial) wipe(victim *node) {
	tr.amidCalls(func() { tr.kill(victim) })
	check(tr.t, os.RemoveAll(victim.data))
	tr.start(victim)
	tr.relyOn(victim)
}

// wipeAheadOfFollower leaves two nodes up that both lack confirmed writes. They must wait for the third.
func (tr *trial) wipeAheadOfFollower(leader *node) {
	behind := tr.anyBut(leader)
	wiped := tr.anyBut(behind)
	tr.leaveBehind(behind)
	tr.amidCalls(func() { tr.kill(tr.but(behind)...) })
	check(tr.t, os.RemoveAll(wiped.data))
	tr.start(wiped, behind)
	time.Sleep(electionTime)
	tr.start(tr.third(wiped, behind))
}

func (tr *trial) damageStream(victim *node) { tr.damage(victim, streamBlocks) }

func (tr *trial) damageAnyFile(*node) { tr.damage(tr.anyBut(nil), ".") }

func (tr *trial) damage(victim *node, pattern string) {
	// JetStream checks more of its files after a kill than after a tidy stop.
	tr.amidCalls(func() {
		if tr.random.IntN(2) == 0 {
			tr.kill(victim)
		} else {
			tr.terminate(victim)
		}
	})
	tr.flip(victim, pattern, nil)
	tr.start(victim)
	tr.relyOn(victim)
}

// damageAheadOfFollower makes a node catch up from a stream that has lost a message which it needs.
// The stream's node stops tidily, since after a kill JetStream would write the message anew from its Raft log.
func (tr *trial) damageAheadOfFollower(leader *node) {
	behind := tr.anyBut(leader)
	damaged := tr.third(leader, behind)
	tr.leaveBehind(behind)
	mark := tr.mark(leader)
	tr.amidCalls(func() { tr.kill(leader) })
	tr.terminate(damaged)
	tr.flip(damaged, streamBlocks, mark)
	tr.start(damaged, behind)
	tr.awaitService(damaged, behind)
	tr.start(leader)
}

// damageRaftLogAheadOfFollower leaves two nodes up whose Raft logs both lack a confirmed write,
// and one so fresh that it is in no store but the absent leader's.
func (tr *trial) damageRaftLogAheadOfFollower(leader *node) {
	behind := tr.anyBut(leader)
	damaged := tr.third(leader, behind)
	tr.leaveBehind(behind)
	var mark []byte
	tr.amidCalls(func() {
		mark = tr.mark(leader)
		tr.awaitWrite(leader)
		tr.kill(leader, damaged)
	})
	tr.flip(damaged, raftBlocks, mark)
	tr.start(damaged, behind)
	time.Sleep(electionTime)
	tr.start(leader)
}

// mark stores a message, and returns the bytes by which to find it in a file.
func (tr *trial) mark(leader *node) []byte {
	mark := []byte(rand.Text())
	eventually(tr.t, "the mark is stored", func() error {
		marks := leader.tandem.Log("marks")
		_, err := marks.Put(tr.t.Context(), client.LogSettings{})
		if err == nil {
			_, err = marks.Publish(tr.t.Context(), &client.Message{Body: mark})
		}
		return err
	})
	return mark
}

// flip inverts one byte in a JetStream file whose path matches: the first of mark, or without one any.
func (tr *trial) flip(victim *node, pattern string, mark []byte) {
	var paths []string
	wanted, contents := regexp.MustCompile(pattern), map[string][]byte{}
	check(
		tr.t,
		filepath.WalkDir(
			filepath.Join(victim.data, "cluster", "jetstream"),
			func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() || !wanted.MatchString(path) {
					return err
				}
				contents[path], err = os.ReadFile(path)
				if len(contents[path]) > 0 && bytes.Contains(contents[path], mark) {
					paths = append(paths, path)
				}
				return err
			},
		),
	)
	if len(paths) == 0 {
		tr.t.Fatalf("%s has no JetStream file like %s with %q in it", victim.name, pattern, mark)
	}
	path := paths[tr.random.IntN(len(paths))]
	content := contents[path]
	at := tr.random.IntN(len(content))
	if mark != nil {
		at = bytes.Index(content, mark)
	}
	content[at] ^= 0xff
	check(tr.t, os.WriteFile(path, content, 0o600))
	tr.note("flipped byte %d of %d in %s", at, len(content), strings.TrimPrefix(path, victim.data))
}

// relyOn shows that a restored node counts toward the majority again, by doing without another.
func (tr *trial) relyOn(restored *node) {
	tr.awaitService(tr.nodes...)
	other := tr.settle()
	if other == restored {
		other = tr.anyBut(restored)
	}
	tr.crash(tr.third(restored, other))
}
