package expr

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/vm/runtime"
)

const overflow = "integer arithmetic goes beyond 64 bits; use float() if a rounded result will do"

// arithmetic returns the operation of an arithmetic operator, or nil for any other.
func arithmetic(operator string) operation {
	switch operator {
	case "+":
		return func(in *Input, args []any) any { return in.add(args[0], args[1]) }
	case "-":
		return func(_ *Input, args []any) any {
			return calculate(args[0], args[1], subtractInts, runtime.Subtract)
		}
	case "*":
		return func(_ *Input, args []any) any {
			return calculate(args[0], args[1], multiplyInts, runtime.Multiply)
		}
	case "/":
		return func(_ *Input, args []any) any { return runtime.Divide(rounded(args[0]), rounded(args[1])) }
	case "**", "^":
		return func(_ *Input, args []any) any { return runtime.Exponent(rounded(args[0]), rounded(args[1])) }
	case "%":
		return remainder
	}
	return nil
}

// rounded turns a rawNumber into the nearest float, which expr-lang understands, and leaves other values alone.
func rounded(v any) any {
	if n, ok := v.(rawNumber); ok {
		return n.nearest
	}
	return v
}

// calculate is exact for two integers, or fails. Floats, times and durations are left to expr-lang.
func calculate(a, b any, exact func(x, y int) (int, bool), other func(a, b any) any) any {
	if !isInteger(a) || !isInteger(b) {
		return other(rounded(a), rounded(b))
	}
	x, xFits := a.(int)
	y, yFits := b.(int)
	result, fits := exact(x, y)
	if !xFits || !yFits || !fits {
		fail(overflow)
	}
	return result
}

// addInts, subtractInts and multiplyInts also report whether the result fits.
func addInts(x, y int) (int, bool)      { return x + y, (x+y > x) == (y > 0) }
func subtractInts(x, y int) (int, bool) { return x - y, (x-y < x) == (y > 0) }
func multiplyInts(x, y int) (int, bool) {
	return x * y, x == 0 || x*y/x == y && (x != -1 || y != math.MinInt)
}

func (in *Input) add(a, b any) any {
	x, _ := a.(string)
	y, _ := b.(string)
	in.spendEach(len(x)+len(y), byteCost)
	return calculate(a, b, addInts, runtime.Add)
}

// remainder takes integers of any size, since long ids are often sharded by it.
func remainder(in *Input, args []any) any {
	if !isInteger(args[0]) || !isInteger(args[1]) {
		fail("%% takes two integers, not %s and %s", describe(args[0]), describe(args[1]))
	}
	if args[1] == 0 {
		fail("division by zero")
	}
	x, xFits := args[0].(int)
	y, yFits := args[1].(int)
	if xFits && yFits {
		return x % y
	}
	left, right := in.keyText(args[0]), in.keyText(args[1])
	in.spendEach(len(left)+len(right), visitCost+(len(left)+len(right))/64)
	var dividend, divisor big.Int
	dividend.SetString(left, 10)
	divisor.SetString(right, 10)
	return parseNumber(dividend.Rem(&dividend, &divisor).Append(nil, 10))
}

func negate(in *Input, args []any) any {
	if n, ok := args[0].(rawNumber); ok && n.bigInt {
		in.spendEach(len(n.text), nodeCost)
		if digits, negative := strings.CutPrefix(n.text, "-"); negative {
			return parseNumber([]byte(digits))
		}
		return parseNumber([]byte("-" + n.text))
	}
	return calculate(args[0], -1, multiplyInts, runtime.Multiply)
}

func abs(in *Input, args []any) any {
	if order, _ := in.compare(args[0], 0); order < 0 {
		return negate(in, args)
	}
	return args[0]
}

// toInt drops a fraction or reads digits, and never wraps around.
func toInt(in *Input, args []any) any {
	if isInteger(args[0]) {
		return args[0]
	}
	if f, ok := toFloat(args[0]); ok {
		if n, fits := exactInt(math.Trunc(f)); fits {
			return n
		}
		return parseNumber([]byte(in.digits(f)))
	}
	if text, ok := args[0].(string); ok {
		in.spendEach(len(text), nodeCost)
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		if digits := strings.TrimPrefix(text, "-"); digits != "" && digits[0] != '0' && allDigits(digits) {
			return parseNumber([]byte(text))
		}
	}
	return libraryFunction("int")(in, args)
}
