package expr

import "github.com/expr-lang/expr/ast"

// access rewrites a.b and a[b]. A fixed name of value or headers is read straight from the record.
func (r *rewriter) access(n *ast.MemberNode) ast.Node {
	root, _ := n.Node.(*ast.IdentifierNode)
	if name, fixed := n.Property.(*ast.StringNode); fixed && root != nil {
		r.cost += len(name.Value)
		switch root.Value {
		case "headers":
			return call(n, func(in *Input, _ []any) any { return in.header(name.Value) })
		case "value":
			r.cost += elementCost // for the search among the body's fields
			if n.Optional {
				return call(n, bodyField(name.Value), unlessNil(call(n, bodyOrTrue)))
			}
			return call(n, bodyField(name.Value))
		}
	}
	from := r.rewrite(n.Node)
	if n.Optional {
		from = unlessNil(from)
	}
	read := func(in *Input, args []any) any { return in.mustLookUp(args[0], args[1]) }
	return call(n, read, from, r.rewrite(n.Property))
}

// bodyField returns the operation for value.name, which decodes only that field if it can.
func bodyField(name string) operation {
	// Both are converted once, and not in each run.
	wanted := []byte(name)
	key := any(name)
	return func(in *Input, _ []any) any {
		if value, ok := in.body.field(wanted); ok {
			return value
		}
		value, ok := in.body.value().(map[string]any)
		if !ok {
			return in.mustLookUp(in.body.value(), key)
		}
		return value[name]
	}
}

// bodyOrTrue stands in for value before a ?. operator. It is nil exactly when value is, but decodes no object.
func bodyOrTrue(in *Input, _ []any) any {
	if in.body.isObject() {
		return true
	}
	return in.body.value()
}

// unlessNil gives the node's value, or ends the enclosing ?. chain if that is nil.
// expr-lang compiles such a jump only for an optional index, so the value is put in an array and read back.
func unlessNil(node ast.Node) ast.Node {
	box := call(node, func(_ *Input, args []any) any {
		if args[0] == nil {
			return nil
		}
		return [1]any{args[0]}
	}, node)
	return &ast.MemberNode{Node: box, Property: constant(0), Optional: true}
}

// method rewrites a call such as now().Unix(). Only the values of package time have methods.
func (r *rewriter) method(n *ast.CallNode) ast.Node {
	r.cost += 4 * callCost
	args := r.rewriteAll(n.Arguments)
	for i, arg := range args {
		args[i] = call(arg, func(in *Input, args []any) any {
			if layout, ok := args[0].(string); ok {
				in.spendEach(len(layout), nodeCost)
			}
			return rounded(args[0])
		}, arg)
	}
	callee, ok := n.Callee.(*ast.MemberNode)
	if !ok {
		reject(n, "unknown function "+n.Callee.String())
	}
	name, ok := callee.Property.(*ast.StringNode)
	if !ok {
		reject(n, "a method needs a name")
	}
	method := &ast.MemberNode{Node: r.rewrite(callee.Node), Property: constant(name.Value), Optional: callee.Optional}
	invocation := &ast.CallNode{Callee: method, Arguments: args}
	method.SetLocation(n.Location())
	invocation.SetLocation(n.Location())
	return call(n, func(in *Input, args []any) any { return in.fromLibrary(args[0]) }, invocation)
}
