package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// wholeFlags lists the flags that conflict with --whole, which takes these fields from each message.
func wholeFlags() []string {
	return []string{
		"key", "fixed-key", "type", "header", "content-type", "route", "reply-to", "correlation-id",
		keyBase64Flag, "timestamp", "typed-headers", "properties",
	}
}

// isDelivery reports whether a line is a message as --json prints it: a body, a time, and where it came from.
func isDelivery(line []byte) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(line, &fields) != nil {
		return false
	}
	has := func(name string) bool { return fields[name] != nil }
	hasPlace := has("log") && has("offset") || has("queue") && has("seq") || has("exchange")
	return hasPlace && has("time") && slices.ContainsFunc([]string{"value", "text", "base64", "tombstone"}, has)
}

// contentOf returns a message's JSON without the fields that the server added, such as its offset and attempt count.
func contentOf(line []byte, limits *core.Limits) ([]byte, error) {
	kept := []string{
		"value", "text", "base64", "tombstone",
		"key", "id", "route", "headers", "content_type", "reply_to", "correlation_id", "priority",
		api.KeyBase64, "timestamp", "typed_headers", "properties",
	}
	content := []byte("{")
	var dropped string
	scanner := core.Scan(line, limits.JSONDepth)
	err := scanner.Object(func(name []byte) error {
		field := string(name)
		value, err := scanner.Value()
		if !slices.Contains(kept, field) {
			dropped = cmp.Or(dropped, field)
			return err
		}
		if len(content) > 1 {
			content = append(content, ',')
		}
		content = fmt.Appendf(content, `"%s":%s`, field, value)
		return err
	})
	if err == nil && dropped != "" && !isDelivery(line) {
		return nil, core.Unknown("field", dropped, kept)
	}
	return append(content, '}'), err
}

// wholeMessage parses a line that --json printed back into a message. flagged has the fields that flags have set.
func (p *publisher) wholeMessage(line []byte, flagged *client.Message) (message client.Message, err error) {
	limits := core.WidestLimits()
	content, err := contentOf(line, &limits)
	if err != nil {
		return message, err
	}
	var request api.PublishRequest
	if err := api.Bind(fmt.Appendf(nil, `{"message":%s}`, content), &request, &limits); err != nil {
		return message, err
	}
	request.Message.Record(0).Decode(&message)
	// A log refuses a priority, which a message from a queue may have.
	if p.to.Log != "" {
		message.Priority = 0
	}
	message.ID = cmp.Or(flagged.ID, message.ID)
	message.Priority = cmp.Or(flagged.Priority, message.Priority)
	message.Partition = flagged.Partition
	message.TTL = flagged.TTL
	message.Delay = flagged.Delay
	message.DeliverAt = flagged.DeliverAt
	return message, nil
}
