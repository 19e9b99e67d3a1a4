package server

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

const (
	nodeNameBytes  = 64
	shortestSecret = 8
)

// Cluster makes a server one node of three or five. All but Advertise and CA are required.
type Cluster struct {
	// Node is this node's name.
	Node string
	// Address is where it listens for the other nodes, and Advertise where they reach it, if that differs.
	Address, Advertise string
	// Peers are the addresses of the other nodes, with this one's or without.
	Peers []string
	// Secret is shared by all nodes, and proves to each that another belongs to the cluster.
	Secret string
	// CA is a PEM file with the authorities that may sign a peer's certificate. Without it, the system's authorities
	// and the node's own certificate are trusted.
	CA string
}

// size returns the number of nodes. That is always odd, so it does not matter whether Peers lists the node itself.
func (c *Cluster) size() int { return len(c.Peers) | 1 }

// check validates the settings. A nil Cluster is valid.
func (c *Cluster) check(config Config) error {
	isIllegal := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-", r)
	}
	switch {
	case c == nil:
		return nil
	case c.Node == "" || c.Address == "" || len(c.Peers) == 0 || c.Secret == "":
		return errors.New("--node, --cluster, --peers and --cluster-secret go together; " +
			"give all four for a cluster's node, or none")
	case len(c.Node) > nodeNameBytes || strings.ContainsFunc(c.Node, isIllegal):
		return fmt.Errorf("--node: %s is not a node's name; use up to %d letters, digits, - and _",
			core.Quote(c.Node), nodeNameBytes)
	case len(c.Secret) < shortestSecret:
		return fmt.Errorf("--cluster-secret has fewer than %d bytes, "+
			"and whoever guesses it can read and change everything; "+
			"make one with: openssl rand -hex 24", shortestSecret)
	case c.size() != 3 && c.size() != 5:
		return fmt.Errorf("--peers names %d, but a cluster has three nodes or five; "+
			"list them all, with this one or without", len(c.Peers))
	case len(slices.Compact(slices.Sorted(slices.Values(c.Peers)))) != len(c.Peers):
		return errors.New("--peers names an address twice; list each node once")
	case len(c.Peers)%2 == 0 && (slices.Contains(c.Peers, c.Address) || slices.Contains(c.Peers, c.Advertise)):
		return fmt.Errorf("--peers names %d nodes with this one, but a cluster has three or five; "+
			"add the one that is missing", len(c.Peers))
	case c.CA != "" && config.TLSCert == "":
		return errors.New("--cluster-ca needs --tls-cert and --tls-key; give them too")
	}

	byFlag := map[string][]string{
		"--cluster":           {c.Address},
		"--peers":             c.Peers,
		"--cluster-advertise": strings.Fields(c.Advertise),
	}
	for flag, addresses := range byFlag {
		for _, address := range addresses {
			_, port, _ := net.SplitHostPort(address)
			if number, _ := strconv.ParseUint(port, 10, 16); number == 0 {
				return fmt.Errorf("%s: %s is not an address that nodes can find each other at; "+
					"write it as HOST:PORT, such as 10.0.0.1:6222", flag, core.Quote(address))
			}
		}
	}
	return nil
}

// digest is a hash of the settings that all nodes must share. Nodes compare it to find one that is set up
// differently.
func (c *Cluster) digest(config Config) string {
	mac := hmac.New(sha256.New, []byte(c.Secret))
	l := config.Limits
	_, _ = fmt.Fprintln(mac, c.size(), config.Token,
		l.MessageBytes, l.RequestBytes, l.AnswerBytes, l.Messages, l.KeyBytes, l.Headers, l.HeaderBytes, l.Wait)
	return fmt.Sprintf("%.8x", mac.Sum(nil))
}
