package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/internal/kmsgtest"
)

// This file has what an upgrade checks of the wide format, which the release cannot read.

const (
	wideLog = "wide"
	// wideBody is in every message that needs the wide format, and nowhere else.
	wideBody = "only a newer release may have this"
)

// wideWrite is one way to store something that needs the wide format.
type wideWrite struct {
	name string
	send func(ctx context.Context, through *node) error
}

func wideWrites() []wideWrite {
	return []wideWrite{{"a Kafka produce", produceWide}, {"a publish with a timestamp", publishWide}}
}

func publishWide(ctx context.Context, n *node) error {
	_, err := n.tandem.Log(wideLog).Publish(ctx, &client.Message{Body: []byte(wideBody), Timestamp: new(int64(7))})
	return err
}

func produceWide(ctx context.Context, n *node) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.kafka)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(maxWait))
	record := kmsg.Record{Value: []byte(wideBody), TimestampDelta64: 7}
	response, err := kmsgtest.Ask(conn, kmsgtest.Produce(kmsgtest.Anonymous(), wideLog, 0, record))
	if err != nil {
		return err
	}
	result := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	if result.ErrorMessage != nil {
		return fmt.Errorf("%w %s", kerr.ErrorForCode(result.ErrorCode), *result.ErrorMessage)
	}
	return kerr.ErrorForCode(result.ErrorCode)
}

// checkWideIsRefused tries each write through each new node, while some node is old.
func (u *upgrade) checkWideIsRefused(leader *node) {
	t := u.t
	for _, n := range u.nodes {
		if u.kindOf(n) == "old" {
			continue
		}
		for _, write := range wideWrites() {
			eventually(t, write.name+" is refused with its cure", func() error {
				err := write.send(t.Context(), n)
				switch {
				case err == nil:
					t.Fatalf("%s through %s is stored while a node is old", write.name, n.name)
				case !strings.Contains(err.Error(), "upgrade all nodes"):
					return err
				}
				t.Logf("%s through %s, under the %s %s: %v", write.name, n.name, u.kindOf(leader), leader.name, err)
				return nil
			})
		}
	}

	if stored := u.wideMessages(leader); stored != 0 {
		t.Errorf("the refused writes have left %d messages", stored)
	}
	for _, n := range u.nodes {
		if format := u.formatOf(n); format != "tandem data format 2" {
			t.Errorf("the refused writes have left %s with %q", n.name, format)
		}
	}
}

func (u *upgrade) formatOf(n *node) string {
	text, err := os.ReadFile(filepath.Join(n.data, "FORMAT"))
	check(u.t, err)
	line, _, _ := strings.Cut(string(text), "\n")
	return line
}

// wideMessages checks the messages of the wide log, and counts them.
func (u *upgrade) wideMessages(through *node) (count int) {
	u.repeat("read "+wideLog, func(ctx context.Context) error {
		count = 0
		for message, err := range through.tandem.Log(wideLog).Scan(ctx, client.ReadOptions{}) {
			if err != nil {
				return err
			}
			if string(message.Body) != wideBody || message.Timestamp == nil || *message.Timestamp != 7 {
				return fmt.Errorf("it has %+v", message)
			}
			count++
		}
		return nil
	})
	return count
}

func (u *upgrade) checkWideIsStored() {
	for _, n := range u.nodes {
		for _, write := range wideWrites() {
			eventually(u.t, write.name+" is stored", func() error { return write.send(u.t.Context(), n) })
		}
	}
	// A write whose outcome a failover has left unknown is repeated, so there may be more.
	if stored, want := u.wideMessages(u.settleWithin(0)), len(u.nodes)*len(wideWrites()); stored < want {
		u.t.Errorf("%d wide messages are stored, of %d", stored, want)
	}
}

// checkReleaseIsKeptOut takes one node back to the release: with its folder, with a backup, and with nothing.
func (u *upgrade) checkReleaseIsKeptOut() {
	t := u.t
	n := u.anyBut(u.settle())
	eventually(t, n.name+" has the wide format", func() error {
		if format := u.formatOf(n); format != "tandem data format 3" {
			return errors.New(format)
		}
		return nil
	})
	u.terminate(n)
	u.expectRefusal(n, n.data, n.argv[1:]...)
	u.expectRefusal(n, n.data, "check", "--data", n.data)

	dir := t.TempDir()
	backup := filepath.Join(dir, "backup")
	if output, err := command(t, dir, u.newBinary, "backup", "--data", n.data, backup).CombinedOutput(); err != nil {
		t.Fatalf("back up %s: %v\n%s", n.name, err, output)
	}
	u.expectRefusal(n, dir, "restore", backup, "--data", filepath.Join(dir, "restored"))

	u.joinAsRelease(n)
	n.argv[0] = u.newBinary
	u.start(n)
	u.awaitService(u.nodes...)
}

// expectRefusal runs the release, which must ask for a newer one and leave every file in a folder as it was.
func (u *upgrade) expectRefusal(n *node, folder string, args ...string) {
	before := u.filesIn(folder)
	cmd := command(u.t, n.dir, u.oldBinary, args...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	check(u.t, cmd.Start())
	overdue := time.AfterFunc(maxWait, func() { _ = cmd.Process.Kill() })
	defer overdue.Stop()
	if err := cmd.Wait(); err == nil || !strings.Contains(output.String(), "run a newer Tandem") {
		u.t.Fatalf("the release's %s has ended with %v:\n%s", args[0], cmd.ProcessState, &output)
	}
	if !maps.Equal(before, u.filesIn(folder)) {
		u.t.Errorf("the release's %s has changed the files in %s", args[0], folder)
	}
}

// filesIn returns the contents of all files below a folder, by path. It leaves out the zeros at their ends.
func (u *upgrade) filesIn(folder string) map[string]string {
	files := map[string]string{}
	check(u.t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(bytes.TrimRight(data, "\x00"))
		return err
	}))
	return files
}

// joinAsRelease starts the release on an empty folder. It must say that it is too old, and store nothing wide.
func (u *upgrade) joinAsRelease(n *node) {
	t := u.t
	check(t, os.RemoveAll(n.data))
	n.argv[0] = u.oldBinary
	u.note("start %s as the release, with an empty folder", n.name)
	n.launch()
	eventually(t, "the release says that it cannot follow", func() error {
		u.mergedLog.mu.Lock()
		defer u.mergedLog.mu.Unlock()
		at := slices.IndexFunc(u.mergedLog.lines, func(line string) bool {
			isTooOld := strings.Contains(line, "upgrade this node") || strings.Contains(line, "run a newer Tandem")
			return isTooOld && strings.HasPrefix(line, n.name)
		})
		if at < 0 {
			return errors.New("its log does not say so")
		}
		t.Log(u.mergedLog.lines[at])
		return nil
	})

	// The others go on without it.
	for _, other := range u.but(n) {
		eventually(t, "a wide publish is stored", func() error { return publishWide(t.Context(), other) })
	}
	u.awaitService(u.but(n)...)
	n.end(syscall.SIGKILL)
	for path, data := range u.filesIn(n.data) {
		// JetStream keeps its copy of the stream without reading it.
		if strings.Contains(data, wideBody) && !strings.Contains(path, "jetstream") {
			t.Errorf("the release has stored a wide message in %s", path)
		}
	}
}
