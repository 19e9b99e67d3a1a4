package expr

import (
	"cmp"
	"math"
	"strings"
	"time"
)

// comparison returns the operation of an operator that gives a boolean, or nil for any other.
func comparison(operator string) operation {
	switch operator {
	case "==":
		return func(in *Input, args []any) any { return in.equal(args[0], args[1], 0) }
	case "!=":
		return func(in *Input, args []any) any { return !in.equal(args[0], args[1], 0) }
	case "<":
		return ordering(-1, -1)
	case "<=":
		return ordering(-1, 0)
	case ">":
		return ordering(1, 1)
	case ">=":
		return ordering(0, 1)
	case "in":
		return isIn
	case "contains":
		return stringOperator(strings.Contains, true)
	case "startsWith":
		return stringOperator(strings.HasPrefix, false)
	case "endsWith":
		return stringOperator(strings.HasSuffix, false)
	}
	return nil
}

// ordering returns an operator that is true if compare's result is from least to most.
func ordering(least, most int) operation {
	return func(in *Input, args []any) any {
		order, ordered := in.compare(args[0], args[1])
		return ordered && least <= order && order <= most
	}
}

// compare gives -1, 0 or 1. ordered is false for NaN; values of different types fail.
func (in *Input) compare(a, b any) (order int, ordered bool) {
	order, ordered, sameType := in.compareSameType(a, b)
	if !sameType {
		if a == nil || b == nil {
			fail("cannot compare %s with %s; give what may be missing a default with ??", describe(a), describe(b))
		}
		fail("cannot compare %s with %s", describe(a), describe(b))
	}
	return order, ordered
}

// compareSameType is compare, but reports values of different types with sameType unset instead of failing.
func (in *Input) compareSameType(a, b any) (order int, ordered, sameType bool) {
	switch x := a.(type) {
	case int:
		if y, ok := b.(int); ok {
			return cmp.Compare(x, y), true, true
		}
	case string:
		y, ok := b.(string)
		in.spend(min(len(x), len(y)))
		return strings.Compare(x, y), ok, ok
	case time.Time:
		y, ok := b.(time.Time)
		return x.Compare(y), ok, ok
	case time.Duration:
		y, ok := b.(time.Duration)
		return cmp.Compare(x, y), ok, ok
	}
	x, xOK := toFloat(a)
	y, yOK := toFloat(b)
	if !xOK || !yOK || math.IsNaN(x) || math.IsNaN(y) {
		return 0, false, xOK && yOK
	}
	return in.compareNumbers(a, b, x, y), true, true
}

func (in *Input) equal(a, b any, depth int) bool {
	in.descend(depth)
	switch x := a.(type) {
	case nil, bool:
		return a == b
	case rawString:
		in.spend(len(x.text))
		return a == b
	case []any:
		y, same := b.([]any)
		same = same && len(x) == len(y)
		for i := 0; same && i < len(x); i++ {
			same = in.equal(x[i], y[i], depth+1)
		}
		return same
	case map[string]any:
		y, same := b.(map[string]any)
		if !same || len(x) != len(y) {
			return false
		}
		// Stopping at a difference would make the cost depend on the map's random order.
		for name, value := range x {
			in.spend(visitCost + len(name))
			other, ok := y[name]
			entrySame := ok && in.equal(value, other, depth+1)
			same = same && entrySame
		}
		return same
	}
	order, ordered, _ := in.compareSameType(a, b)
	return ordered && order == 0
}

func isIn(in *Input, args []any) any {
	switch within := args[1].(type) {
	case nil:
	case []any:
		for _, element := range within {
			if in.equal(args[0], element, 0) {
				return true
			}
		}
	case map[string]any:
		if args[0] != nil {
			_, ok := within[in.keyText(args[0])]
			return ok
		}
	default:
		fail("in takes an array or an object, not %s; for strings use contains", describe(within))
	}
	return false
}

// isInRange is x in a..b, without building the range.
func isInRange(_ *Input, args []any) any {
	least, most := needInt(args[1]), needInt(args[2])
	n, ok := exactInt(args[0])
	return ok && least <= n && n <= most
}

// stringOperator makes an operator on two strings, which is false if either is nil.
// readsText is set if it may read all of the first, and so must pay for that.
func stringOperator(found func(text, part string) bool, readsText bool) operation {
	return func(in *Input, args []any) any {
		if args[0] == nil || args[1] == nil {
			return false
		}
		text, part := args[0].(string), args[1].(string)
		in.spend(len(part))
		if readsText {
			in.spend(len(text))
		}
		return found(text, part)
	}
}
