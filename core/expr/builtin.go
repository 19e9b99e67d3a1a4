package expr

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/expr-lang/expr/builtin"
)

// function returns the operation for one of the language's functions. Those that
// expr-lang would make inexact, unordered or unbounded are implemented here.
func function(name string) operation {
	switch name {
	case "len":
		return length
	case "type":
		return typeName
	case "int":
		return toInt
	case "abs":
		return abs
	case "ceil", "floor", "round":
		return rounding(libraryFunction(name))
	case "string":
		return toString
	case "toJSON":
		return toJSON
	case "fromJSON":
		return fromJSON
	case "first":
		return func(in *Input, args []any) any { return get(in, []any{args[0], 0}) }
	case "last":
		return func(in *Input, args []any) any { return get(in, []any{args[0], -1}) }
	case "get":
		return get
	case "take":
		return take
	case "keys":
		return entries(func(name string, _ any) any { return name })
	case "values":
		return entries(func(_ string, value any) any { return value })
	case "toPairs":
		return entries(func(name string, value any) any { return []any{name, value} })
	case "fromPairs":
		return fromPairs
	case "merge":
		return merge
	case "flatten":
		return func(in *Input, args []any) any { return in.flatten([]any{}, needArray(args[0]), 0) }
	case "uniq":
		return uniq
	case "sort":
		return sortValues
	case "min":
		return minOrMax(-1)
	case "max":
		return minOrMax(1)
	case "mean", "median":
		return statistic(libraryFunction(name))
	}
	return libraryFunction(name)
}

// libraryFunction wraps one of expr-lang's functions, to pay for its arguments and its result.
func libraryFunction(name string) operation {
	f := builtin.Builtins[builtin.Index[name]]
	return func(in *Input, args []any) any {
		for i, arg := range args {
			args[i] = in.toLibrary(arg)
		}
		in.prepay(name, args)
		var result any
		var err error
		switch {
		case f.Fast != nil:
			result = f.Fast(args[0])
		case f.Safe != nil:
			// These refuse to build a result past the size that they are given.
			if in.left > 2*baseBudget {
				in.body.reserve()
			}
			result, _, err = f.Safe(uint(in.left/byteCost), args...)
			if err != nil && err.Error() == "memory budget exceeded" {
				in.failOverBudget()
			}
		default:
			result, err = f.Func(args...)
		}
		if err != nil {
			fail("%s: %v", name, err)
		}
		return in.fromLibrary(result)
	}
}

// prepay covers what a function costs beyond one pass over its arguments.
func (in *Input) prepay(name string, args []any) {
	switch name {
	case "split", "splitAfter":
		parts := strings.Count(args[0].(string), args[1].(string)) + 1
		if len(args) == 3 && needInt(args[2]) >= 0 {
			parts = min(parts, needInt(args[2]))
		}
		in.spendEach(parts, elementCost)
	case "replace":
		in.spendEach(strings.Count(args[0].(string), args[1].(string)), nodeCost)
	case "trim":
		if len(args) == 2 {
			in.spendEach(len(args[0].(string)), len(args[1].(string)))
		}
	case "date", "duration":
		text, _ := args[0].(string)
		in.spendEach(len(text)+nodeCost, elementCost)
		if len(args) >= 3 {
			in.spend(zoneCost)
		}
	case "timezone":
		in.spend(zoneCost)
	}
}

// toLibrary prepares an argument for code outside this package, and pays for a pass over it.
func (in *Input) toLibrary(v any) any {
	switch v := v.(type) {
	case string:
		in.spendEach(len(v), byteCost)
	case []any:
		in.spendEach(len(v), elementCost)
	}
	return rounded(v)
}

// fromLibrary turns a result from outside this package into a value, and pays for its text.
func (in *Input) fromLibrary(v any) any {
	switch v := v.(type) {
	case string:
		in.spendEach(len(v), byteCost)
	case []byte:
		return in.fromLibrary(string(v))
	case []string:
		array := make([]any, len(v))
		for i, text := range v {
			array[i] = text
		}
		return array
	case int64:
		return int(v)
	case time.Month:
		return int(v)
	case time.Weekday:
		return int(v)
	}
	return v
}

func length(in *Input, args []any) any {
	if text, ok := args[0].(string); ok {
		in.spend(len(text))
	}
	return builtin.Len(args[0])
}

func typeName(_ *Input, args []any) any {
	if _, ok := args[0].(rawString); ok {
		return "string"
	}
	if isInteger(args[0]) {
		return "int"
	}
	return builtin.Type(rounded(args[0]))
}

// rounding leaves integers alone, since a float might not hold them.
func rounding(round operation) operation {
	return func(in *Input, args []any) any {
		if isInteger(args[0]) {
			return args[0]
		}
		return round(in, args)
	}
}

func toString(in *Input, args []any) any {
	switch v := args[0].(type) {
	case string:
		return v
	case bool, int, rawNumber, rawString:
		return in.keyText(v)
	case float64:
		if !math.IsInf(v, 0) && !math.IsNaN(v) {
			return in.keyText(v)
		}
	case []any, map[string]any:
		return toJSON(in, args)
	}
	in.spend(callCost)
	return fmt.Sprint(args[0])
}
