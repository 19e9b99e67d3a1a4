package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var _ = kadm.NewClient // STUB(front)

func TestApiVersionsListsItself(t *testing.T) {
	r := start(t)
	response := ask[*kmsg.ApiVersionsResponse](r, r.kafka(), kmsg.NewPtrApiVersionsRequest())
	if response.ErrorCode != 0 || len(response.ApiKeys) == 0 {
		t.Fatalf("got %+v", response)
	}
}
