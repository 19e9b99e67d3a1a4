package apitest

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/internal/porttest"
	"github.com/tandem-mq/tandem/server"
)

// loneFolder is a stopped server's, with the log "a", a queue and a token.
func loneFolder(t *testing.T) (dir, secret string) {
	t.Helper()
	c := start(t, withToken).dial(overREST)
	c.makeAll("logs", "a")
	c.makeAll("queues", "q")
	c.fill("logs", "a", 0, 3)
	c.fill("queues", "q", 0, 2)
	secret = c.do("tokens.put", "app", `{"allow":{"consume":["#"]}}`).at("secret").Str
	c.must(c.server.Close())
	return c.server.Config.Data, secret
}

func TestALoneServersFolderSeedsAClusterWhoseBackupIsALoneServersAgain(t *testing.T) {
	needsOwnDisk(t)
	dir, secret := loneFolder(t)
	n := startNodes(t, 3, withToken, func(config *server.Config) {
		if config.Cluster.Node == "n2" {
			config.Data = dir
		}
	})
	n.Leader()
	n.must(n.Nodes[1].Close())
	w := n.at(n.Follower())
	w.request(w.nats(nats.Token(secret)), "tandem.logs.read.a", "", nil).values(`[0,1,2]`)
	w.dial(overREST).fill("queues", "q", 2, 1)

	_, err := server.Start(server.Config{Data: dir, HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0"})
	if err == nil || !strings.Contains(err.Error(), "belongs to a cluster") {
		t.Errorf("a lone server on a node's folder: %v", err)
	}
	backup, err := store.ReadBackup(bytes.NewReader([]byte(w.curl("GET /v1/backup", "", bearer(adminSecret)...).json)))
	n.must(err)
	restored := t.TempDir()
	n.must(bridge.Restore(t.Context(), backup, restored))
	start(
		t,
		func(config *server.Config) { config.Data = restored },
	).dial(overREST).
		contents("queues", "q").
		values(`[0,1,2]`)
}

func TestAFolderWithOtherDataIsRefusedAndKept(t *testing.T) {
	if testing.Short() {
		t.Skip("it mostly waits for JetStream")
	}
	needsOwnDisk(t)
	dir, _ := loneFolder(t)
	n := startNodes(t, 3)
	node := n.Follower()
	n.must(node.Close())
	config := node.Config
	config.Data = dir
	alien, err := server.Start(config)
	n.must(err)
	select {
	case <-alien.Failed():
	case <-time.After(maxWait):
	}
	if err := alien.Close(); err == nil || !strings.Contains(err.Error(), "not this cluster's") {
		t.Errorf("it stops with: %v", err)
	}
	start(t, func(config *server.Config) { config.Data = dir }).dial(overREST).contents("logs", "a").values(`[0,1,2]`)

	config, config.Cluster = node.Config, new(*node.Config.Cluster)
	config.Cluster.Node = "renamed"
	if _, err := server.Start(config); err == nil || !strings.Contains(err.Error(), "belongs to node") {
		t.Errorf("a folder under another name: %v", err)
	}
}

func TestADeadNodeIsReplacedByOneOfAnotherName(t *testing.T) {
	if testing.Short() {
		t.Skip("it mostly waits for JetStream")
	}
	n := startNodes(t, 3)
	leader, followers := n.Leader(), n.followers()
	c, dead := n.at(followers[1]).dial(overREST), followers[0].Config.Cluster.Node
	c.makeAll("logs", "a")
	c.fill("logs", "a", 0, 2)
	c.try("cluster.remove", dead, "").fails("conflict", "is up")
	c.try("cluster.remove", "nobody", "").fails("not_found")
	n.must(followers[0].Close())
	n.eventually("it is removed", func() bool { return !c.try("cluster.remove", dead, "").failed() })

	followers[0].Config.Data, followers[0].Config.Cluster.Node = t.TempDir(), "n4"
	followers[0].Restart()
	n.Leader()
	n.eventually("the dead one is forgotten",
		func() bool { return !strings.Contains(c.do("cluster.get", "", "").json, quoted(dead)) })
	n.must(leader.Close())
	n.Leader()
	c.fill("logs", "a", 2, 1)
	c.contents("logs", "a").values(`[0,1,2]`)
}

func TestFiveNodesOverTLSGoOnWithoutTwoAndKeepAStrangerOut(t *testing.T) {
	if testing.Short() {
		t.Skip("it mostly waits for JetStream")
	}
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	trust := writeCertificate(t, certFile, keyFile, time.Unix(1, 0))
	n := startNodes(t, 5, func(config *server.Config) {
		config.TLSCert, config.TLSKey = certFile, keyFile
		config.Cluster.Peers = slices.DeleteFunc(slices.Clone(config.Cluster.Peers),
			func(peer string) bool { return peer == config.Cluster.Address })
	})
	followers := n.followers()
	conn := n.at(followers[0]).nats(nats.Secure(trust))
	n.request(conn, "tandem.logs.put.a", "", nil).ok()
	n.must(followers[1].Close())
	n.must(n.Leader().Close())
	n.Leader()
	n.request(conn, "tandem.logs.publish.a", "1", nil).ok()

	followers[1].Config.Cluster.Secret = "some other secret"
	followers[1].Restart()
	n.eventually("the stranger is told why", func() bool { return n.log.contains("the same --cluster-secret") })
	n.request(conn, "tandem.cluster.get", "", nil).has(`{"size":5}`).shows(`nodes.#(role=="down")#|#`, "2")
	if n.log.contains("some other secret") || n.log.contains(followers[0].Config.Cluster.Secret) {
		t.Error("a secret is in the log")
	}
}

func TestABadClusterConfigurationIsRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	for words, spoil := range map[string]func(*server.Cluster){
		"go together":       func(c *server.Cluster) { c.Secret = "" },
		"fewer than 8":      func(c *server.Cluster) { c.Secret = "short" },
		"not a node's name": func(c *server.Cluster) { c.Node = "a.b" },
		"three nodes or":    func(c *server.Cluster) { c.Peers = c.Peers[:1] },
		"twice":             func(c *server.Cluster) { c.Peers[2] = c.Peers[1] },
		"is missing":        func(c *server.Cluster) { c.Peers = c.Peers[:2] },
		"--peers":           func(c *server.Cluster) { c.Peers[1] = "no-port" },
		"--cluster-adv":     func(c *server.Cluster) { c.Advertise = "no-port" },
		"--tls-cert":        func(c *server.Cluster) { c.CA = "ca.pem" },
	} {
		peers := []string{porttest.Reserve(t), porttest.Reserve(t), porttest.Reserve(t)}
		config := server.Config{
			Data: filepath.Join(t.TempDir(), "data"), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0",
			Cluster: &server.Cluster{Node: "n1", Address: peers[0], Peers: peers, Secret: "long enough"},
		}
		spoil(config.Cluster)
		if _, err := server.Start(config); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q, got %v", words, err)
		}
		if _, err := os.Stat(config.Data); err == nil {
			t.Errorf("%s: the folder has been made", words)
		}
	}
}
