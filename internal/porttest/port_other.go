//go:build !linux

package porttest

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

// The ports lie below those that the system hands out by itself. Each process goes round them from a place of its own.
const (
	lowest = 10_000
	span   = 22_000
	stride = 1_009
)

var taken atomic.Int64 //nolint:gochecknoglobals // ports belong to the process

// Reserve returns a loopback address that nothing listens on, and that no other test of the process has been given.
func Reserve(t testing.TB) string {
	t.Helper()
	for range span {
		port := lowest + (int64(os.Getpid())*stride+taken.Add(1))%span
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			_ = listener.Close()
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}
