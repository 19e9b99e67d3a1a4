package main

import (
	"context"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumeAsKafka starts a consumer that takes some of a log's first messages, and stays until the script ends.
func consumeAsKafka(ts *testscript.TestScript, _ bool, args []string) {
	verdict, log, group := args[0], args[1], args[2]
	count, err := strconv.Atoi(args[3])
	ts.Check(err)
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	address := waitFor(ts, `Kafka's clients" address=(\S+)`, "server.err")[1]
	connect := func(options ...kgo.Opt) *kgo.Client {
		cl, err := kgo.NewClient(append(options, kgo.SeedBrokers(address), kgo.FetchMaxWait(50*time.Millisecond))...)
		ts.Check(err)
		ts.Defer(cl.Close)
		return cl
	}

	options := []kgo.Opt{kgo.ConsumerGroup(group), kgo.DisableAutoCommit()}
	if verdict == "reject" {
		options = []kgo.Opt{kgo.ShareGroup(group)}
		start := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: log}
		start.Partitions = []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}}
		seek := &kmsg.AlterShareGroupOffsetsRequest{GroupID: group}
		seek.Topics = append(seek.Topics, start)
		_, err := connect().Request(ctx, seek)
		ts.Check(err)
	}
	consumer := connect(append(options, kgo.ConsumeTopics(log))...)
	var records []*kgo.Record
	for len(records) < count {
		fetches := consumer.PollRecords(ctx, count-len(records))
		ts.Check(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	if verdict == "reject" {
		consumer.MarkAcks(kgo.AckReject, records...)
		ts.Check(consumer.FlushAcks(ctx))
	} else {
		ts.Check(consumer.CommitRecords(ctx, records...))
	}
}
