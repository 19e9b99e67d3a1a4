package expr

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// rawNumber is a number that an int cannot hold. It keeps its text, so that 1.10 is written back as 1.10.
type rawNumber struct {
	text    string
	nearest float64
	bigInt  bool // an integer beyond 64 bits, for which only text is exact
}

// parseNumber reads a JSON number.
func parseNumber(text []byte) any {
	isFractionOrExponent := func(c byte) bool { return c == '.' || c > '9' }
	whole := string(text) != "-0" && !slices.ContainsFunc(text, isFractionOrExponent)
	if whole {
		if n, err := strconv.Atoi(string(text)); err == nil {
			return n
		}
	}
	n := rawNumber{text: string(text), bigInt: whole}
	// Past the range of a float the nearest is an infinity, which still compares rightly.
	n.nearest, _ = strconv.ParseFloat(n.text, 64)
	return n
}

// toFloat returns the nearest float, and whether v is a number at all.
func toFloat(v any) (float64, bool) {
	switch v := v.(type) {
	case int:
		return float64(v), true
	case float64:
		return v, true
	case rawNumber:
		return v.nearest, true
	}
	return 0, false
}

func isInteger(v any) bool {
	n, _ := v.(rawNumber)
	_, ok := v.(int)
	return ok || n.bigInt
}

// exactInt returns the int that a number equals, if there is one.
func exactInt(v any) (int, bool) {
	if n, ok := v.(int); ok {
		return n, true
	}
	f, ok := toFloat(v)
	return int(f), ok && !isInteger(v) && f == math.Trunc(f) && f >= math.MinInt && f < -math.MinInt
}

// needInt returns an index, a count or a bound, and fails the run if v is not an integer.
func needInt(v any) int {
	n, ok := exactInt(v)
	if !ok {
		fail("found %s, expected an integer of at most 64 bits", describe(v))
	}
	return n
}

// compareNumbers is exact. x and y are the floats nearest to a and b, and not NaN.
func (in *Input) compareNumbers(a, b any, x, y float64) int {
	// Rounding never reverses an order, and below 2^53 it changes no integer.
	if x != y || math.Abs(x) < 1<<53 || !isInteger(a) && !isInteger(b) {
		return cmp.Compare(x, y)
	}
	left, right := in.digits(a), in.digits(b)
	if x < 0 {
		left, right = right, left
	}
	return cmp.Or(cmp.Compare(len(left), len(right)), strings.Compare(left, right))
}

// digits writes out a number that has no fraction.
func (in *Input) digits(v any) string {
	if isInteger(v) {
		return in.keyText(v)
	}
	in.spend(failureCost)
	f, _ := toFloat(v)
	if math.IsInf(f, 0) || math.IsNaN(f) {
		fail("a number is too large to be exact, or is not a number")
	}
	return strconv.FormatFloat(f, 'f', 0, 64)
}

// keyText is the text of a value that serves as a message's key or as a name in an object.
func (in *Input) keyText(v any) string {
	var text string
	switch v := v.(type) {
	case string:
		text = v
	case bool:
		text = strconv.FormatBool(v)
	case int:
		text = strconv.Itoa(v)
	case rawNumber:
		text = v.text
	case float64:
		in.spend(elementCost)
		text = formatFloat(v)
	default:
		fail("a key must be a string, a number or a boolean, not %s", describe(v))
	}
	in.spend(len(text))
	return text
}

func formatFloat(f float64) string {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		fail("the result holds %v, which is not a JSON number; look for a division by zero", f)
	}
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
