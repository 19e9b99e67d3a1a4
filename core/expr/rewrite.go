package expr

import (
	"reflect"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

// operation is a step of a run that this package carries out. It may overwrite args.
type operation func(in *Input, args []any) any

// rewriter builds the tree that runs from the tree that was parsed. It leaves to the
// virtual machine only control flow and steps of constant cost. It reuses no parsed node,
// because the checker gives those types that do not hold for a missing key or header.
type rewriter struct {
	literals map[int]string // see maskLongIntegers
	nodes    int
	classes  int // see classWeight
	cost     int // the cost so far of the innermost predicate, or else of the whole expression
	// patternBytes is the memory of the compiled regular expressions.
	patternBytes int
	isWide       bool // as in program
}

// reject ends the compilation with a panic, which [program.build] turns into an error.
func reject(node ast.Node, reason string) {
	panic(&file.Error{Location: node.Location(), Message: reason})
}

func constant(value any) ast.Node { return &ast.ConstantNode{Value: value} }

// call builds a node that calls op with the values of args, and reports failures at the place of at.
// The Input is passed last, so that a ?. in the first argument can jump over the call and leave
// nothing else on the stack.
func call(at ast.Node, op operation, args ...ast.Node) ast.Node {
	function := func(args ...any) any {
		last := len(args) - 1
		return op(args[last].(*Input), args[:last])
	}
	callee := constant(function)
	callee.SetType(reflect.TypeOf(function))
	node := &ast.CallNode{Callee: callee, Arguments: append(args, &ast.IdentifierNode{Value: "$env"})}
	node.SetLocation(at.Location())
	return node
}

func (r *rewriter) rewrite(node ast.Node) ast.Node {
	if node == nil {
		return nil
	}
	r.nodes++
	if r.nodes > maxNodes {
		reject(node, "the expression has too many parts; name the repeated ones with let")
	}
	r.cost += nodeCost
	result := r.replacement(node)
	result.SetLocation(node.Location())
	return result
}

func (r *rewriter) rewriteAll(nodes []ast.Node) []ast.Node {
	results := make([]ast.Node, len(nodes))
	for i, node := range nodes {
		results[i] = r.rewrite(node)
	}
	return results
}

func (r *rewriter) replacement(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(nil)
	case *ast.BoolNode:
		return constant(n.Value)
	case *ast.FloatNode:
		return constant(n.Value)
	case *ast.IntegerNode:
		if digits, ok := r.literals[n.Location().From]; ok {
			return constant(parseNumber([]byte(digits)))
		}
		return constant(n.Value)
	case *ast.StringNode:
		if digits, ok := r.literals[n.Location().From]; ok {
			return constant(digits) // a name in an object
		}
		return constant(n.Value)
	case *ast.IdentifierNode:
		return r.identifier(n)
	case *ast.PointerNode:
		return &ast.PointerNode{Name: n.Name}
	case *ast.UnaryNode:
		if n.Operator == "-" {
			return call(n, negate, r.rewrite(n.Node))
		}
		return &ast.UnaryNode{Operator: n.Operator, Node: r.rewrite(n.Node)}
	case *ast.BinaryNode:
		return r.binary(n)
	case *ast.ChainNode:
		return &ast.ChainNode{Node: r.rewrite(n.Node)}
	case *ast.MemberNode:
		return r.access(n)
	case *ast.SliceNode:
		return &ast.SliceNode{
			Node:     r.rewrite(n.Node),
			From:     r.sliceBound(n.From),
			To:       r.sliceBound(n.To),
			Optional: n.Optional,
		}
	case *ast.CallNode:
		return r.method(n)
	case *ast.BuiltinNode:
		return r.builtin(n)
	case *ast.ConditionalNode:
		return &ast.ConditionalNode{Cond: r.rewrite(n.Cond), Exp1: r.rewrite(n.Exp1), Exp2: r.rewrite(n.Exp2)}
	case *ast.VariableDeclaratorNode:
		return &ast.VariableDeclaratorNode{Name: n.Name, Value: r.rewrite(n.Value), Expr: r.rewrite(n.Expr)}
	case *ast.SequenceNode:
		return &ast.SequenceNode{Nodes: r.rewriteAll(n.Nodes)}
	case *ast.ArrayNode:
		return r.array(n)
	case *ast.MapNode:
		r.cost += entryCost
		return &ast.MapNode{Pairs: r.rewriteAll(n.Pairs)}
	case *ast.PairNode:
		name := call(n.Key, func(in *Input, args []any) any { return in.keyText(args[0]) }, r.rewrite(n.Key))
		return &ast.PairNode{Key: name, Value: r.rewrite(n.Value)}
	}
	reject(node, "bytes cannot be written in an expression; use a string")
	return nil
}

func (r *rewriter) identifier(n *ast.IdentifierNode) ast.Node {
	if n.Value == "$env" {
		reject(n, "unknown name $env")
	}
	// The checker refuses a let that hides a variable.
	if read := variable(n.Value); read != nil {
		return call(n, read)
	}
	if read := wideVariable(n.Value); read != nil && r.isWide {
		return call(n, read)
	}
	return &ast.IdentifierNode{Value: n.Value}
}

func (r *rewriter) binary(n *ast.BinaryNode) ast.Node {
	left := r.rewrite(n.Left)
	if span, ok := n.Right.(*ast.BinaryNode); ok && n.Operator == "in" && span.Operator == ".." {
		return call(n, isInRange, left, r.rewrite(span.Left), r.rewrite(span.Right))
	}
	if n.Operator == "matches" {
		return call(n, r.matches(n.Right), left)
	}
	right := r.rewrite(n.Right)
	for _, op := range []operation{comparison(n.Operator), arithmetic(n.Operator)} {
		if op != nil {
			return call(n, op, left, right)
		}
	}
	if n.Operator == ".." {
		return call(n, makeRange, left, right)
	}
	return &ast.BinaryNode{Operator: n.Operator, Left: left, Right: right}
}

// sliceBound rewrites one end of a slice, which may be absent.
func (r *rewriter) sliceBound(node ast.Node) ast.Node {
	if node == nil {
		return nil
	}
	return call(node, func(_ *Input, args []any) any { return needInt(args[0]) }, r.rewrite(node))
}

// array builds an array of constants once, and not in each run.
func (r *rewriter) array(n *ast.ArrayNode) ast.Node {
	before := r.cost
	nodes := r.rewriteAll(n.Nodes)
	values := make([]any, len(nodes))
	for i, node := range nodes {
		fixed, ok := node.(*ast.ConstantNode)
		if !ok {
			r.cost += elementCost * len(nodes)
			return &ast.ArrayNode{Nodes: nodes}
		}
		values[i] = fixed.Value
	}
	r.cost = before
	return constant(values)
}
