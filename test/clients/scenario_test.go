package clients

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/core/api"
)

const (
	topic = "orders"
	group = "billing"
	// partitions is how many a client asks for, if it can.
	partitions = 3
)

// allCodecs are in the order of Kafka's numbers for them.
var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// record has the JSON of a message in the REST API, which the scripts use too.
type record struct {
	Key     string            `json:"key"`
	Text    string            `json:"text"`
	Headers map[string]string `json:"headers"`
}

// A driver does each step with a new instance of its client, and fails the test if the client reports an error.
type driver interface {
	// create makes the topic, and returns how many partitions it should have.
	create() int
	produce(codec string, records []record)
	// transact aborts a transaction, if the client can, and then commits one.
	transact(aborted, committed []record)
	// consume joins the group, reads count records, commits and leaves.
	consume(count int) []record
}

// testClient runs the scenario on an open server, and on one with a token and TLS.
func testClient(t *testing.T, codecs []string, newDriver func(*rig) driver) {
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		r := start(t, false)
		r.scenario(newDriver(r), codecs)
	})
	t.Run("SASL and TLS", func(t *testing.T) {
		t.Parallel()
		r := start(t, true)
		r.scenario(newDriver(r), codecs[:1])
	})
}

func (r *rig) scenario(client driver, codecs []string) {
	wantPartitions := client.create()
	var log struct{ Partitions int }
	r.rest(http.MethodGet, "/v1/logs/"+topic, nil, &log)
	if log.Partitions != wantPartitions {
		r.t.Fatalf("the log has %d partitions, want %d", log.Partitions, wantPartitions)
	}

	var first []record
	for _, codec := range codecs {
		records := makeRecords(codec)
		client.produce(codec, records)
		first = append(first, records...)
	}
	r.expect("over REST", r.readOverREST(), first)
	r.expectCodecs(codecs, len(first))
	r.expect("in a new group", client.consume(len(first)), first)
	r.expectGroupAtEnd()

	r.server.Restart()
	committed, native := makeRecords("committed"), makeRecords("native")
	client.transact(makeRecords("aborted"), committed)
	r.rest(http.MethodPost, "/v1/logs/"+topic+"/batch", map[string]any{"messages": native}, new(any))
	second := slices.Concat(committed, native)
	r.expect("over REST, after the transactions", r.readOverREST(), slices.Concat(first, second))
	r.expect("from the group's commit", client.consume(len(second)), second)
	r.expectGroupAtEnd()
}

// makeRecords repeats itself in each text, since clients do not compress what would not shrink.
func makeRecords(origin string) []record {
	records := make([]record, 30)
	for i := range records {
		key := fmt.Sprintf("%s-%02d", origin, i)
		records[i] = record{key, strings.Repeat("café "+key+".", 20), map[string]string{"origin": origin}}
	}
	return records
}

func (r *rig) readOverREST() []record {
	r.t.Helper()
	var page struct{ Messages []record }
	r.rest(http.MethodGet, "/v1/logs/"+topic+"/messages?from=earliest&max=1000", nil, &page)
	return page.Messages
}

// expect compares records in any order, since partitions are read in any.
func (r *rig) expect(where string, got, want []record) {
	r.t.Helper()
	if len(got) != len(want) {
		r.t.Fatalf("%s: got %d records, want %d", where, len(got), len(want))
	}
	byKey := func(a, b record) int { return strings.Compare(a.Key, b.Key) }
	got = slices.SortedFunc(slices.Values(got), byKey)
	want = slices.SortedFunc(slices.Values(want), byKey)
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			r.t.Fatalf("%s: got %v, want %v", where, got[i], want[i])
		}
	}
}

// expectCodecs checks that the client did compress. librdkafka quietly stops if it dislikes the server's versions.
func (r *rig) expectCodecs(codecs []string, count int) {
	r.t.Helper()
	options := []kgo.Opt{kgo.SeedBrokers(r.Address), kgo.ConsumeTopics(topic)}
	if r.Token != "" {
		login := plain.Auth{User: "tandem", Pass: r.Token}
		options = append(options, kgo.DialTLSConfig(r.trust), kgo.SASL(login.AsMechanism()))
	}
	reader, err := kgo.NewClient(options...)
	r.must(err)
	defer reader.Close()
	used := map[string]bool{}
	for count > 0 {
		fetches := reader.PollFetches(r.ctx)
		r.must(fetches.Err())
		for _, fetched := range fetches.Records() {
			used[allCodecs[fetched.Attrs.CompressionType()]] = true
			count--
		}
	}
	for _, codec := range codecs {
		if !used[codec] {
			r.t.Errorf("no record was compressed with %s", codec)
		}
	}
}

func (r *rig) expectGroupAtEnd() {
	r.t.Helper()
	var shown api.Group
	r.rest(http.MethodGet, "/v1/logs/"+topic+"/groups/"+group, nil, &shown)
	if shown.Lag != 0 || len(shown.Members) != 0 {
		r.t.Fatalf("the group should have no lag and no members: %+v", shown)
	}
}
