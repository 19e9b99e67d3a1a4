package replica

import (
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

func TestWhatNodesTellEachOtherIsThatOfEachPinnedRelease(t *testing.T) {
	compattest.KeepsJSON[Status](t, "status")

	lines := []string{
		"status subject: " + statusSubject,
		fmt.Sprintf("roles: %s %s %s %s %s", Leader, Follower, Joining, Restoring, Down),
	}
	for name, k := range map[string]kind{"claim": kindClaim, "part": kindPart, "last": kindLast} {
		message, _ := appendMessage(nil, store.Applied{Cluster: 1, Seq: 20, Epoch: 3, Sum: 4}, 1, k, []byte("entry"))
		lines = append(lines, fmt.Sprintf("stream message %s: %x", name, message))
	}
	compattest.KeepsLines(t, "format-stream.txt", lines)
}
