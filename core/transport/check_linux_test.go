package transport

import (
	"encoding/binary"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/internal/porttest"
)

// realRaftBlock starts nodes until a Raft log has more than one record, and returns its path within the folder.
func realRaftBlock(t *testing.T) (path string, block []byte) {
	var dirs []string
	routes := []string{porttest.Reserve(t), porttest.Reserve(t), porttest.Reserve(t)}
	for i, name := range []string{"a", "b", "c"} {
		dirs = append(dirs, t.TempDir())
		s, err := Start(Options{
			Address:    "127.0.0.1:0",
			MaxPayload: 1 << 20,
			Logger:     slog.New(slog.DiscardHandler),
			Cluster: &Cluster{
				Node:    name,
				Address: routes[i],
				Peers:   routes,
				Secret:  "the-secret-of-this-test",
				Dir:     dirs[i],
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for _, dir := range dirs {
			paths, _ := filepath.Glob(filepath.Join(dir, "jetstream/*/_js_/*/msgs/*.blk"))
			for _, path := range paths {
				block, _ := os.ReadFile(path)
				if len(block) > recordHeadBytes && len(block) > int(binary.LittleEndian.Uint32(block)) {
					return strings.TrimPrefix(path, dir), block
				}
			}
		}
	}
	t.Fatal("JetStream keeps no Raft log where it is looked for")
	return "", nil
}

// The block is JetStream's own, so this fails if its format changes.
func TestEveryFlippedByteOfARaftLogIsFoundAndATornTailIsNoDamage(t *testing.T) {
	path, block := realRaftBlock(t)
	copied := &Cluster{Dir: t.TempDir()}
	path = filepath.Join(copied.Dir, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	verify := func(content []byte) error {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return copied.checkRaftLogs()
	}
	for at := range block {
		if err := verify(block[:at+1]); err != nil {
			t.Fatalf("the first %d bytes of %d: %v", at+1, len(block), err)
		}
		flipped := slices.Clone(block)
		flipped[at] ^= 0xff
		if verify(flipped) == nil {
			t.Fatalf("a flip of byte %d of %d is not found", at, len(block))
		}
	}
}
