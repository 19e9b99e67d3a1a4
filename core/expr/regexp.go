package expr

import (
	"math/bits"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
)

// matches compiles the right side of that operator. It must be a literal: what
// compiling a pattern costs cannot be told beforehand, so no message may supply one.
func (r *rewriter) matches(node ast.Node) operation {
	literal, ok := node.(*ast.StringNode)
	if !ok {
		reject(node, "the pattern after matches must be one quoted string; "+
			"to look for text from the message, use contains")
	}
	r.classes += classWeight(literal.Value)
	if r.classes > maxPatternClasses {
		reject(node, "the patterns have too many Unicode classes or wide ranges; "+
			"use fewer, and lower() in place of (?i)")
	}
	parsed, err := syntax.Parse(literal.Value, syntax.Perl)
	if err != nil {
		reject(node, err.Error())
	}
	steps := patternSteps(parsed)
	if steps > maxPatternSteps {
		reject(node, "the pattern has more than "+strconv.Itoa(maxPatternSteps)+" steps; use smaller repeat counts")
	}
	pattern, err := regexp.Compile(literal.Value)
	if err != nil {
		reject(node, err.Error())
	}
	r.patternBytes += patternBytes + steps*patternStepBytes + classRunes(parsed)*classRuneBytes
	return func(in *Input, args []any) any {
		if args[0] == nil {
			return false
		}
		// At worst every step is tried at every byte.
		text := args[0].(string)
		in.spendEach(len(text)+1, nodeCost+steps)
		return pattern.MatchString(text)
	}
}

// classWeight counts, on the safe side, what makes a pattern slow to parse: Unicode
// classes, and far more the wide ranges, whose case is folded one character at a time.
func classWeight(pattern string) int {
	const wideRange = 25
	weight := strings.Count(pattern, `\p`) + strings.Count(pattern, `\P`)
	// Case is folded only under a flag such as (?i).
	if !strings.Contains(strings.ReplaceAll(pattern, "(?:", ""), "(?") {
		return weight
	}
	for _, end := range strings.Split(pattern, "-")[1:] {
		if _, size := utf8.DecodeRuneInString(end); size > 2 || strings.HasPrefix(end, `\x{`) {
			weight += wideRange
		}
	}
	return weight
}

// patternSteps is about the number of instructions that a pattern compiles to.
func patternSteps(pattern *syntax.Regexp) int {
	steps := 0
	for _, part := range pattern.Sub {
		steps += patternSteps(part)
	}
	switch pattern.Op {
	case syntax.OpLiteral:
		return len(pattern.Rune)
	case syntax.OpCharClass:
		return 1 + bits.Len(uint(len(pattern.Rune)))/4 // a large class is a binary search
	case syntax.OpRepeat:
		return steps*max(pattern.Min, pattern.Max, 1) + max(pattern.Max-pattern.Min, 1)
	}
	return steps + 1
}

// classRunes counts the ends of the ranges in a pattern's classes, with its repeats written out.
func classRunes(pattern *syntax.Regexp) (runes int) {
	for _, part := range pattern.Sub {
		runes += classRunes(part)
	}
	switch pattern.Op {
	case syntax.OpCharClass:
		return len(pattern.Rune)
	case syntax.OpRepeat:
		return runes * max(pattern.Min, pattern.Max, 1)
	}
	return runes
}
