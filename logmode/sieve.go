package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
)

// sieve picks messages by key and filter, and counts the work so that one read scans a bounded amount.
type sieve struct {
	key    *string
	filter *expr.Filter
	input  expr.Input
	passed int
}

// newSieve returns nil if every message is wanted.
func newSieve(key *string, filter string, limits *core.Limits) (*sieve, error) {
	if key == nil && filter == "" {
		return nil, nil
	}
	s := &sieve{key: key}
	if filter != "" {
		var err error
		s.filter, err = expr.CompileFilter(filter, limits)
		if err != nil {
			return nil, core.AsError(err).In("filter")
		}
	}
	return s, nil
}

// fresh returns the same sieve with no work spent.
func (s *sieve) fresh() *sieve {
	if s == nil {
		return nil
	}
	return &sieve{key: s.key, filter: s.filter}
}

func (s *sieve) passes(record core.Record) bool {
	s.passed += core.ScanOverhead + len(record.Fields) + len(record.Body)
	if s.key != nil {
		if key := record.Fields.Get(core.FieldKey); key == nil || string(key) != *s.key {
			return false
		}
	}
	if s.filter == nil {
		return true
	}
	s.input.Reset(record)
	matches, err := s.filter.Match(&s.input)
	return matches && err == nil
}

func (s *sieve) isTired() bool { return max(s.passed, s.input.Work()) >= core.ScanWork }
