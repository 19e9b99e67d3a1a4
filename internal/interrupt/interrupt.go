// Package interrupt makes the error of a call whose context ends while it waits.
package interrupt

import (
	"context"
	"errors"

	"github.com/tandem-mq/tandem/core"
)

// Error returns the cause of the context's end, if that is meant for clients, as a shutdown's or a revoked token's
// is. Otherwise it returns an error that says what the call was doing, such as "waited for memory".
func Error(ctx context.Context, doing string) error {
	if known, ok := errors.AsType[*core.Error](context.Cause(ctx)); ok {
		return known
	}
	return core.Errorf(core.Unavailable, "the call was cancelled while it %s; call again", doing)
}
