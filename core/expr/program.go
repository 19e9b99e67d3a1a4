package expr

import (
	"errors"
	"math"
	"reflect"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/tandem-mq/tandem/core"
)

// variables tells the type checker what an expression may name. Any string but
// route can also be nil when the expression runs.
type variables struct {
	Value    any               `expr:"value"`
	Text     string            `expr:"text"`
	Key      string            `expr:"key"`
	Headers  map[string]string `expr:"headers"`
	Route    string            `expr:"route"`
	Priority int               `expr:"priority"`
}

// wideVariables adds those that came with the wider record. They are offered only to an expression that does not
// compile without them, since a stored one may have a let of the same name.
type wideVariables struct {
	Value        any               `expr:"value"`
	Text         string            `expr:"text"`
	Key          string            `expr:"key"`
	Headers      map[string]string `expr:"headers"`
	Route        string            `expr:"route"`
	Priority     int               `expr:"priority"`
	Timestamp    int               `expr:"timestamp"`
	TypedHeaders map[string]any    `expr:"typed_headers"`
	Properties   map[string]any    `expr:"properties"`
}

const knownNames = "the variables are value, text, key, headers, route and priority, " +
	"and timestamp, typed_headers and properties"

// program is a compiled expression.
type program struct {
	source   string
	limits   core.Limits
	code     *vm.Program
	baseCost int // the cost of one run, apart from its loops and the sizes of its operands
	bytes    int
	isWide   bool // it needs wideVariables
}

// Bytes is about the memory that the compiled expression takes.
func (p *program) Bytes() int { return p.bytes }

// compile also returns the kind of the result, which is Interface where only a message can tell.
func compile(source string, limits *core.Limits) (program, reflect.Kind, error) {
	p := program{source: source, limits: *limits}
	if len(source) > limits.ExpressionBytes {
		return p, 0, core.Errorf(core.TooLarge,
			"the expression has %d bytes, and may have %d; shorten it, or raise --max-expression",
			len(source), limits.ExpressionBytes)
	}
	if strings.TrimSpace(source) == "" {
		return p, 0, p.compileError(0, "it is empty; "+knownNames)
	}
	result, err := p.build()
	if err != nil && mentionsWideVariable(source) {
		p.isWide = true
		result, err = p.build()
	}
	if err == nil {
		return p, result, nil
	}
	fault, ok := errors.AsType[*file.Error](err)
	if !ok {
		fault = &file.Error{Message: err.Error()}
	}
	reason := reword(fault.Message)
	if strings.HasPrefix(reason, "unknown name") {
		reason += "; " + knownNames
	} else if reason == `unexpected token Operator(":")` {
		reason += "; as a predicate, an object needs parentheses: map(value.items, ({id: .id}))"
	}
	return p, 0, p.compileError(fault.From, reason)
}

func (p *program) build() (result reflect.Kind, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = asFault(cause)
		}
	}()
	var known any = variables{}
	if p.isWide {
		known = wideVariables{}
	}
	config := conf.New(known)
	masked, literals := maskLongIntegers(p.source)
	tree, err := parser.ParseWithConfig(masked, config)
	if err != nil {
		return 0, err
	}
	// The rewriter goes first, as it refuses what would take the checker too long.
	r := rewriter{literals: literals, isWide: p.isWide}
	root := r.rewrite(tree.Node)
	if _, err := checker.Check(tree, config); err != nil {
		return 0, err
	}

	p.baseCost = r.cost
	p.bytes = programBytes + len(p.source) + r.nodes*nodeBytes + r.patternBytes
	// Without a source the machine does not quote it in each failure.
	p.code, err = compiler.Compile(&parser.Tree{Node: root}, conf.CreateNew())
	return resultKind(tree.Node), err
}

// resultKind adds to what the checker knows: arithmetic on unknown values is never boolean.
func resultKind(root ast.Node) reflect.Kind {
	switch n := root.(type) {
	case *ast.NilNode:
		return reflect.Invalid
	case *ast.VariableDeclaratorNode:
		return resultKind(n.Expr)
	case *ast.UnaryNode:
		if n.Operator == "-" || n.Operator == "+" {
			return reflect.Float64
		}
	case *ast.BinaryNode:
		if arithmetic(n.Operator) != nil {
			return reflect.Float64
		}
	}
	return root.Type().Kind()
}

func (p *program) run(in *Input) any {
	in.begin(p)
	in.spend(p.baseCost)
	// The budget stands in for the machine's own limit, which ignores the message's size.
	in.machine.MemoryBudget = math.MaxInt
	result, err := in.machine.Run(p.code, in)
	if err != nil {
		panic(err)
	}
	return result
}
