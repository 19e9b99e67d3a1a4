package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// template is what the messages of one publish command share.
type template struct {
	shared client.Message
	// kind is nil to choose one for each body.
	kind *client.BodyKind
}

func (t *template) addFlags(flags *pflag.FlagSet) {
	m := &t.shared
	addKey(flags, &m.Key,
		"the `key`, which picks a log's partition; for JSON or CSV input, the field or column that holds it")
	flags.Func("header", "a header as `name=value`; repeat it for more", t.addHeader)
	addText(flags, &m.ID, "id", "makes the publish safe to repeat; message N of a file gets `ID`:N")
	flags.Func("type", "the bodies' `type`: json, text or bytes (default: the first of these that fits)", t.setKind)
	flags.StringVar(&m.ContentType, "content-type", "", "a media `type` to keep with the message")
	flags.StringVar(&m.Route, "route", "", "the `route` that an exchange's patterns match")
	flags.StringVar(&m.ReplyTo, "reply-to", "", "the `queue` for an answer")
	flags.StringVar(&m.CorrelationID, "correlation-id", "", "an `id` that ties an answer to its request")
	addPartition(flags, &m.Partition, "logs: the partition's `number`, whatever the key")
	flags.Var((*countFlag)(&m.Priority), "priority", "queues: 0 to 9, higher first")
	flags.Var((*durationFlag)(&m.TTL), "ttl", "queues: how long it may wait once it is due")
	flags.Func("delay", "queues: hold it back for a `duration`, or until an RFC 3339 time", t.setDelay)
	t.addWideFlags(flags)
}

func (t *template) setDelay(text string) (err error) {
	if strings.Contains(text, ":") {
		t.shared.DeliverAt, err = core.ParseTime(text)
	} else {
		t.shared.Delay, err = core.ParseDuration(text)
	}
	return err
}

func addPartition(flags *pflag.FlagSet, partition **int, usage string) {
	flags.Func("partition", usage, func(text string) error {
		number, err := parseCount(text)
		*partition = &number
		return err
	})
}

func (t *template) addHeader(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return errors.New("write a header as name=value")
	}
	if _, given := t.shared.Headers[name]; given {
		return fmt.Errorf("header %s is given twice; keep one", core.Quote(name))
	}
	if t.shared.Headers == nil {
		t.shared.Headers = map[string]string{}
	}
	t.shared.Headers[name] = value
	return nil
}

func (t *template) setKind(text string) error {
	kind, ok := map[string]client.BodyKind{"json": client.JSON, "text": client.Text, "bytes": client.Bytes}[text]
	if !ok {
		return core.Unknown("type", text, []string{"json", "text", "bytes"})
	}
	t.kind = &kind
	return nil
}

// message returns the message with that body. number counts from 1, and is 0 for one that is not from a file.
func (t *template) message(body []byte, number int64) client.Message {
	message := t.shared
	message.Body = body
	if t.kind != nil {
		message.Kind = *t.kind
	} else {
		message.Kind = api.SniffKind(body, core.DefaultLimits().JSONDepth)
	}
	if message.ID != "" && number > 0 {
		message.ID += ":" + strconv.FormatInt(number, 10)
	}
	return message
}
