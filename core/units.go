package core

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads Go's durations, with optional leading counts of weeks and days.
func ParseDuration(text string) (time.Duration, error) {
	if number, err := strconv.ParseFloat(text, 64); err == nil && number != 0 {
		return 0, Errorf(Invalid,
			"the duration %s has no unit; write it as a string such as \"250ms\", \"30s\", \"1h30m\" or \"7d\"",
			Quote(text))
	}
	total, ok := parseDaysAndRest(text)
	if !ok {
		return 0, Errorf(Invalid,
			"%s is not a duration from 0 to 100 years; write it as \"250ms\", \"30s\", \"1h30m\" or \"7d\"",
			Quote(text))
	}
	return total, nil
}

func parseDaysAndRest(text string) (total time.Duration, ok bool) {
	for _, unit := range [...]struct {
		letter string
		hours  time.Duration
	}{{"w", 7 * 24}, {"d", 24}} {
		count, rest, found := strings.Cut(text, unit.letter)
		if !found {
			continue
		}
		// Go has no unit above the hour, so the count is read as hours and then multiplied.
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || hours > (MaxDuration-total)/unit.hours {
			return 0, false
		}
		total += hours * unit.hours
		text = rest
		if text == "" {
			return total, true
		}
	}
	rest, err := time.ParseDuration(text)
	return total + rest, err == nil && rest >= 0 && rest <= MaxDuration-total
}

// FormatDuration writes the short form that ParseDuration reads: 5m, not 5m0s.
func FormatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// groupedBytes matches a count of bytes such as 1.000, in which many countries read the point as marking thousands.
var groupedBytes = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3} *[bB]?$`)

// ParseSize reads a number of bytes with an optional unit: 512MB, 1GiB, or 1Gi as Kubernetes writes it.
func ParseSize(text string) (int64, error) {
	if groupedBytes.MatchString(text) {
		return 0, Errorf(Invalid,
			"the size %s is ambiguous, since the point may mark thousands or a fraction; write it without one",
			Quote(text))
	}
	number := strings.TrimRight(text, "BKMGTbkmgtiI")
	unit, known := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}[strings.ToLower(text[len(number):])]
	count, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	size := count * unit
	partOfAByte := size != math.Trunc(size) && (unit == 1 || size < 1)
	if !known || err != nil || math.IsNaN(size) || size < 0 || size > 1<<53 || partOfAByte {
		return 0, Errorf(Invalid,
			"%s is not a size; write a number of bytes, or a string such as \"512MB\" or \"1GiB\"", Quote(text))
	}
	return int64(math.Round(size)), nil
}

// RoundSize writes a number of bytes for people: 512 B, 1.5 GiB.
func RoundSize(bytes int64) string {
	size := float64(bytes)
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + " " + units[0]
}

// ParseTime reads an RFC 3339 time.
func ParseTime(text string) (time.Time, error) {
	// An unescaped + in a URL's query arrives as a space.
	if at := len(text) - len("+00:00"); at > 0 && text[at] == ' ' {
		text = text[:at] + "+" + text[at+1:]
	}
	// The standard allows a small t and z; Go does not.
	parsed, err := time.Parse(time.RFC3339Nano, strings.ToUpper(text))
	if err != nil {
		return time.Time{}, Errorf(Invalid, "%s is not an RFC 3339 time such as 2030-01-31T09:00:00Z", Quote(text))
	}
	return parsed, nil
}

// UnixNanos is t.UnixNano, clamped to the range from 0 to the largest int64.
func UnixNanos(t time.Time) int64 {
	return max(0, int64(t.Sub(time.Unix(0, 0))))
}

// Time turns stored Unix nanoseconds into the UTC time that users see.
func Time(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }
