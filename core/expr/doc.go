// Package expr compiles and runs filters, transforms and key expressions.
//
// expr-lang parses an expression and checks its types. The tree is then
// rewritten, so that each operator and function is an operation of this package,
// and runs on expr-lang's virtual machine. Operations keep integers exact, read
// no more of a message than they must, and pay for their work from a budget.
//
// A value is nil, a bool, int, float64, rawNumber, string, rawString, []any or
// map[string]any, or comes from package time. Nothing changes a value once it is
// made. An operation fails by panicking, as the machine's own instructions do,
// and no such panic leaves the package.
//
// Start with expression.go, which has the three kinds of expression, and [Input],
// the message that they run on. program.go and rewrite.go compile, and budget.go
// has the costs. Most other files hold operations.
package expr
