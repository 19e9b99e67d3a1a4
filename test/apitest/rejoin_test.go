package apitest

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
)

// routeProxy carries the routes between nodes, and can break them all as a long freeze would.
type routeProxy struct {
	mu     sync.Mutex
	fronts map[string]string
	conns  []net.Conn
}

// front is an address that leads to a node's.
func (b *routeProxy) front(t *testing.T, address string) string {
	if front, ok := b.fronts[address]; ok {
		return front
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.carry(conn, address)
		}
	}()
	b.fronts[address] = listener.Addr().String()
	return b.fronts[address]
}

func (b *routeProxy) carry(from net.Conn, address string) {
	defer from.Close()
	to, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	b.mu.Lock()
	b.conns = append(b.conns, from, to)
	b.mu.Unlock()
	go func() {
		defer to.Close()
		_, _ = io.Copy(to, from)
	}()
	_, _ = io.Copy(from, to)
}

func (b *routeProxy) cut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conn := range b.conns {
		_ = conn.Close()
	}
	b.conns = nil
}

func TestNodesFindEachOtherAgainDuringAndAfterARenewal(t *testing.T) {
	if testing.Short() {
		t.Skip("it mostly waits for JetStream")
	}
	dir, board := t.TempDir(), &routeProxy{fronts: map[string]string{}}
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	install := func(config *server.Config) {
		for from, to := range map[string]string{certFile: config.TLSCert, keyFile: config.TLSKey} {
			text, err := os.ReadFile(from)
			// As an editor on Windows saves it.
			err = errors.Join(err, os.WriteFile(to, append([]byte("\uFEFF"), text...), 0o600))
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	writeCertificate(t, certFile, keyFile, time.Unix(1, 0))
	n := startNodes(t, 3, func(config *server.Config) {
		cluster, peers := config.Cluster, config.Cluster.Peers
		config.TLSCert, config.TLSKey = filepath.Join(dir, cluster.Node+".pem"), filepath.Join(dir, cluster.Node+".key")
		install(config)
		cluster.Advertise, cluster.Peers = board.front(t, cluster.Address), nil
		for _, peer := range peers {
			cluster.Peers = append(cluster.Peers, board.front(t, peer))
		}
	})
	n.Leader()
	trust := writeCertificate(t, certFile, keyFile, time.Unix(2, 0))
	c, err := client.New(n.Nodes[0].HTTPURL(), client.WithTLS(trust))
	n.must(err)
	defer c.Close()
	for _, renewed := range [][]int{{0}, {1, 2}} {
		for _, i := range renewed {
			install(&n.Nodes[i].Config)
		}
		board.cut()
		// A read goes through the stream, and each node that applies it has a route.
		reached := max(n.Nodes[0].Applied(), n.Nodes[1].Applied(), n.Nodes[2].Applied())
		n.eventually("all nodes get further", func() bool {
			_, err := c.Log("absent").Read(t.Context(), client.ReadOptions{})
			return errors.Is(err, client.NotFound) &&
				min(n.Nodes[0].Applied(), n.Nodes[1].Applied(), n.Nodes[2].Applied()) > reached
		})
	}
	if n.log.contains("DO NOT USE IN PRODUCTION") {
		t.Error("the log says that certificates are not checked")
	}
}

func TestANodeThatStartsBeforeTheOthersTurnsNoTokenAwayForGood(t *testing.T) {
	if testing.Short() {
		t.Skip("it mostly waits for JetStream")
	}
	n := startNodes(t, 3, withToken)
	early := n.Follower()
	w := n.at(early)
	secret := w.dial(overREST).do("tokens.put", "app", `{"allow":{"view":["#"]}}`).at("secret").Str
	// It is a stock client, but for a timeout that lets it hear each answer.
	conn, err := nats.Connect(early.NATSURL(), nats.Token(secret), nats.Timeout(maxWait))
	n.must(err)
	defer conn.Close()
	for _, node := range n.Nodes {
		n.must(node.Close())
	}
	early.Restart()

	w.curl("GET /v1/logs", "", bearer(secret)...).fails("unavailable")
	w.curl("GET /v1/logs", "").fails("unauthorized")
	socket, auth := w.socket(), with(`{"ref":0,"op":"auth"}`, "token", quoted(secret))
	socket.send(auth)
	socket.send(`{"ref":1,"op":"logs.list"}`)
	_, err = nats.Connect(early.NATSURL(), nats.Token(secret), nats.Timeout(maxWait))
	if err == nil || errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a token that the node cannot know: %v", err)
	}
	socket.next().fails("unavailable")
	socket.next().fails("unavailable")
	if _, err := nats.Connect(early.NATSURL()); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("no token: %v", err)
	}

	for _, node := range n.Nodes {
		if node != early {
			node.Restart()
		}
	}
	n.Leader()
	n.eventually("the client is back or has given up", func() bool { return conn.IsConnected() || conn.IsClosed() })
	w.request(conn, "tandem.tokens.self", "", nil).has(`{"name":"app"}`)
	if _, err := nats.Connect(early.NATSURL(), nats.Token("wrong")); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a wrong token: %v", err)
	}
}
