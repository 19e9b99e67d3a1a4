package api

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// Duration is a string such as "30s" or "7d" in JSON.
type Duration time.Duration

// String returns the short form, such as "5m".
func (d Duration) String() string { return core.FormatDuration(time.Duration(d)) }

// MarshalText writes the short form.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText refuses a number without a unit.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := core.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Size is a number of bytes; requests may also give a string such as "512MB".
type Size int64

// UnmarshalText reads a number with an optional unit.
func (s *Size) UnmarshalText(text []byte) error {
	parsed, err := core.ParseSize(string(text))
	*s = Size(parsed)
	return err
}

// UnmarshalJSON reads a number or a string.
func (s *Size) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(withoutZeroFraction(data))
	}
	return s.UnmarshalText([]byte(text))
}

// withoutZeroFraction turns the JSON number 500.000 into 500. [core.ParseSize] would refuse it as ambiguous,
// but in JSON a point never marks thousands.
func withoutZeroFraction(number []byte) []byte { return bytes.TrimSuffix(number, []byte(".000")) }

// Position is a place in a log: [Earliest], [Latest], an offset, a time, or the
// cursor that an earlier answer gave as next.
type Position string

// The two ends of a log.
const (
	Earliest Position = "earliest"
	Latest   Position = "latest"
)

// AtOffset is the position of an offset.
func AtOffset(offset int64) Position { return Position(strconv.FormatInt(offset, 10)) }

// AtTime is the position of the first message stored at or after t.
func AtTime(t time.Time) Position { return Position(t.UTC().Format(time.RFC3339Nano)) }

// UnmarshalText takes any text; the log that is read decides whether it is valid.
func (p *Position) UnmarshalText(text []byte) error {
	*p = Position(text)
	return nil
}
