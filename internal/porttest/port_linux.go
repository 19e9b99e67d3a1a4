package porttest

import (
	"fmt"
	"syscall"
	"testing"
)

// Reserve returns a loopback address that stays free until the test ends, however often a server there stops.
// It holds a socket that is bound and does not listen: Linux gives its port to no one who asks for any,
// refuses connections to it, and still lets a listener with SO_REUSEADDR, as Go's have, bind it by number.
func Reserve(tb testing.TB) string {
	tb.Helper()
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatalf("reserve a port: %v", err)
		}
	}
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	must(err)
	tb.Cleanup(func() { _ = syscall.Close(socket) })
	must(syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	must(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	bound, err := syscall.Getsockname(socket)
	must(err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}
