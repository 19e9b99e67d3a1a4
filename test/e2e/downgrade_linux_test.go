package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// The folder goes back and forth, after a stop and after a kill, so each build also replays the other's journal.
func TestAnUpgradedFolderGoesBackUntilANewFeatureIsUsed(t *testing.T) {
	release := buildRelease(t)
	s := newServer(t)
	kafka := s.serveKafka()
	s.start()
	w := newWorkload(s)
	settings := client.LogSettings{Compact: new(true), TombstoneAge: new(api.Duration(time.Millisecond))}
	_, err := s.client.Log(compactedLog).Put(t.Context(), settings)
	check(t, err)

	var want []string
	for round, stop := range []func(){s.terminate, s.terminate, s.kill, s.kill} {
		want = compactSome(t, s.client, round)
		if s.argv[0] != release {
			readThroughKafka(t, kafka)
		}
		w.runUntil(w.moment(500*time.Millisecond), stop)

		s.argv[0] = []string{release, "tandem"}[round%2]
		if output, err := command(t, s.dir, s.argv[0], "check", "--data", s.data).CombinedOutput(); err != nil {
			t.Fatalf("%s check: %v\n%s", s.argv[0], err, output)
		}
		s.start()
		w.audit()
		check(t, expectCompacted(t, s.client, want))
	}
	w.report()
}

const compactedLog = "compacted"

// compactSome supersedes a key, and ends the log with a tombstone. It returns the bodies that compaction has left. This
// build keeps the expired tombstone aside for Kafka's readers, which must not trouble the release.
func compactSome(t *testing.T, tandem *client.Client, round int) (left []string) {
	left = []string{fmt.Sprint("new in round ", round)}
	for _, message := range []*client.Message{
		{Key: []byte("kept"), Body: []byte("old")},
		{Key: []byte("kept"), Body: []byte(left[0])},
		{Key: []byte("deleted"), Body: []byte("old")},
		{Key: []byte("deleted"), Kind: client.Tombstone},
	} {
		_, err := tandem.Log(compactedLog).Publish(t.Context(), message)
		check(t, err)
	}
	eventually(t, "the log is compacted", func() error { return expectCompacted(t, tandem, left) })

	found, err := tandem.Log(compactedLog).Lookup(t.Context(), []byte("kept"))
	check(t, err)
	if string(found.Body) != left[0] {
		t.Errorf("a lookup finds %q, and not %q", found.Body, left[0])
	}
	return left
}

func expectCompacted(t *testing.T, tandem *client.Client, want []string) error {
	var got []string
	for message, err := range tandem.Log(compactedLog).Scan(t.Context(), client.ReadOptions{}) {
		check(t, err)
		got = append(got, string(message.Body))
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the compacted log has %q, and not %q", got, want)
	}
	if _, err := tandem.Log(compactedLog).Lookup(t.Context(), []byte("deleted")); !errors.Is(err, client.NotFound) {
		return fmt.Errorf("a deleted key is looked up with the error %w", err)
	}
	return nil
}

// readThroughKafka stores nothing, and so counts as no new feature.
func readThroughKafka(t *testing.T, address string) {
	if records := fetchAll(t, []kgo.Opt{kgo.SeedBrokers(address)}, compactedLog); len(records) == 0 {
		t.Error("Kafka's client finds nothing in the compacted log")
	}
}
