package gateway

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/remedy"
)

func TestAdviceIsAddedOnceAndKeepsTheRestOfTheError(t *testing.T) {
	missing := core.Errorf(core.NotFound, "create it").Suggest(remedy.Create{Noun: "log", Name: "l"})
	const advice = " with PUT /v1/logs/l or `tandem log create l`"

	advised := core.AsError(Advise(Advise(missing.In("ops[0]").With("op", 0))))
	if advised.Description != "ops[0]: create it"+advice || advised.Kind != core.NotFound ||
		advised.Details["op"] != 0 {
		t.Errorf("got %#v", advised)
	}
	if missing.Description != "create it" {
		t.Errorf("the original now says %q", missing.Description)
	}

	wrapped := Advise(Advise(fmt.Errorf("starting: %w", missing)))
	if wrapped.Error() != "starting: create it"+advice || core.AsError(wrapped).Description != "create it"+advice ||
		!errors.Is(wrapped, core.NotFound) {
		t.Errorf("got %v", wrapped)
	}
	if err := Advise(nil); err != nil {
		t.Errorf("no error became %v", err)
	}
}
