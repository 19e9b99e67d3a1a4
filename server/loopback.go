package server

import (
	"net"
	"sync"
)

// bothLoopbacks accepts at the same port of 127.0.0.1 and ::1. Many systems resolve localhost to ::1 first, and some
// clients, such as kcat, give up when that refuses them.
type bothLoopbacks struct {
	// Listener is that of IPv4, whose address stands for both.
	net.Listener
	ipv6     net.Listener
	accepted chan acceptance
	closed   chan struct{}
	close    func()
}

type acceptance struct {
	conn net.Conn
	err  error
}

// withIPv6Loopback adds ::1 to a listener on 127.0.0.1, if the machine has that address and the port is free there.
func withIPv6Loopback(ipv4 net.Listener) net.Listener {
	_, port, _ := net.SplitHostPort(ipv4.Addr().String())
	ipv6, err := net.Listen("tcp", net.JoinHostPort("::1", port))
	if err != nil {
		return ipv4
	}
	l := &bothLoopbacks{Listener: ipv4, ipv6: ipv6, accepted: make(chan acceptance), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	go l.acceptFrom(ipv4)
	go l.acceptFrom(ipv6)
	return l
}

func (l *bothLoopbacks) acceptFrom(one net.Listener) {
	for {
		conn, err := one.Accept()
		select {
		case l.accepted <- acceptance{conn, err}:
		case <-l.closed:
			if err == nil {
				_ = conn.Close()
			}
			return
		}
	}
}

func (l *bothLoopbacks) Accept() (net.Conn, error) {
	select {
	case next := <-l.accepted:
		return next.conn, next.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *bothLoopbacks) Close() error {
	l.close()
	_ = l.ipv6.Close() // it fails only if the other does too
	return l.Listener.Close()
}
