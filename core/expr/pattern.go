package expr

import (
	"regexp"
	"regexp/syntax"
	"strconv"

	"github.com/expr-lang/expr/ast"
)

// matches compiles the right side of that operator. It must be a literal: what
// compiling a pattern costs cannot be told beforehand, so no message may supply one.
func matches(node ast.Node) operation {
	literal, ok := node.(*ast.StringNode)
	if !ok {
		reject(node, "the pattern after matches must be one quoted string; to look for text from the message, use contains")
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

// patternSteps is about the number of instructions that a pattern compiles to.
func patternSteps(pattern *syntax.Regexp) int {
	steps := 0
	for _, part := range pattern.Sub {
		steps += patternSteps(part)
	}
	switch pattern.Op {
	case syntax.OpLiteral:
		return len(pattern.Rune)
	case syntax.OpRepeat:
		return steps*max(pattern.Min, pattern.Max, 1) + max(pattern.Max-pattern.Min, 1)
	}
	return steps + 1
}
