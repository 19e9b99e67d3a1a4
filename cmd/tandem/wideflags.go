package main

import (
	"errors"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// This file has the flags for what other brokers' messages have. They take what a query of a publish takes.

const keyBase64Flag = "key-base64"

// parseField returns a message that has only the field of that name.
func parseField(name, text string) (message client.Message, err error) {
	var raw api.RawMessage
	if err := raw.Set(name, text); err != nil {
		return message, err
	}
	limits := core.WidestLimits()
	parsed, err := raw.Finish(nil, "", &limits)
	if err != nil {
		return message, err
	}
	parsed.Record(0).Decode(&message)
	return message, nil
}

func addKeyBase64(flags *pflag.FlagSet, key *[]byte, usage string) {
	flags.Func(keyBase64Flag, usage, func(text string) error {
		parsed, err := parseField(api.KeyBase64, text)
		*key = parsed.Key
		return err
	})
}

// rejectSecondKey fails if --key-base64 is given with another flag for the key.
func rejectSecondKey(cmd *cobra.Command, others ...string) error {
	if !cmd.Flags().Changed(keyBase64Flag) {
		return nil
	}
	return rejectFlags(cmd, "does not go with --key-base64; give one or the other", others...)
}

func (t *template) addWideFlags(flags *pflag.FlagSet) {
	m := &t.shared
	addKeyBase64(flags, &m.Key, "the key of every message in `base64`, for one that is not text")
	flags.Func("timestamp", "the producer's own `time`, in Unix milliseconds or RFC 3339", func(text string) error {
		parsed, err := parseField(core.FieldTimestamp.String(), text)
		m.Timestamp = parsed.Timestamp
		return err
	})
	flags.Func("typed-headers", "repeated or typed headers, as the `JSON` that --json prints", func(text string) error {
		limits := core.WidestLimits()
		headers, err := api.ParseTypedHeaders([]byte(text), &limits)
		m.TypedHeaders = append(m.TypedHeaders, headers...)
		return err
	})
	flags.Func("properties", "a protocol's properties, as the `JSON` that --json prints", func(text string) error {
		parsed, err := parseField(core.FieldProperties.String(), text)
		m.Properties = parsed.Properties
		return err
	})
}

// checkKeyFlags refuses a key that is given twice, or that a terminal has sent in another charset than UTF-8.
func (p *publisher) checkKeyFlags() error {
	if p.cmd.Flags().Changed(keyBase64Flag) {
		return rejectSecondKey(p.cmd, "key", "fixed-key")
	}
	if !utf8.Valid(p.shared.Key) || !utf8.Valid(p.fixedKey) {
		return usageError(p.cmd, errors.New("the key is not UTF-8; convert it, or give its bytes with --key-base64"))
	}
	return nil
}
