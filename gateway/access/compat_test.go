package access

import (
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

func TestAStoredTokenIsThatOfEachPinnedRelease(t *testing.T) {
	compattest.KeepsJSON[store.Definition[storedToken]](t, "token")
}
