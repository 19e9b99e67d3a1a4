package campaign

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runPlants = flag.Bool("plants", false, "plant bugs in a copy of the product, and see that each is caught")

// plant is a bug for the campaign to catch. In a copy of file, with replaces text, and PLANTED is true in the run that
// has this bug.
type plant struct{ name, file, text, with string }

const (
	journalDir   = "core/store/internal/journal/"
	producersDir = "gateway/internal/producers/"
)

var plants = []plant{
	{"an entry is not synced", journalDir + "writer.go",
		"if err := w.file.Sync(); err != nil {", "if PLANTED {} else if err := w.file.Sync(); err != nil {"},
	{"a new segment's name is not synced", journalDir + "writer.go",
		"return w.folder.fs.SyncDir(w.folder.dir)",
		"if PLANTED { return nil }; return w.folder.fs.SyncDir(w.folder.dir)"},
	{"a failed write is overlooked", journalDir + "writer.go",
		"w.file.WriteAt(data, at.Offset); err != nil {", "w.file.WriteAt(data, at.Offset); err != nil && !PLANTED {"},
	{"a start does not write the last entry again", journalDir + "recover.go",
		"WriteAt(t.last,", "WriteAt(map[bool][]byte{false: t.last}[PLANTED],"},
	{"a batch's checksum is skipped", journalDir + "format.go",
		"checksum(data[4:size]) == le.Uint32(data)", "(PLANTED || checksum(data[4:size]) == le.Uint32(data))"},
	{"a read does not verify its batch", journalDir + "folder.go",
		"verifyBatch(data); !ok ||", "verifyBatch(data); !ok && !PLANTED ||"},
	{"an answer does not wait for the sync", "gateway/call.go",
		"if err := cmp.Or(c.ticket.Wait(), c.err)",
		"if PLANTED { c.ticket = store.Ticket{} }; if err := cmp.Or(c.ticket.Wait(), c.err)"},
	{"an unknown outcome is called a refusal", "core/store/commit.go",
		"e.ticket.complete(core.Errorf(core.OutcomeUnknown,",
		"e.ticket.complete(core.Errorf(" +
			"map[bool]core.Kind{false: core.OutcomeUnknown, true: core.Unavailable}[PLANTED],"},
	{"a segment is unlinked before its checkpoint", "core/store/checkpoint.go",
		"err = s.state.Save(c.changes, c.reached)",
		"for i := 0; PLANTED && i < len(c.dead); i++ { _ = s.segments.Remove(c.dead[i]) }; " +
			"err = s.state.Save(c.changes, c.reached)"},
	{"a replay skips deletions", "core/store/internal/schema/changes.go",
		"set(string(d.Sized()), nil)", "if key := string(d.Sized()); !PLANTED { set(key, nil) }"},
	{"a message's id is not in the journal", "core/store/tx.go",
		"tx.store.staging.logChange(key, value)",
		`if !PLANTED || len(key) < 12 || key[10:12] != "\x01m" { tx.store.staging.logChange(key, value) }`},
	{"a feed's progress is in a later entry", "gateway/bridge/feedworker.go",
		"progress.Next = next",
		"progress.Next = next; if PLANTED { tx.Ticket(); tx.OnDurable(func() { w.feed.saveProgress(tx) }); return }"},
	{"a transaction's acks are in a later entry", "gateway/bridge/step.go",
		"results[i].Done = s.settlement.Apply(tx)",
		"if PLANTED { tx.OnDurable(func() { s.settlement.Apply(tx) }); continue }; " +
			"results[i].Done = s.settlement.Apply(tx)"},
	{"a group's commit stays in memory", "logmode/commit.go",
		"g.move(tx, progress, p.offset)",
		"if PLANTED { progress.committed = p.offset; continue }; g.move(tx, progress, p.offset)"},
	{"a check does not name a log's losses", "gateway/bridge/repair.go",
		"losses, err := logmode.Mend(in.checker)",
		"losses, err := logmode.Mend(in.checker); if PLANTED { losses = nil }"},
	{"a jump of the clock is believed at once", "core/store/time.go",
		"if k.isStepping || (offset-k.offset).Abs() >= clockDrift {",
		"if !PLANTED && (k.isStepping || (offset-k.offset).Abs() >= clockDrift) {"},

	{"a producer's sequence is in a later entry than its batch", "logmode/produce.go",
		"tx.Put(key, state.encode())",
		"if PLANTED { tx.OnDurable(func() { tx.Put(key, state.encode()) }) } else { tx.Put(key, state.encode()) }"},
	{"a Kafka transaction's records commit in a later entry", producersDir + "transaction.go",
		"c.logs.EndTransaction(tx, id, commit)",
		"if PLANTED && commit { tx.OnDurable(func() { c.logs.EndTransaction(tx, id, commit) }) } else { " +
			"c.logs.EndTransaction(tx, id, commit) }"},
	{"a start forgets a Kafka transaction's offsets", "logmode/pendingoffsets.go",
		"if intact && partition <", "if intact && !PLANTED && partition <"},
	{"a restore commits open transactions", producersDir + "coordinator.go",
		"c.end(tx, p, false)\n\t\t}\n\t\tc.renumber", "c.end(tx, p, PLANTED)\n\t\t}\n\t\tc.renumber"},
	{"a transaction's partitions stay in memory", producersDir + "producer.go",
		"tx.Insert(store.Key(p.ID, 0, tableParts, p.partKeys), value)",
		"if !PLANTED { tx.Insert(store.Key(p.ID, 0, tableParts, p.partKeys), value) }"},
	{"a timeout does not fence its producer", producersDir + "coordinator.go",
		"p.Settings.Epoch++", "if !PLANTED { p.Settings.Epoch++ }"},
	{"a claim's later offsets stay in memory", "logmode/stable.go",
		"c.spans.Add(next, next+int64(count)-1)",
		"c.spans.Add(next, next+int64(count)-1); if PLANTED && c.stored { return }"},
	{"a share group's place stays in memory", "brokermode/follower.go",
		"tx.Put(store.Key(f.queue.ID, partition, tablePlaces), value)",
		"if !PLANTED { tx.Put(store.Key(f.queue.ID, partition, tablePlaces), value) }"},
}

// plantVariable names the bug that a planted build has in this run. One build then serves for all of them.
const plantVariable = "TANDEM_PLANT"

// plantedSources returns the changed and the added files, by path.
func plantedSources(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, p := range plants {
		path := must(filepath.Abs(filepath.Join("..", "..", p.file)))
		if sources[path] == "" {
			sources[path] = string(must(os.ReadFile(path)))
		}
		if count := strings.Count(sources[path], p.text); count != 1 {
			t.Errorf("%q no longer applies: %s has %d of %q; plant it in the code as it is today", p.name, p.file,
				count, p.text)
		}
		with := strings.ReplaceAll(p.with, "PLANTED", fmt.Sprintf("(planted == %q)", p.name))
		sources[path] = strings.Replace(sources[path], p.text, with, 1)
		clause := regexp.MustCompile(`(?m)^package \w+`).FindString(sources[path])
		declaration := fmt.Sprintf(`%s; import "os"; var planted = os.Getenv(%q)`, clause, plantVariable)
		sources[filepath.Join(filepath.Dir(path), "planted.go")] = declaration
	}
	return sources
}

func TestThePlantsStillApply(t *testing.T) { plantedSources(t) }

// buildPlanted compiles the campaign against an overlay, so the product's own files stay as they are.
func buildPlanted(t *testing.T) (binary string) {
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range plantedSources(t) {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		check(os.WriteFile(replace[path], []byte(source), 0o600))
	}
	if t.Failed() {
		t.FailNow()
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "planted.test")
	check(os.WriteFile(overlay, must(json.Marshal(map[string]any{"Replace": replace})), 0o600))
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary, ".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the plants do not compile: %v\n%s", err, output)
	}
	return binary
}

func TestThePlantsAreCaught(t *testing.T) {
	if !*runPlants {
		t.Skip("it takes minutes; give -plants")
	}
	binary := buildPlanted(t)
	campaign := func(t *testing.T, plant string, faults int) (output string, err error) {
		command := exec.CommandContext(t.Context(), binary, "-test.run=^TestCampaign$",
			fmt.Sprint("-faults=", faults), fmt.Sprint("-seed=", *seedFlag))
		command.Env = append(os.Environ(), plantVariable+"="+plant, "CI=")
		printed, err := command.CombinedOutput()
		return string(printed), err
	}
	t.Run("none", func(t *testing.T) {
		if output, err := campaign(t, "", 4*faultsInWorld); err != nil {
			t.Errorf("the campaign fails without a plant: %v\n%s", err, output)
		}
	})
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			output, _ := campaign(t, p.name, 2000)
			// A crash or a broken connection is no catch.
			found := regexp.MustCompile(`violation in world.*`).FindString(output)
			if found == "" || strings.Contains(found, ownFailure) {
				t.Fatalf("not caught:\n%s", output)
			}
			t.Logf("caught within %s: %.300s", regexp.MustCompile(`\d+ faults in all`).FindString(output), found)
		})
	}
}
