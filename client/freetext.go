package client

import (
	"errors"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// byPathOrQuery makes a call that names a key or a transaction's id, which may be any text.
// A proxy may rewrite a path such as "x/../a", so whatever is not a plain name goes in the query.
// A server from before those routes is asked by the path.
func byPathOrQuery(text string, byPath, byQuery func() error) error {
	if core.CheckName(text) == nil {
		return byPath()
	}
	err := byQuery()
	refusal, ok := errors.AsType[*Error](err)
	if ok && refusal.Kind == NotFound && strings.HasPrefix(refusal.Description, "there is no route ") {
		return byPath()
	}
	return err
}
