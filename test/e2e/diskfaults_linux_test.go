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
func (fr *faultRun) wipe(victim *node) {
	fr.duringCalls(func() { fr.kill(victim) })
	check(fr.t, os.RemoveAll(victim.data))
	fr.start(victim)
	fr.relyOn(victim)
}

// wipeAheadOfFollower leaves two nodes up that both lack confirmed writes. They must wait for the third.
func (fr *faultRun) wipeAheadOfFollower(leader *node) {
	behind := fr.anyBut(leader)
	wiped := fr.anyBut(behind)
	fr.leaveBehind(behind)
	fr.duringCalls(func() { fr.kill(fr.but(behind)...) })
	check(fr.t, os.RemoveAll(wiped.data))
	fr.start(wiped, behind)
	time.Sleep(electionTime)
	fr.start(fr.third(wiped, behind))
}

func (fr *faultRun) damageStream(victim *node) { fr.damage(victim, streamBlocks) }

func (fr *faultRun) damageAnyFile(*node) { fr.damage(fr.anyBut(nil), ".") }

func (fr *faultRun) damage(victim *node, pattern string) {
	// JetStream checks more of its files after a kill than after a tidy stop.
	fr.duringCalls(func() {
		if fr.random.IntN(2) == 0 {
			fr.kill(victim)
		} else {
			fr.terminate(victim)
		}
	})
	fr.flip(victim, pattern, nil)
	fr.start(victim)
	fr.relyOn(victim)
}

// damageAheadOfFollower makes a node catch up from a stream that has lost a message which it needs.
// The stream's node stops tidily, since after a kill JetStream would write the message anew from its Raft log.
func (fr *faultRun) damageAheadOfFollower(leader *node) {
	behind := fr.anyBut(leader)
	damaged := fr.third(leader, behind)
	fr.leaveBehind(behind)
	mark := fr.mark(leader)
	fr.duringCalls(func() { fr.kill(leader) })
	fr.terminate(damaged)
	fr.flip(damaged, streamBlocks, mark)
	fr.start(damaged, behind)
	fr.awaitService(damaged, behind)
	fr.start(leader)
}

// damageRaftLogAheadOfFollower leaves two nodes up whose Raft logs both lack a confirmed write,
// and one so fresh that it is in no store but the absent leader's.
func (fr *faultRun) damageRaftLogAheadOfFollower(leader *node) {
	behind := fr.anyBut(leader)
	damaged := fr.third(leader, behind)
	fr.leaveBehind(behind)
	var mark []byte
	fr.duringCalls(func() {
		mark = fr.mark(leader)
		fr.awaitWrite(leader)
		fr.kill(leader, damaged)
	})
	fr.flip(damaged, raftBlocks, mark)
	fr.start(damaged, behind)
	time.Sleep(electionTime)
	fr.start(leader)
}

// mark stores a message, and returns the bytes by which to find it in a file.
func (fr *faultRun) mark(leader *node) []byte {
	mark := []byte(rand.Text())
	eventually(fr.t, "the mark is stored", func() error {
		marks := leader.tandem.Log("marks")
		_, err := marks.Put(fr.t.Context(), client.LogSettings{})
		if err == nil {
			_, err = marks.Publish(fr.t.Context(), &client.Message{Body: mark})
		}
		return err
	})
	return mark
}

// flip inverts one byte in a JetStream file whose path matches: the first of mark, or without one any.
func (fr *faultRun) flip(victim *node, pattern string, mark []byte) {
	var paths []string
	wanted, contents := regexp.MustCompile(pattern), map[string][]byte{}
	check(
		fr.t,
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
		fr.t.Fatalf("%s has no JetStream file like %s with %q in it", victim.name, pattern, mark)
	}
	path := paths[fr.random.IntN(len(paths))]
	content := contents[path]
	at := fr.random.IntN(len(content))
	if mark != nil {
		at = bytes.Index(content, mark)
	}
	content[at] ^= 0xff
	check(fr.t, os.WriteFile(path, content, 0o600))
	fr.note("flipped byte %d of %d in %s", at, len(content), strings.TrimPrefix(path, victim.data))
}

// relyOn shows that a restored node counts toward the majority again, by doing without another.
func (fr *faultRun) relyOn(restored *node) {
	fr.awaitService(fr.nodes...)
	other := fr.settle()
	if other == restored {
		other = fr.anyBut(restored)
	}
	fr.crash(fr.third(restored, other))
}
