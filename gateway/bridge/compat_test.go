package bridge

import (
	"testing"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

func TestStoredJSONIsThatOfEachPinnedRelease(t *testing.T) {
	compattest.KeepsJSON[[]*step](t, "plan")
	compattest.KeepsJSON[store.Definition[preparedState]](t, "transaction")
	compattest.KeepsJSON[feedProgress](t, "feed-progress")
	compattest.KeepsJSON[store.Definition[api.FeedSettings]](t, "feed")
	compattest.KeepsJSON[store.Definition[api.LogSettings]](t, "log")
	compattest.KeepsJSON[store.Definition[api.QueueSettings]](t, "queue")
	compattest.KeepsJSON[store.Definition[api.ExchangeSettings]](t, "exchange")
	compattest.KeepsJSON[store.Definition[api.BindingSettings]](t, "binding")
}
