package gateway

import "strings"

// QueryPath is a second REST route for an operation whose Path holds free text: a key or a transaction's id.
// That text goes in the query there, since proxies and browsers rewrite a path such as "x/../a".
// It is "" for all other operations.
func (o *Operation) QueryPath() string {
	if o.TakesID {
		return strings.Replace(o.Path, "/transactions/{name}", "/transaction", 1)
	}
	if path, ok := strings.CutSuffix(o.Path, "/{key:.*}"); ok {
		return path
	}
	return ""
}
