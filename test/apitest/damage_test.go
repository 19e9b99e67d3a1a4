package apitest

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// location is where a message lies.
type location struct {
	name              string
	partition, number int64
}

// history is a folder as a crash left it, and a record of what it must hold.
type history struct {
	files map[string][]byte
	// live has each message's value, and gone those that were acked.
	live, gone map[location]string
}

// filesOf leaves out all but a few of the zeros that files are padded with.
func (w *world) filesOf(dir string) map[string][]byte {
	files := map[string][]byte{}
	w.must(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "BALLAST" {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = bytes.Clone(data[:min(len(data), len(bytes.TrimRight(data, "\x00"))+64)])
		return err
	}))
	return files
}

// makeHistory spreads logs and queues of each kind over tables, a write-ahead log, and entries that no checkpoint
// covers.
func (c *caller) makeHistory() history {
	h := history{live: map[location]string{}, gone: map[location]string{}}
	c.do("logs.put", "junk", "")
	c.do("logs.put", "a", `{"partitions":2}`)
	c.do("logs.put", "z", `{"compression":"zstd","index_keys":true}`)
	c.do("queues.put", "q", "")
	c.do("queues.put", "o", `{"ordered":true}`)
	c.do("exchanges.put", "x", "")
	c.bind("x", "toLog", `{"to":{"log":"a"}}`)
	c.bind("x", "toQueue", `{"to":{"queue":"q"}}`)
	c.curl("POST /v1/logs/junk/messages", strings.Repeat("x", 20<<10)).ok()
	c.do("logs.delete", "junk", "")
	made := 0
	work := func(rounds int) {
		for range rounds {
			targets := [][2]string{{"logs", "a"}, {"logs", "z"}, {"queues", "q"}, {"queues", "o"}, {"exchanges", "x"}}
			for _, target := range targets {
				first := made
				value := func(i int) string { return quoted(fmt.Sprint(first+i, strings.Repeat("~", 150))) }
				results := c.do(target[0]+".batch", target[1], batchOf(4, func(i int) string {
					return fmt.Sprintf(`{"id":"m%d","key":"k%d","value":%s}`, first+i, i%3, value(i))
				})).at("results").Array()
				for i, result := range results {
					places := result.Get("routed").Array()
					if len(places) == 0 {
						places = append(places, result)
					}
					for _, place := range places {
						name := place.Get("log").String() + place.Get("queue").String()
						if name == "" {
							name = target[1]
						}
						position := place.Get("offset").Int() + place.Get("seq").Int()
						h.live[location{name, place.Get("partition").Int(), position}] = value(i)
					}
				}
				made += len(results)
			}
			for _, queue := range []string{"q", "o"} {
				received := c.do("queues.receive", queue, `{"max":2}`)
				c.do("queues.ack", queue, received.receipts(0))
				c.do("queues.nack", queue, with(received.receipts(1), "release", "true"))
				at := location{name: queue, number: received.at("messages.0.seq").Int()}
				h.gone[at] = h.live[at]
				delete(h.live, at)
			}
		}
	}
	work(12)
	c.must(c.server.Tidy())
	c.restart()
	work(4)
	held := with(with(c.do("queues.receive", "q", `{"max":1}`).receipts(), "op", `"ack"`), "queue", `"q"`)
	c.do("transactions.run", "", `{"id":"t","prepare":true,"ops":[`+held+`]}`)
	c.must(c.server.Tidy())
	work(4)
	h.files = c.filesOf(c.server.Config.Data)
	return h
}

// damagedFolder is a copy of a history's files, for a test to damage.
type damagedFolder struct {
	files  map[string][]byte
	random *rand.Rand
}

func (w damagedFolder) named(suffix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.files)),
		func(path string) bool { return !strings.HasSuffix(path, suffix) })
}

func (w damagedFolder) pick(paths []string) string { return paths[w.random.IntN(len(paths))] }

// old and recent are segments behind the checkpoint, and those that a start replays.
func (w damagedFolder) old() string    { all := w.named(".seg"); return w.pick(all[:len(all)-3]) }
func (w damagedFolder) recent() string { all := w.named(".seg"); return w.pick(all[len(all)-2:]) }

func (w damagedFolder) flipAt(path string, at int) {
	w.files[path] = bytes.Clone(w.files[path])
	w.files[path][at] ^= 1 << w.random.IntN(8)
}

func (w damagedFolder) flip(path string) { w.flipAt(path, w.random.IntN(w.length(path))) }

func (w damagedFolder) length(path string) int { return len(bytes.TrimRight(w.files[path], "\x00")) }

func (w damagedFolder) cut(path string) {
	w.files[path] = w.files[path][:w.random.IntN(w.length(path))]
}

// flipEntry hits the header of one of a segment's entries, but not of its last.
func (w damagedFolder) flipEntry(path string) {
	pieces := bytes.Split(w.files[path], []byte("\xf7TDE"))
	w.flipAt(path, len(bytes.Join(pieces[:1+w.random.IntN(len(pieces)-2)], []byte("1234")))+20)
}

func (w damagedFolder) remove(paths ...string) {
	for _, path := range paths {
		delete(w.files, path)
	}
}

func (w damagedFolder) writeTo(dir string) error {
	for path, data := range w.files {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
