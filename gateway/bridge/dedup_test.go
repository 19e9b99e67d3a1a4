package bridge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

func TestDuplicatesListNoMoreDestinationsThanAPublishCanHave(t *testing.T) {
	const bindings, repeats = 1000, 5000
	b := openTestBridge(t)
	putAll(b, b.Router.Put, `{"name":"x"}`)
	const binding = `{"name":"x","binding":"b%[1]d","pattern":"all","to":{"subject":"s%[1]d"}}`
	putAll(b, b.Bind, numbered(bindings, binding)...)
	repeated := strings.Repeat(`,{"id":"m","value":1}`, repeats)
	batch := `{"name":"x","messages":[{"id":"m","route":"all","value":1}` + repeated + `]}`
	done, err := b.Publish(api.ExchangeMode, requestOf[api.BatchRequest](b, batch))
	b.must(err)
	destinations, duplicates := 0, 0
	for _, run := range done.Results.Runs {
		if run.Duplicate {
			destinations += run.Count * len(run.Routed)
			duplicates += run.Count
		}
	}
	if destinations != core.Deliveries || duplicates != repeats {
		t.Errorf("%d duplicates list %d destinations; want %d and %d",
			duplicates, destinations, repeats, core.Deliveries)
	}
}

func TestAPlanKeepsOnlyWhatItsCommitNeeds(t *testing.T) {
	b := openTestBridge(t)
	nack := fmt.Sprintf(
		`{"id":"t","prepare":true,"ops":[{"op":"nack","queue":"q","receipts":[],"reason":%q}]}`,
		strings.Repeat("<", 1<<20),
	)
	_, plan, err := b.newSteps(requestOf[api.TransactionRequest](b, nack), &memory.Meter{})
	b.must(err)
	if plan.Bytes() > 2*core.MaxReasonBytes {
		t.Errorf("the plan takes %d bytes", plan.Bytes())
	}
}

// In a plan without UnroutedIDsFree an unrouted message uses up its id, so a later one with that id was never checked.
func TestADuplicateOfAnUnroutedMessageStaysOneIfItWasPreparedAsOne(t *testing.T) {
	b := openTestBridge(t)
	putAll(b, b.Router.Put, `{"name":"x"}`)
	putAll(b, b.Logs.Put, `{"name":"l"}`)
	putAll(b, b.Bind, `{"name":"x","binding":"l","pattern":"a","to":{"log":"l"}}`)
	request := requestOf[api.TransactionRequest](b, `{"id":"t","prepare":true,
		"ops":[{"op":"publish","exchange":"x","messages":[
		{"id":"m","value":1},{"id":"m","route":"a","partition":9,"value":2}]}]}`)
	steps, plan, err := b.newSteps(request, &memory.Meter{})
	b.must(err)
	steps[0].Publication.usesAllIDs = true
	b.must(b.Store.Do(func(tx *store.Tx) error {
		err := b.checkSteps(tx, steps)
		if err == nil {
			_, err = b.prepare(tx, request, steps, plan)
		}
		if prepared, ok := b.prepared.Get("t"); ok {
			prepared.Settings.UnroutedIDsFree = false
		}
		return err
	}))
	committed, err := b.Resolve(&api.TransactionTarget{ID: "t"}, api.Committed)
	b.must(err)
	results := slices.Collect(committed.Results[0].Published.All)
	if len(results) != 2 || !results[1].Duplicate || len(results[1].Routed) != 0 {
		t.Errorf("the results are %+v", results)
	}
}
