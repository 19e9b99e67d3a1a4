package expr

import (
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

// encode writes a value as JSON that the limits allow as a body.
func (in *Input) encode(v any) []byte { return in.appendJSON(make([]byte, 0, 64), v, 0) }

func (in *Input) appendJSON(dst []byte, v any, depth int) []byte {
	in.spend(visitCost)
	switch v := v.(type) {
	case nil:
		dst = append(dst, "null"...)
	case int:
		dst = strconv.AppendInt(dst, int64(v), 10)
	case bool, float64, rawNumber:
		dst = append(dst, in.keyText(v)...)
	case string:
		dst = in.appendString(dst, v)
	case rawString:
		in.spend(len(v.text))
		dst = append(dst, v.text...)
	case time.Time:
		dst = in.appendString(dst, v.Format(time.RFC3339Nano))
	case time.Duration:
		dst = in.appendString(dst, v.String())
	case []any:
		dst = in.appendBracket(dst, '[', depth)
		for i, element := range v {
			dst = in.appendJSON(appendComma(dst, i), element, depth+1)
		}
		dst = append(dst, ']')
	case map[string]any:
		dst = in.appendBracket(dst, '{', depth)
		for i, name := range in.sortedNames(v) {
			dst = append(in.appendString(appendComma(dst, i), name), ':')
			dst = in.appendJSON(dst, v[name], depth+1)
		}
		dst = append(dst, '}')
	default:
		fail("JSON cannot hold %s", describe(v))
	}
	in.checkSize(len(dst))
	return dst
}

func appendComma(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}

func (in *Input) appendBracket(dst []byte, bracket byte, depth int) []byte {
	if limit := in.running.limits.JSONDepth; depth >= limit {
		fail("the result is nested more than %d deep; flatten it, or raise --max-json-depth", limit)
	}
	return append(dst, bracket)
}

func (in *Input) checkSize(size int) {
	if limit := in.running.limits.MessageBytes; size > limit {
		fail("the result has more than %d bytes; make it smaller, or raise --max-message", limit)
	}
}

func (in *Input) appendString(dst []byte, text string) []byte {
	in.checkSize(len(dst) + len(text))
	in.spend(len(text))
	if !utf8.ValidString(text) {
		fail(notUTF8)
	}
	return core.AppendJSONString(dst, []byte(text))
}

// sortedNames gives an object's names an order, so that each run has the same result.
func (in *Input) sortedNames(object map[string]any) []string {
	names := slices.AppendSeq(make([]string, 0, len(object)), maps.Keys(object))
	cost := 0
	for _, name := range names {
		cost += nodeCost + len(name)/8
	}
	in.spendEach(bits.Len(uint(len(names))), cost)
	slices.Sort(names)
	return names
}

func toJSON(in *Input, args []any) any {
	text := in.encode(args[0])
	in.spendEach(len(text), byteCost)
	return string(text)
}
