package campaign

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core/store/storetest"
	"github.com/tandem-mq/tandem/server"
)

const (
	adminToken      = "the-admin-of-the-campaign"
	clientsInWorld  = 3
	stepsInRound    = 12
	faultsInWorld   = 25
	diskBytes       = 1 << 40
	tornTailWarning = "half-written last entry"
)

// world is one server, its disk and clock, and its clients.
type world struct {
	random  *rand.Rand
	tally   *tally
	clock   *clock
	clients []*client
	// sent has every message that was ever drawn, by uid.
	sent sync.Map
	// producerIDs has every one that was given out.
	producerIDs sync.Map

	root, folder string
	folders      int
	segmentBytes int64
	disk         *storetest.Disk
	server       *server.Server
	log          serverLog
	// atCut is Badger's folder as it was when the power went, and copies has it as of the latest stops.
	atCut  image
	copies []image

	// errors are the kinds of error that the round's fault can cause, and sawFull says that a client got disk_full.
	errors    []string
	sawFull   atomic.Bool
	isDamaged bool
	struck    int
	history   []string
}

func newWorld(seed uint64, number int, root string, t *tally) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, uint64(number))), tally: t, clock: newClock(), root: root}
	w.segmentBytes = oneOf[int64](w.random, 4<<10, 16<<10, 64<<10)
	for i := range clientsInWorld {
		c := &client{
			world:  w,
			name:   fmt.Sprint("c", i),
			random: rand.New(rand.NewPCG(w.random.Uint64(), 0)),
			model:  newModel(),
		}
		c.hangUp()
		w.clients = append(w.clients, c)
	}
	return w
}

// live runs rounds until that many faults have struck, or the campaign is over.
func (w *world) live(faultCount int, isOver func() bool) {
	defer func() { check(os.RemoveAll(w.root)) }()
	defer w.stop()
	w.moveTo(w.newFolder())
	w.start()
	// Young worlds are struck too: only there does the journal still have its first segment.
	w.work(w.random.IntN(3 * stepsInRound))
	for w.struck < faultCount && !isOver() {
		round := weighted(w.random.IntN, rounds, func(r round) int { return r.weight })
		w.note("%s", round.name)
		round.run(w)
		w.eachClient((*client).audit)
		if w.log.contains("panic") {
			fail("the server has logged a panic")
		}
	}
}

func (w *world) note(format string, args ...any) {
	w.history = keepLast(w.history, historyLines, fmt.Sprintf("  %v ", w.clock.Uptime())+fmt.Sprintf(format, args...))
}

func (w *world) count(fault string) {
	w.struck++
	w.note("struck: %s", fault)
	w.tally.strike(fault)
}

func (w *world) eachClient(run func(*client)) {
	together(w.clients, func(_ int, c *client) {
		if err := catch(func() { run(c) }); err != nil {
			fail("client %s: %w\nits last requests:\n%s", c.name, err, c.story())
		}
	})
}

// work has the clients work at the same time. They may get those kinds of error.
func (w *world) work(steps int, errors ...string) {
	w.errors = errors
	defer func() { w.errors = nil }()
	w.eachClient(func(c *client) { c.work(steps) })
}

func (w *world) explains(kind string) bool {
	if kind == "disk_full" {
		w.sawFull.Store(true)
	}
	return slices.Contains(w.errors, kind)
}

// isPowerOff matters to receives, which pass over the messages that they cannot read if they have others to show.
func (w *world) isPowerOff() bool {
	_, err := w.disk.Sizes(w.folder)
	return err != nil
}

func (w *world) newFolder() string {
	w.folders++
	return filepath.Join(w.root, fmt.Sprint("data-", w.folders))
}

func (w *world) stateDir() string { return filepath.Join(w.folder, "shard-0", "state") }

// moveTo takes a new, restored or salvaged folder, and moves its journal to a new simulated disk.
func (w *world) moveTo(folder string) {
	check(os.RemoveAll(w.folder))
	w.folder, w.disk, w.copies = folder, storetest.NewDisk(), nil
	for _, path := range must(filepath.Glob(filepath.Join(folder, "shard-0", "journal", "*"))) {
		w.disk.SetFile(path, must(os.ReadFile(path)))
		check(os.Remove(path))
	}
	w.disk.OnPowerCut(func() { w.atCut = capture(w.stateDir()) })
}

func (w *world) tryStart() (err error) {
	w.log.mark()
	w.server, err = server.Start(server.Config{
		Data: w.folder, HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0", Kafka: "127.0.0.1:0", Token: adminToken,
		FS: w.disk, Clock: w.clock, SegmentBytes: w.segmentBytes, Logger: slog.New(slog.NewTextHandler(&w.log, nil)),
	})
	return err
}

func (w *world) start() {
	if err := w.tryStart(); err != nil {
		fail("the server does not start: %w", err)
	}
}

// stop closes the server. If the power was cut, it then undoes all that Badger has written since.
func (w *world) stop() {
	for _, c := range w.clients {
		c.hangUp()
	}
	if w.server != nil {
		if err := w.server.Close(); err != nil {
			w.note("closing: %v", err)
		}
		w.server = nil
	}
	if w.atCut != nil {
		w.atCut.writeTo(w.stateDir())
		w.atCut = nil
		w.disk.RestorePower()
	}
}

func (w *world) story() string {
	return fmt.Sprintf("the last rounds:\n%s\nthe end of the server's log:\n%s", strings.Join(w.history, "\n"),
		w.log.tail())
}

// serverLog has what the server has logged in its world.
type serverLog struct {
	mu        sync.Mutex
	text      []byte
	lastStart int
}

func (l *serverLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !bytes.Contains(line, []byte("msg=changed")) {
		l.text = append(l.text, line...)
	}
	return len(line), nil
}

func (l *serverLog) mark() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastStart = len(l.text)
}

func (l *serverLog) contains(words string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Contains(l.text, []byte(words))
}

func (l *serverLog) saysSinceStart(words string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Contains(l.text[l.lastStart:], []byte(words))
}

func (l *serverLog) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text[max(0, len(l.text)-4000):])
}
