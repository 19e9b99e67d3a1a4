package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// listing describes all that a change to a folder would show in.
func listing(t *testing.T, dir string) string {
	var all strings.Builder
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&all, path, info.Size(), info.ModTime())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func onRealDisk(o *Options) { o.FS = nil }

func TestUnknownFormatIsRefusedUntouched(t *testing.T) {
	r := newRig(t, onRealDisk)
	r.do(publish(1, "body"))
	r.must(r.Close())
	path := filepath.Join(r.options.Dir, schema.FormatFile)
	for text, words := range map[string]string{
		fmt.Sprintf(schema.FormatText, NewestFormat+1): "run a newer Tandem",
		"something else": "does not name a format version",
		"":               "no FORMAT file",
	} {
		r.must(os.WriteFile(path, []byte(text), 0o600))
		if text == "" {
			r.must(os.Remove(path))
		}
		before := listing(t, r.options.Dir)
		r.expectRefusal(words)
		if after := listing(t, r.options.Dir); after != before {
			t.Errorf("the folder went from\n%sto\n%s", before, after)
		}
	}
}

func TestLockedFolderIsRefusedUntouched(t *testing.T) {
	r := newRig(t, onRealDisk)
	r.do(publish(1, "before"))
	before := listing(t, r.options.Dir)
	r.expectRefusal("another Tandem is using it")
	if after := listing(t, r.options.Dir); after != before {
		t.Errorf("the folder went from\n%sto\n%s", before, after)
	}
	r.do(publish(2, "after"))
	r.restart()
	r.expect(bodyTable, map[int]string{1: "before", 2: "after"})
}

func TestRealDiskRecoversAndFreesSegments(t *testing.T) {
	r := newRig(t, onRealDisk, smallSegments, func(o *Options) { o.Dir = filepath.Join(o.Dir, "not", "yet") })
	want := r.fill(40)
	r.kill()
	r.open()
	r.thin(want, 10)
	r.must(r.Reclaim())
	if _, err := os.Stat(r.segments.Path(1)); !os.IsNotExist(err) {
		t.Errorf("the first segment is still there: %v", err)
	}
	r.restart()
	r.expect(bodyTable, want)
}
