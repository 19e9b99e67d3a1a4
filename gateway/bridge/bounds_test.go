package bridge

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestACompressedBatchKeepsItsPartitionsWithoutItsDuplicates(t *testing.T) {
	b := openTestBridge(t)
	putAll(b, b.Logs.Put, `{"name":"l","compression":"zstd","partitions":4}`)
	messages := numbered(4, `{"id":"m%[1]d","partition":%[1]d,"text":"`+strings.Repeat("a", 1000)+`"}`)
	var partitions []int
	for _, sent := range [][]string{messages[1:2], messages} {
		request := requestOf[api.BatchRequest](b, `{"name":"l","messages":[`+strings.Join(sent, ",")+`]}`)
		done, err := b.Publish(api.LogMode, request)
		b.must(err)
		for result := range done.Results.All {
			partitions = append(partitions, result.Partition)
		}
	}
	if !slices.Equal(partitions, []int{1, 0, 1, 2, 3}) {
		t.Errorf("the messages went to the partitions %v", partitions)
	}
}

func TestATransactionCommitsABoundedNumberOfPartitions(t *testing.T) {
	const partitions = 1000
	b := openTestBridge(t)
	putAll(b, b.Logs.Put, fmt.Sprintf(`{"name":"l","partitions":%d}`, partitions))
	const commits = core.TransactionOffsets/partitions + 1
	fill := `{"name":"l","messages":[` + strings.Join(numbered(commits, `{"partition":0,"value":%d}`), ",") + `]}`
	done, err := b.Publish(api.LogMode, requestOf[api.BatchRequest](b, fill))
	b.must(errors.Join(err, done.Ticket.Wait()))
	poller, err := b.Logs.Join(requestOf[api.PollRequest](b, `{"name":"l","group":"g","member":"m"}`), false)
	b.must(err)
	poller.Close()
	others := strings.Join(numbered(partitions, `"%d":0`)[1:], ",")
	ops := numbered(commits+1, `{"op":"commit","log":"l","group":"g","member":"m","offsets":{"0":%d,`+others+`}}`)[1:]
	transact := func(ops []string) error {
		_, err := b.Transact(requestOf[api.TransactionRequest](b, `{"ops":[`+strings.Join(ops, ",")+`]}`))
		return err
	}
	if err := transact(ops); !errors.Is(err, core.TooLarge) {
		t.Errorf("got the error %v", err)
	}
	b.must(transact(ops[1:]))
}

func TestKeysForManyCompactedLogsCountTheirReads(t *testing.T) {
	const logs, keys = 10, 7000
	b := openTestBridge(t)
	putAll(b, b.Router.Put, `{"name":"x"}`)
	putAll(b, b.Logs.Put, numbered(logs, `{"name":"l%d","compact":true}`)...)
	putAll(b, b.Bind, numbered(logs, `{"name":"x","binding":"b%[1]d","to":{"log":"l%[1]d"}}`)...)
	batch := `{"name":"x","messages":[` + strings.Join(numbered(keys, `{"key":"k%d","value":1}`), ",") + `]}`
	if _, err := b.Publish(api.ExchangeMode, requestOf[api.BatchRequest](b, batch)); !errors.Is(err, core.TooLarge) {
		t.Errorf("got the error %v", err)
	}
}
