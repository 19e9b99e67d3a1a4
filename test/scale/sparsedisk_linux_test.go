package scale

import (
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// BenchmarkSparseDisk passes one small message in 240 to a second log, and empties the first.
func BenchmarkSparseDisk(b *testing.B) {
	for _, by := range []string{"exchange", "feed"} {
		for _, megabytes := range []int{960, 96} {
			b.Run(fmt.Sprintf("%s/%dMB", by, megabytes), func(b *testing.B) { keepOneIn240(b, by, megabytes) })
		}
	}
}

func keepOneIn240(b *testing.B, by string, megabytes int) {
	const every, bodyBytes, rareBytes, constant = 240, 1000, 8, 64 << 20
	ctx, server, filter := b.Context(), startProcess(b), new(`key == "rare"`)
	all, few := server.createLog("all", client.LogSettings{}), server.createLog("few", client.LogSettings{})
	target := all.Target
	var err error
	if by == "exchange" {
		exchange := server.Exchange("x")
		target = exchange.Target
		_, err = exchange.Put(ctx, client.ExchangeSettings{})
		must(b, err)
		_, err = exchange.Binding("all").Put(ctx, client.BindingSettings{To: client.Destination{Log: "all"}})
		must(b, err)
		_, err = exchange.Binding("few").
			Put(ctx, client.BindingSettings{To: client.Destination{Log: "few"}, Filter: filter})
	} else {
		_, err = server.Feed("f").
			Put(ctx, client.FeedSettings{Log: "all", To: client.Destination{Log: "few"}, Filter: filter})
	}
	must(b, err)

	messages := megabytes * megabyte / bodyBytes
	load{count: messages, bodyBytes: bodyBytes, perBatch: every, shape: func(n int, message *client.Message) {
		message.Key, message.Body = nil, message.Body[:bodyBytes]
		if n%every == every-1 {
			message.Key, message.Body = []byte("rare"), message.Body[:rareBytes]
		}
	}}.publish(b, target)
	await(b, "the second log has its messages",
		func() bool { return describe(b, few).Stats.Messages == int64(messages/every) })
	note("data folder before the first log is emptied", "%.1f MB", float64(server.folderBytes())/megabyte)

	_, err = all.Truncate(ctx, api.Latest, nil)
	must(b, err)
	emptied, live := time.Now(), describe(b, few).Stats.Bytes
	bound := 2*live + constant
	holdsOrIsLate := func() bool { return server.folderBytes() <= bound || time.Since(emptied) > time.Minute }
	goal(b, "time until the folder is within its bound", await(b, "the folder has shrunk", holdsOrIsLate).Seconds(), 60,
		"s")
	time.Sleep(time.Minute - time.Since(emptied))
	note("live messages", "%.3f MB", float64(live)/megabyte)
	note("journal after a minute", "%.3f MB", float64(bytesUnder(server.data+"/shard-0/journal"))/megabyte)
	goal(b, "data folder after a minute", float64(server.folderBytes())/megabyte, float64(bound)/megabyte, "MB")
	note("memory", "%.0f MB", float64(server.peakMemory())/megabyte)

	// A small folder proves nothing unless the messages are still in it.
	next := every - 1
	kept := replay(b, few, func(d *client.Delivery) {
		if numberOf(d) != next {
			b.Fatalf("message %d comes where %d should", numberOf(d), next)
		}
		next += every
	})
	if kept != messages/every {
		b.Fatalf("%d messages are left, want %d", kept, messages/every)
	}
}
