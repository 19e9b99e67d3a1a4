package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// openTunnels starts a node that has only itself to dial.
func openTunnels(t *testing.T) *Tunnels {
	t.Helper()
	s, err := Start(
		Options{Address: "127.0.0.1:0", MaxPayload: 1 << 20, MaxConnections: 10, Logger: slog.New(slog.DiscardHandler)},
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	s.internal = s.main
	s.cluster = &Cluster{Node: "a"}
	ts, err := s.OpenTunnels()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ts.Close)
	return ts
}

func TestATunnelGivesAllThatWasWrittenAndThenWhyItEnded(t *testing.T) {
	ts := openTunnels(t)
	sent := make([]byte, 2*core.TunnelBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	for _, cause := range []error{nil, core.Errorf(core.Damaged, "no more")} {
		ts.Handle("send", func(far *Tunnel) error {
			_, err := far.Write(sent)
			return errors.Join(err, cause)
		})
		got, err := io.ReadAll(ts.Dial("a", "send"))
		if !bytes.Equal(got, sent) || fmt.Sprint(err) != fmt.Sprint(cause) {
			t.Errorf("closed with %v: got %d of %d bytes, then %v", cause, len(got), len(sent), err)
		}
	}
}

func TestATunnelBreaksRatherThanSkipOrHang(t *testing.T) {
	ts := openTunnels(t)
	for service, rest := range map[string]string{"middle": "third", "end": ""} {
		ts.Handle(service, func(far *Tunnel) error {
			_, _ = far.Write([]byte("first"))
			far.mu.Lock()
			far.sent += uint64(len("second")) // as if NATS had lost it
			far.mu.Unlock()
			_, _ = far.Write([]byte(rest))
			return nil
		})
		if got, err := io.ReadAll(ts.Dial("a", service)); string(got) != "first" || !errors.Is(err, ErrBroken) {
			t.Errorf("a loss at the %s: %q, %v", service, got, err)
		}
	}
	for node, service := range map[string]string{"a": "unknown", "absent": "end"} {
		if _, err := io.ReadAll(ts.Dial(node, service)); !errors.Is(err, core.Unavailable) {
			t.Errorf("%s at %s: %v", service, node, err)
		}
	}
}
