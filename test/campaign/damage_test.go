package campaign

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

// damaging makes a round of damage to a stopped server's files. damage reports whether it has changed anything.
func damaging(fault string, damage func(w *world) bool) func(*world) {
	return func(w *world) {
		w.work(stepsInRound / 2)
		// A bad last entry is cut off with a warning, so the last one that was confirmed must be a known one.
		last := w.clients[0]
		bar := last.bar()
		withoutLast := last.model.clone()
		last.perform(bar)
		if w.random.IntN(3) != 0 {
			w.disk.CutPower()
		}
		w.stop()
		if !damage(w) {
			w.start()
			return
		}
		w.count(fault)
		w.overcome(withoutLast)
	}
}

func (w *world) flip(data []byte) (at int) {
	at = w.random.IntN(len(data))
	data[at] ^= byte(1 + w.random.IntN(255))
	return at
}

// flipInJournal spares the zeros that are written ahead, and favours the newest segment, which a start replays.
func flipInJournal(w *world) bool {
	files := w.disk.Files()
	paths := slices.Sorted(maps.Keys(files))
	path := oneOf(w.random, oneOf(w.random, paths...), paths[len(paths)-1])
	written := bytes.TrimRight(files[path], "\x00")
	if len(written) == 0 {
		return false
	}
	w.note("byte %d of %d in %s", w.flip(written), len(written), path)
	w.disk.SetFile(path, files[path])
	return true
}

func inBadger(damage func(w *world, files image, name string)) func(*world) bool {
	return func(w *world) bool {
		before := capture(w.stateDir())
		files, name := maps.Clone(before), oneOf(w.random, before.names()...)
		w.note("%s of %v", name, before.names())
		damage(w, files, name)
		files.writeTo(w.stateDir())
		return !maps.Equal(files, before)
	}
}

func flipInFile(w *world, files image, name string) {
	data := []byte(files[name].data)
	w.note("byte %d of %d", w.flip(data), len(data))
	files[name] = fileImage{string(data), files[name].size}
}

func cutFile(w *world, files image, name string) {
	size := w.random.IntN(len(files[name].data))
	w.note("to %d bytes of %d", size, len(files[name].data))
	files[name] = fileImage{files[name].data[:size], int64(size)}
}

func deleteFile(_ *world, files image, name string) { delete(files, name) }

// rollBack puts back one file, or the whole folder, as it was at an earlier stop.
func rollBack(w *world, files image, name string) {
	earlier := oneOf(w.random, w.copies...)
	if file, had := earlier[name]; had && file != files[name] && w.random.IntN(2) == 0 {
		files[name] = file
	} else if earlier != nil {
		w.note("the whole folder, to %v", earlier.names())
		clear(files)
		maps.Copy(files, earlier)
	}
}

// overcome does what an operator would: it checks the folder, and goes on with a salvage if that finds damage.
// withoutLast is the first client's model if the journal's last entry is lost.
func (w *world) overcome(withoutLast *model) {
	salvaged := w.newFolder()
	found := w.inspect(salvaged)
	w.note("the check: %+v", found)
	allowTornTail := func(isNamed bool) {
		if isNamed {
			w.clients[0].doubts = []*model{withoutLast}
		}
	}
	if found.Sound {
		w.start()
		allowTornTail(w.log.saysSinceStart(tornTailWarning))
		return
	}
	// A server that starts on the damaged folder must refuse what it cannot read, and serve the rest.
	if err := w.tryStart(); err == nil {
		allowTornTail(w.log.saysSinceStart(tornTailWarning))
		w.auditDamaged(found)
	} else {
		w.note("the start: %v", err)
	}
	w.stop()
	w.moveTo(salvaged)
	w.start()
	w.tally.add(&w.tally.salvages, 1)
	if len(found.Unknown) > 0 {
		w.tally.add(&w.tally.unlisted, 1)
		w.startOver()
		return
	}
	allowTornTail(
		slices.ContainsFunc(found.Notes, func(note string) bool { return strings.Contains(note, "half an entry") }))
	for _, c := range w.clients {
		c.fenceProducers()
		c.produced, c.unanswered = nil, nil // a damaged log forgets its producers
		for _, m := range append(c.doubts, c.model) {
			m.allowForRewinds()
			if m.allowFor(found) {
				c.published = nil // the ids of lost messages are forgotten
			}
		}
	}
}

// inspect lends the journal to the real disk, where a check looks for it. It salvages a folder that is not sound.
func (w *world) inspect(salvageInto string) bridge.Findings {
	for path, data := range w.disk.Files() {
		check(os.WriteFile(path, data, 0o600))
		defer os.Remove(path)
	}
	inspection, err := bridge.Inspect(context.Background(), w.folder, nil)
	if err == nil && !inspection.Sound {
		err = inspection.Salvage(context.Background(), salvageInto, io.Discard)
	}
	if inspection != nil {
		err = errors.Join(err, inspection.Close())
	}
	if err != nil {
		fail("the check or the salvage fails: %w", err)
	}
	return inspection.Findings
}

func (w *world) auditDamaged(found bridge.Findings) {
	w.isDamaged = true
	defer func() { w.isDamaged = false }()
	// Background work must not make damage worse, or copy it under a new checksum. It may report it.
	if err := w.server.Tidy(); err != nil {
		w.note("background work: %v", err)
	}
	w.checkUnaltered()
	if len(found.Unknown) > 0 {
		return
	}
	w.eachClient(func(c *client) {
		for _, m := range append(c.doubts, c.model) {
			m.allowFor(bridge.Findings{Losses: m.lossesUnderMaxBytes(found)})
		}
		c.decide(c.look())
	})
}

// lossesUnderMaxBytes are those that a server on the damaged folder may not report again.
// Retention by size cannot weigh the messages of a damaged batch, so it takes them together.
func (m *model) lossesUnderMaxBytes(found bridge.Findings) []store.Loss {
	return slices.DeleteFunc(slices.Clone(found.Losses), func(loss store.Loss) bool {
		log := m.resources[keyOf("logs", loss.Log, "")]
		return log == nil || log.settings["max_bytes"] == nil
	})
}

// allowFor marks what a check has named as possibly lost, and reports whether that is any of the model's messages.
func (m *model) allowFor(found bridge.Findings) (hasLosses bool) {
	for id, t := range m.transactions {
		if slices.ContainsFunc(found.Changes, func(change string) bool {
			return strings.HasPrefix(change, fmt.Sprintf("transaction %q is dropped", id))
		}) {
			delete(m.transactions, id)
			for _, d := range t.pins {
				if _, e := d.in(m); e != nil {
					e.pinned, e.states, e.receipt = false, ready|leased, ""
				}
			}
		}
	}
	for _, loss := range found.Losses {
		m.allowForShared(loss.Queue)
		r, partition := m.resources[keyOf("queues", loss.Queue, "")], 0
		if loss.Log != "" {
			r, partition = m.resources[keyOf("logs", loss.Log, "")], *loss.Partition
		}
		if r == nil {
			continue
		}
		hasLosses = true
		lost := slices.Concat(loss.Lost, loss.Doubtful).Tidy()
		for i := range r.entries {
			if e := &r.entries[i]; e.partition == partition && lost.Touches(e.position, e.position) {
				e.states, e.damaged = e.states|gone, true
			}
		}
	}
	return hasLosses
}

// checkUnaltered is all that can be asked when a check says that its list of losses is not complete.
func (w *world) checkUnaltered() {
	c := w.clients[0]
	for _, kind := range []string{"logs", "queues"} {
		for _, name := range c.ask(kind+".list", nil).Get("items.#.name").Array() {
			messages, _ := c.contents(kind, name.Str)
			for _, shown := range messages {
				m := parseMessage(shown)
				sent, known := w.sent.Load(m.uid)
				// A prepared transaction's ops lie in a batch too, and a salvage keeps those that it finds as messages.
				isPlan := m.uid == "" && strings.HasPrefix(name.Str, "salvaged-")
				if !isPlan && (!known || m != sent && m != sent.(message).transformed()) {
					fail("altered: %s/%s has %#v, and it was sent as %#v", kind, name.Str, m, sent)
				}
			}
		}
	}
}

// startOver checks what a salvage has kept, and deletes it, since no model can say what that is.
func (w *world) startOver() {
	w.checkUnaltered()
	c := w.clients[0]
	for _, id := range c.ask("transactions.list", nil).Get("items.#.id").Array() {
		c.ask("transactions.rollback", fields{"name": id.Str})
	}
	for _, kind := range []string{"feeds", "exchanges", "queues", "logs", "tokens"} {
		for _, name := range c.ask(kind+".list", nil).Get("items.#.name").Array() {
			c.ask(kind+".delete", fields{"name": name.Str})
		}
	}
	for _, c := range w.clients {
		c.model, c.doubts, c.asked, c.published, c.transacted = newModel(), nil, nil, nil, nil
		c.produced, c.unanswered = nil, nil
		c.lives++
	}
	w.work(2 * stepsInRound)
}
