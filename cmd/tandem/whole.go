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

// wholeFlags are the flags for what a whole message brings along itself.
func wholeFlags() []string {
	return []string{"key", "fixed-key", "type", "header", "content-type", "route", "reply-to", "correlation-id"}
}

// isDelivery reports whether JSON is a message as --json prints one: a body beside its place in a log or a queue.
func isDelivery(line []byte) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(line, &fields) != nil {
		return false
	}
	has := func(name string) bool { return fields[name] != nil }
	hasPlace := has("log") && has("offset") || has("queue") && has("seq") || has("exchange")
	return hasPlace && has("time") && slices.ContainsFunc([]string{"value", "text", "base64", "tombstone"}, has)
}

// contentOf returns a message's JSON without what the server added to it: where it lay, and how it fared there.
func contentOf(line []byte, limits *core.Limits) ([]byte, error) {
	kept := []string{
		"value", "text", "base64", "tombstone",
		"key", "id", "route", "headers", "content_type", "reply_to", "correlation_id", "priority",
	}
	content, dropped := []byte("{"), ""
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

// wholeMessage turns a line that --json printed back into its message. flagged has what the command's flags add.
func (p *publication) wholeMessage(line []byte, flagged *client.Message) (message client.Message, err error) {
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
	message.ID, message.Priority = cmp.Or(flagged.ID, message.ID), cmp.Or(flagged.Priority, message.Priority)
	message.Partition, message.TTL = flagged.Partition, flagged.TTL
	message.Delay, message.DeliverAt = flagged.Delay, flagged.DeliverAt
	return message, nil
}
