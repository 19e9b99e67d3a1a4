package expr

import (
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
)

// builtin rewrites a function call. Functions that take a predicate remain loops in the virtual machine.
// sum, groupBy and sortBy become a map, whose result an operation of this package adds up, groups or sorts.
func (r *rewriter) builtin(n *ast.BuiltinNode) ast.Node {
	if !builtin.Builtins[builtin.Index[n.Name]].Predicate {
		r.cost += elementCost
		return call(n, function(n.Name), r.rewriteAll(n.Arguments)...)
	}
	r.cost += entryCost
	array := call(n, func(_ *Input, args []any) any {
		needArray(args[0])
		return args[0]
	}, r.rewrite(n.Arguments[0]))

	var body ast.Node = &ast.PointerNode{}
	var rest []ast.Node
	if len(n.Arguments) > 1 {
		body = n.Arguments[1].(*ast.PredicateNode).Node
		rest = r.rewriteAll(n.Arguments[2:])
	} else if n.Name == "sum" {
		return call(n, sum, array)
	}
	switch n.Name {
	case "sum":
		return call(n, sum, r.loop(n, "map", array, body))
	case "groupBy":
		return call(n, groupPairs, r.loop(n, "map", array, keyAndElement(body)))
	case "sortBy":
		pairs := r.loop(n, "map", array, keyAndElement(body))
		return call(n, sortPairs, append([]ast.Node{pairs}, rest...)...)
	}
	return r.loop(n, n.Name, array, body, rest...)
}

// keyAndElement is the expression [key, #].
func keyAndElement(key ast.Node) ast.Node {
	return &ast.ArrayNode{Nodes: []ast.Node{key, &ast.PointerNode{}}}
}

// loop builds a loop in which each iteration first pays for all of body. It rewrites body itself, to learn that cost.
func (r *rewriter) loop(at ast.Node, name string, array, body ast.Node, rest ...ast.Node) ast.Node {
	outer := r.cost
	r.cost = visitCost
	body = r.rewrite(body)
	iterationCost := r.cost
	r.cost = outer

	pay := call(at, func(in *Input, _ []any) any {
		in.spend(iterationCost)
		return nil
	})
	iteration := &ast.PredicateNode{Node: &ast.SequenceNode{Nodes: []ast.Node{pay, body}}}
	node := &ast.BuiltinNode{Name: name, Arguments: append([]ast.Node{array, iteration}, rest...)}
	node.SetLocation(at.Location())
	return node
}
