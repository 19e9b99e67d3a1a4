package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// Check refuses settings, with their defaults, that no log can have.
func (s LogSettings) Check() error {
	if s.KafkaConfig != nil && s.KafkaConfig.bytes() > KafkaConfigBytes {
		return core.Errorf(core.Invalid,
			"kafka_config: its names and values take at most %d bytes; shorten its lists", KafkaConfigBytes)
	}
	return core.OneOf("compression", *s.Compression, NoCompression, Zstd)
}

func (c KafkaConfig) bytes() (total int) {
	for name, value := range c {
		total += len(name) + len(value)
	}
	return total
}

// Check refuses settings, with their defaults, that no queue can have.
func (s QueueSettings) Check() error {
	if backoff := s.Backoff; *backoff.Min > *backoff.Max {
		return core.Errorf(core.Invalid, "backoff: min (%s) is longer than max (%s); raise max or lower min",
			*backoff.Min, *backoff.Max)
	}
	return cmp.Or(
		core.OneOf("on_expiry", *s.OnExpiry, ExpireToDead, Drop),
		core.OneOf("overflow", *s.Overflow, Reject, DropOldest),
	)
}

// Check refuses settings, with their defaults, that no exchange can have.
func (s ExchangeSettings) Check() error {
	if len(s.Subjects) > core.CapturedSubjects {
		return core.Errorf(core.Invalid, "subjects: an exchange captures at most %d; use wildcards",
			core.CapturedSubjects)
	}
	for _, subject := range s.Subjects {
		if err := CheckSubject(subject, true); err != nil {
			return core.AsError(err).In("subjects")
		}
	}
	return core.OneOf("unrouted", *s.Unrouted, Count, Reject)
}

// IsReservedSubject reports whether a NATS subject belongs to Tandem's API, to NATS itself or to a reply inbox.
func IsReservedSubject(subject string) bool {
	first, _, _ := strings.Cut(subject, ".")
	return first == "tandem" || first == "_INBOX" || strings.HasPrefix(first, "$")
}

// CheckSubject refuses what is not a NATS subject, or is a reserved one.
func CheckSubject(subject string, wildcards bool) error {
	words := strings.Split(subject, ".")
	valid := len(subject) <= core.MaxNameBytes && !slices.Contains(words[:len(words)-1], ">")
	for _, word := range words {
		hasBlank := strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r == 0x7f })
		isPlain := word != "" && !core.HasWildcard(word) && !hasBlank
		valid = valid && (isPlain || wildcards && (word == "*" || word == ">"))
	}
	switch {
	case !valid && wildcards:
		return core.Errorf(core.Invalid, "%s is not a NATS subject: that is words joined by single dots, where a "+
			"whole word may be * or, at the end, >", core.Quote(subject))
	case !valid:
		return core.Errorf(core.Invalid,
			"%s is not a NATS subject to send to: that is words joined by single dots, without wildcards",
			core.Quote(subject))
	case IsReservedSubject(subject):
		return core.Errorf(core.Invalid,
			"the subject %s is reserved, as is all under tandem, _INBOX and $; choose another", core.Quote(subject))
	}
	return nil
}
