package expr

import (
	"fmt"
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

func TestNumbersKeepTheirDigits(t *testing.T) {
	expectResults(t, order(), [][2]string{
		{
			`[value.id == 9007199254740993, value.id == 9007199254740992, value.id > 9007199254740992.0]`,
			`[true,false,true]`,
		},
		{
			`[value.big, -value.big, value.big % 1000, value.price, value.price * 2]`,
			`[123456789012345678901234567890,-123456789012345678901234567890,890,1.10,2.2]`,
		},
		{
			`["é", value.big == 123456789012345678901234567890, value.big in [123456789012345678901234567891]]`,
			`["é",true,false]`,
		},
		{
			`[-9223372036854775808 + 1, {99999999999999999999: 1}, "99999999999999999999"]`,
			`[-9223372036854775807,{"99999999999999999999":1},"99999999999999999999"]`,
		},
		{
			`[floor(value.id), abs(-value.id), max(value.id, value.id - 1), sum([value.id, 2])]`,
			`[9007199254740993,9007199254740993,9007199254740993,9007199254740995]`,
		},
		{
			`[int("99999999999999999999"), int(1e20), int(value.price), float(value.price), round(value.price)]`,
			`[99999999999999999999,100000000000000000000,1,1.1,1]`,
		},
		{`[type(value.big), type(value.price), value.price == 1.1, 7 / 2, 2 ** 10]`, `["int","float",true,3.5,1024]`},
	})
	const odd = `[-0,1E+2,0.10,1e999,-1.0e-999]`
	expectResults(t, jsonRecord(odd), [][2]string{
		{`value`, odd},
		{`map(value, # > 0)`, `[false,true,true,true,false]`},
	})
	for _, source := range []string{
		`value.id * value.id`, `value.big + 1`, `sum([9223372036854775807, 1])`, `abs(-9223372036854775808)`,
	} {
		_, err := transform(t, source, input(order()))
		expectError(t, source, err, core.TransformFailed, "beyond 64 bits")
	}
}

func TestIntegersAgreeWithMathBig(t *testing.T) {
	integers := rapid.Custom(func(t *rapid.T) *big.Int {
		n := big.NewInt(rapid.Int64Range(-1, 1).Draw(t, "sign"))
		n.Lsh(n, rapid.SampledFrom([]uint{0, 31, 32, 53, 62, 63, 64, 100}).Draw(t, "bits"))
		return n.Add(n, big.NewInt(rapid.Int64Range(-2, 2).Draw(t, "offset")))
	})
	rapid.Check(t, func(r *rapid.T) {
		a, b := integers.Draw(r, "a"), integers.Draw(r, "b")
		in := input(jsonRecord(fmt.Sprintf(`{"a":%v,"b":%v}`, a, b)))
		nearest, _ := b.Float64()
		exact, _ := big.NewFloat(math.Trunc(nearest)).Int(nil)
		want := fmt.Sprintf("[%v,%v,%v,%v]", a.Cmp(b) < 0, a.Cmp(b) == 0, a.Cmp(b) >= 0, a.Cmp(exact) > 0)
		source := fmt.Sprintf(`[value.a < value.b, value.a == value.b, value.a >= %v, value.a > float(value.b)]`, b)
		if got, err := transform(t, source, in); got != want {
			r.Fatalf("%s = %s, %v; want %s", source, got, err, want)
		}
		for operator, want := range map[string]*big.Int{
			"+": new(big.Int).Add(a, b),
			"-": new(big.Int).Sub(a, b),
			"*": new(big.Int).Mul(a, b),
		} {
			got, err := transform(t, "value.a "+operator+" value.b", in)
			fits := a.IsInt64() && b.IsInt64() && want.IsInt64()
			if fits != (err == nil) || fits && got != want.String() {
				r.Fatalf("%v %s %v = %s, %v", a, operator, b, got, err)
			}
		}
	})
}
