package expr

import (
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
)

// builtin rewrites a function call. Those that take a predicate stay loops of the
// machine, but for the parts that add, sort or group.
func (r *rewriter) builtin(n *ast.BuiltinNode) ast.Node {
	if !builtin.Builtins[builtin.Index[n.Name]].Predicate {
		r.weight += elementCost
		return call(n, function(n.Name), r.each(n.Arguments)...)
	}
	r.weight += entryCost
	array := call(n, func(_ *Input, args []any) any {
		needArray(args[0])
		return args[0]
	}, r.rewrite(n.Arguments[0]))

	var body ast.Node = &ast.PointerNode{}
	var rest []ast.Node
	if len(n.Arguments) > 1 {
		body, rest = n.Arguments[1].(*ast.PredicateNode).Node, r.each(n.Arguments[2:])
	} else if n.Name == "sum" {
		return call(n, sum, array)
	}
	switch n.Name {
	case "sum":
		return call(n, sum, r.loop(n, "map", array, body))
	case "groupBy":
		return call(n, groupPairs, r.loop(n, "map", array, paired(body)))
	case "sortBy":
		return call(n, sortPairs, append([]ast.Node{r.loop(n, "map", array, paired(body))}, rest...)...)
	}
	return r.loop(n, n.Name, array, body, rest...)
}

func paired(key ast.Node) ast.Node { return &ast.ArrayNode{Nodes: []ast.Node{key, &ast.PointerNode{}}} }

// loop makes each turn pay first for the whole of body, which is not yet rewritten.
func (r *rewriter) loop(at ast.Node, name string, array, body ast.Node, rest ...ast.Node) ast.Node {
	outer := r.weight
	r.weight = visitCost
	body = r.rewrite(body)
	weight := r.weight
	r.weight = outer

	pay := call(at, func(in *Input, _ []any) any {
		in.spend(weight)
		return nil
	})
	turn := &ast.PredicateNode{Node: &ast.SequenceNode{Nodes: []ast.Node{pay, body}}}
	node := &ast.BuiltinNode{Name: name, Arguments: append([]ast.Node{array, turn}, rest...)}
	node.SetLocation(at.Location())
	return node
}
