package access

import (
	"testing"

	"github.com/tandem-mq/tandem/compat/compattest"
	"github.com/tandem-mq/tandem/core/store"
)

func TestAStoredTokenIsThatOfEachPinnedRelease(t *testing.T) {
	compattest.KeepsJSON[store.Definition[storedToken]](t, "token")
}
