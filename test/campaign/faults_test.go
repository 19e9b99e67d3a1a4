package campaign

import (
	"slices"
	"time"
)

// round lets the clients work and a fault strike. It leaves the server running, for the audit.
type round struct {
	name   string
	weight int
	run    func(w *world)
}

var rounds = []round{
	{"a power cut", 28, cutPower},
	{"a power cut while space is reclaimed", 6, cutPowerInReclaim},
	{"a power cut at the end of a transaction", 6, cutPowerAtEnd},
	{"a failed write", 7, failWrite},
	{"a failed sync", 10, failSync},
	{"a low disk", 5, lowerSpace},
	{"a full disk", 4, fillDisk},
	{"a clock jump", 8, jumpClock},
	{"the timeout of transactions", 5, timeOutTransactions},
	{"a flipped byte in the journal", 14, damaging("flipped byte in the journal", flipInJournal)},
	{"a flipped byte in Badger", 4, damaging("flipped byte in Badger", inBadger(flipInFile))},
	{"a cut file in Badger", 3, damaging("Badger file cut", inBadger(cutFile))},
	{"a deleted file in Badger", 3, damaging("Badger file deleted", inBadger(deleteFile))},
	{"an earlier copy of Badger", 3, damaging("Badger rolled back", inBadger(rollBack))},
	{"a backup and its restore", 4, backUpAndRestore},
}

// storageErrors are what clients get once the store has failed.
var storageErrors = []string{"outcome_unknown", "unavailable", "internal", "damaged"}

// callsInRound is about how many writes, or syncs, the journal gets in a round.
const callsInRound = 20

func (w *world) nth(calls int) int { return 1 + w.random.IntN(calls) }

// withCuts counts the power cut that strikes during run, and reports whether one did.
func (w *world) withCuts(when string, run func()) bool {
	before := w.disk.Struck()
	run()
	w.disk.Disarm()
	switch after := w.disk.Struck(); {
	case after.TornWrites > before.TornWrites:
		w.count("torn write" + when)
	case after.PowerCuts > before.PowerCuts:
		w.count("power cut" + when)
	default:
		return false
	}
	return true
}

// restart sometimes cuts the power during the recovery.
func (w *world) restart() {
	w.stop()
	w.copies = keepLast(w.copies, 4, capture(w.stateDir()))
	if w.random.IntN(8) != 0 {
		w.start()
		return
	}
	var err error
	wasCut := w.withCuts(" in recovery", func() {
		w.disk.CutPowerAt(w.nth(4), w.random.Uint64())
		err = w.tryStart()
	})
	if wasCut {
		w.restart()
	} else if err != nil {
		fail("the server does not start: %w", err)
	}
}

func cutPower(w *world) {
	wasCut := w.withCuts("", func() {
		w.disk.CutPowerAt(w.nth(2*callsInRound), w.random.Uint64())
		w.work(stepsInRound, storageErrors...)
	})
	if !wasCut {
		w.withCuts("", w.disk.CutPower)
	}
	w.restart()
}

// cutPowerInReclaim aims at the moment after an unlink, which is too short to be hit by chance.
func cutPowerInReclaim(w *world) {
	wasCut := w.withCuts("", func() {
		w.disk.CutPowerAfterRemove(w.nth(2), w.random.Uint64())
		w.work(stepsInRound/2, storageErrors...)
		if err := w.server.Tidy(); err != nil {
			w.note("background work: %v", err)
		}
	})
	if wasCut {
		w.restart()
	}
}

// cutPowerAtEnd aims at the end of one of Kafka's transactions, which must be all or nothing, and at the removal of
// aborted records after it.
func cutPowerAtEnd(w *world) {
	w.work(stepsInRound)
	i := slices.IndexFunc(w.clients, func(c *client) bool { return c.model.producerWithRecords() != "" })
	if i < 0 {
		return
	}
	ender, commit := w.clients[i], w.random.IntN(3) != 0
	const when = " at a transaction's end"
	wasCut := w.withCuts(when, func() {
		w.disk.CutPowerAt(w.nth(4), w.random.Uint64())
		w.errors = storageErrors
		defer func() { w.errors = nil }()
		untilInterrupted(func() { ender.perform(ender.end(ender.model.producerWithRecords(), commit)) })
	})
	if !wasCut {
		w.withCuts(when, w.disk.CutPower)
	}
	w.restart()
}

func failWrite(w *world) {
	before := w.disk.Struck().FailedWrites
	w.disk.FailWrite(w.nth(callsInRound), w.random.IntN(2000))
	w.work(stepsInRound, storageErrors...)
	w.disk.Disarm()
	if w.disk.Struck().FailedWrites > before {
		w.count("failed write")
		w.restart()
	}
}

// failSync leaves the entry in memory only. The next start must write it again, or a later power cut takes it.
func failSync(w *world) {
	before := w.disk.Struck().FailedSyncs
	w.disk.FailSync(w.nth(callsInRound))
	w.work(stepsInRound, storageErrors...)
	w.disk.Disarm()
	if w.disk.Struck().FailedSyncs > before {
		w.count("failed sync")
		w.restart()
	}
}

// lowerSpace leaves less than the server wants free, and enough for every write.
func lowerSpace(w *world) {
	w.sawFull.Store(false)
	w.disk.SetSpace(diskBytes, diskBytes-oneOf[int64](w.random, 100<<20, 400<<20))
	w.work(stepsInRound, "disk_full")
	w.disk.SetSpace(diskBytes, 0)
	if w.sawFull.Load() {
		w.count("low disk")
	}
}

// fillDisk has another program take the last byte while the server writes.
func fillDisk(w *world) {
	before := w.disk.Struck().FullWrites
	w.sawFull.Store(false)
	w.disk.FillAt(w.nth(callsInRound))
	w.work(stepsInRound, append([]string{"disk_full"}, storageErrors...)...)
	w.disk.Disarm()
	hasFailed := w.disk.Struck().FullWrites > before
	if hasFailed || w.sawFull.Load() {
		w.count("full disk")
	}
	if hasFailed {
		w.restart()
	}
}

// jumpClock leaves the clock wrong for a moment, for a while that may include a restart, or for good.
func jumpClock(w *world) {
	by := oneOf(w.random, short, time.Minute, time.Hour, 25*time.Hour) * oneOf[time.Duration](w.random, 1, -1)
	w.note("by %v", by)
	w.count("clock jump")
	if w.random.IntN(2) == 0 {
		w.clock.wrongDuring(by, func() { w.work(stepsInRound / 2) })
		return
	}
	w.clock.jump(by)
	w.work(stepsInRound / 2)
	if w.random.IntN(4) == 0 {
		w.restart()
		w.eachClient((*client).audit) // the restart may have timed transactions out
	}
	if w.random.IntN(2) == 0 {
		w.clock.jump(-by)
	}
	w.work(stepsInRound / 2)
}

// timeOutTransactions lets so much time pass that the server must abort all of Kafka's transactions by itself. The
// power may fail while it does. No client works meanwhile, since none could say when its readers may go on.
func timeOutTransactions(w *world) {
	w.work(stepsInRound)
	wereOpen := false
	for _, c := range w.clients {
		wereOpen = wereOpen || len(c.model.openProducers()) > 0
		c.hangUp()
	}
	if !wereOpen {
		return
	}
	if w.random.IntN(2) == 0 {
		w.clock.advance(2 * transactionTimeout)
		w.eachClient((*client).awaitTimeouts)
		w.count("transaction timeout")
		return
	}

	wasCut := w.withCuts(" in a timeout", func() {
		w.disk.CutPowerAt(w.nth(6), w.random.Uint64())
		w.clock.advance(2 * transactionTimeout)
		if err := w.server.Tidy(); err != nil {
			w.note("background work: %v", err)
		}
	})
	if !wasCut {
		w.withCuts(" in a timeout", w.disk.CutPower)
	}
	w.restart()
}
