package transport

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tandem-mq/tandem/core"
)

const (
	clusterName = "tandem"
	// journalAccount carries the journal and all other traffic between nodes. No client's token gives access to it.
	journalAccount = "journal"
	// A route that is silent for routePings pings is dialled afresh.
	routePingInterval = 2 * time.Second
	routePings        = 3
)

// Cluster makes the server one of several.
type Cluster struct {
	// Node is this node's name.
	Node string
	// Address is where peers' routes come in, and Advertise, if set, how they reach it.
	Address, Advertise string
	// Peers are the addresses of the nodes, and Secret is what they all share.
	Peers  []string
	Secret string
	// Dir is where JetStream makes its folder.
	Dir string
	// TLS, if set, serves both ends of a route.
	TLS *tls.Config
}

// configure adds the routes and JetStream to the NATS server's options.
func (c *Cluster) configure(config *server.Options) error {
	accounts := fmt.Sprintf("accounts { %s { jetstream: enabled } }", journalAccount)
	if err := config.ProcessConfigString(accounts); err != nil {
		return err
	}
	host, port, err := splitAddress("--cluster", c.Address)
	if err != nil {
		return err
	}

	// The password is derived from the secret, so that the secret itself never crosses the network, and so that the
	// password fits in a URL.
	mac := hmac.New(sha256.New, []byte(c.Secret))
	mac.Write([]byte("route"))
	password := hex.EncodeToString(mac.Sum(nil))

	// These subjects do not cross routes. A node serves only its own clients' requests, and reads only its own copy
	// of the journal.
	local := &server.SubjectPermission{Deny: []string{"tandem.>", "$JS.API.DIRECT.GET.>"}}
	config.Cluster = server.ClusterOpts{
		Name: clusterName, Host: host, Port: port, Advertise: c.Advertise, NoAdvertise: true,
		Username: clusterName, Password: password, AuthTimeout: connectTimeout.Seconds(),
		TLSConfig: c.TLS, TLSTimeout: connectTimeout.Seconds(),
		Permissions: &server.RoutePermissions{Import: local, Export: local},
		// One connection for all accounts, so that an answer never overtakes a subscription made before it.
		PoolSize: 1, PingInterval: routePingInterval, MaxPingsOut: routePings,
		Compression: server.CompressionOpts{Mode: server.CompressionOff},
	}
	for _, peer := range c.Peers {
		if _, _, err := splitAddress("--peers", peer); err != nil {
			return err
		}
		route := &url.URL{Scheme: "nats-route", User: url.UserPassword(clusterName, password), Host: peer}
		config.Routes = append(config.Routes, route)
	}

	config.ServerName = c.Node
	config.DontListen = false
	config.JetStream = true
	config.StoreDir = c.Dir
	config.SyncAlways = true
	config.JetStreamMaxStore = journalStoreBytes
	config.JetStreamMaxMemory = journalMemoryBytes
	config.DisableJetStreamBanner = true
	return nil
}

// registerTokenAccounts makes the account of every token that there may be. That must happen before any route connects,
// since the NATS server drops a peer's subscription in an account that it does not know yet.
func registerTokenAccounts(nats *server.Server) {
	for number := 1; number <= core.TokenSlots; number++ {
		nats.LookupOrRegisterAccount(accountName(number))
	}
}
