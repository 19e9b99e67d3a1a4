package core_test

import (
	"errors"
	"math"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

const day = 24 * time.Hour

// checkParser checks what a parser takes and what it refuses.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); !errors.Is(err, core.Invalid) {
			t.Errorf("%q: got %v, %v; want it refused", text, got, err)
		}
	}
}

func TestParseDuration(t *testing.T) {
	checkParser(t, core.ParseDuration, map[string]time.Duration{
		"250ms":    250 * time.Millisecond,
		"1h30m":    90 * time.Minute,
		"7d":       7 * day,
		"1.5d":     36 * time.Hour,
		"1d12h":    36 * time.Hour,
		"1w":       7 * day,
		"1.5w1d2h": 11*day + 14*time.Hour,
		"0s":       0,
		"0":        0,
		"36500d":   core.MaxDuration,
	}, "", "30", "1.5", "1e3", "-1s", "-1d", "1d-1h", "d", "1d1d", "1h2d", "1d5", "5 s", "1d1w", "1w1w", "5214w3d",
		"36500d1ns", "36501d", "876001h", "9999999999d", "NaN")
}

func TestFormatDurationIsShort(t *testing.T) {
	for _, text := range []string{"0s", "250ms", "10s", "1m30s", "10m", "1h", "1h10m", "1h0m10s", "24h", "36h", "7d"} {
		if parsed, _ := core.ParseDuration(text); core.FormatDuration(parsed) != text {
			t.Errorf("%q is written as %q", text, core.FormatDuration(parsed))
		}
	}
}

func TestADurationSurvivesItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		units := []time.Duration{1, time.Millisecond, time.Second, time.Minute, time.Hour, day}
		unit := rapid.SampledFrom(units).Draw(t, "unit")
		want := unit * time.Duration(rapid.Int64Range(0, int64(core.MaxDuration/unit)).Draw(t, "count"))
		if got, err := core.ParseDuration(core.FormatDuration(want)); got != want || err != nil {
			t.Fatalf("%d came back as %d, %v", want, got, err)
		}
	})
}

func TestParseSize(t *testing.T) {
	checkParser(t, core.ParseSize, map[string]int64{
		"0":        0,
		"1234":     1234,
		"5B":       5,
		"512MB":    512e6,
		"1GiB":     1 << 30,
		"1.5 kib":  1536,
		"1.1MB":    1_100_000,
		"0.1KiB":   102,
		"2TB":      2e12,
		"1e3":      1000,
		"512Mi":    512 << 20,
		"1.125Gi":  1152 << 20,
		"500.0":    500,
		"1000.000": 1000,
	}, "", "MB", "-1", "500.000", "1.000 B", "1M", "1iB", "1XB", "1 MB ", "NaN", "Inf", "1e30", "9000000TB")
}

// Rounding "0.4" to 0 would turn a tight bound into none.
func TestASizeIsNeverAPartOfAByte(t *testing.T) {
	checkParser(t, core.ParseSize, nil, "0.4", "1.5", "2.5B", "0.0001KB")
}

func TestParseTime(t *testing.T) {
	const nine = 1896080400 * int64(time.Second)
	checkParser(t, func(text string) (int64, error) {
		parsed, err := core.ParseTime(text)
		return core.UnixNanos(parsed), err
	}, map[string]int64{
		"2030-01-31T09:00:00Z":           nine,
		"2030-01-31T09:00:00.000000001Z": nine + 1,
		"2030-01-31T11:00:00+02:00":      nine,
		"2030-01-31T11:00:00 02:00":      nine,
		"2030-01-31t09:00:00z":           nine,
		"0001-01-01T00:00:00Z":           0,
		"9999-12-31T23:59:59Z":           math.MaxInt64,
	}, "", "2030-01-31", "2030-01-31T09:00:00", "2030-02-31T09:00:00Z", "1896080400")
}

func FuzzUnits(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5d2h", "36500d", "30", "512MB", "1.5 GiB", "2030-01-31T09:00:00 02:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := core.ParseDuration(text); err == nil {
			again, err := core.ParseDuration(core.FormatDuration(d))
			if d < 0 || d > core.MaxDuration || again != d || err != nil {
				t.Fatalf("%q is %d, then %d, %v", text, d, again, err)
			}
		}
		if size, err := core.ParseSize(text); err == nil {
			if again, err := core.ParseSize(strconv.FormatInt(size, 10)); again != size || err != nil {
				t.Fatalf("%q is %d, then %d, %v", text, size, again, err)
			}
		}
		if at, err := core.ParseTime(text); err == nil && core.UnixNanos(at) < 0 {
			t.Fatalf("%q is %d", text, core.UnixNanos(at))
		}
	})
}
