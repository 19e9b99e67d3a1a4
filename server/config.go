package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// DefaultMetricsNames is the default of Config.MetricsNames.
const DefaultMetricsNames = 1000

// Off is the address of another broker's protocol that is not to be served, even with Config.UsualListeners.
const Off = "off"

// Config configures a server. Data, HTTP and NATS are required.
type Config struct {
	// Data is the data folder.
	Data string
	// HTTP and NATS are addresses to listen on; port 0 picks a free port.
	HTTP, NATS string
	// Kafka is the address for Kafka's clients. They are not served if it is empty or [Off].
	Kafka string
	// KafkaAdvertise is the host and port at which Kafka's clients reach this server, if not those of Kafka.
	KafkaAdvertise string
	// KafkaNoAutoCreate keeps a Kafka client from making a topic by using it.
	KafkaNoAutoCreate bool
	// UsualListeners serves each of the other brokers' protocols that has no address here at its usual one on
	// loopback, unless that is taken.
	UsualListeners bool
	// Token is the admin's secret. Without one, whoever connects is the admin.
	Token string
	// Insecure allows an address beyond loopback without a Token.
	Insecure bool
	// TLSCert and TLSKey are PEM files. With them all ports take only TLS.
	TLSCert, TLSKey string
	// AllowOrigins are the origins whose web pages may call the server. AllowHosts are the host names, besides
	// localhost, that a server without a Token answers to.
	AllowOrigins, AllowHosts []string
	// Cluster is nil for a server on its own.
	Cluster *Cluster
	// MetricsNames is how many logs, queues and so on get metrics of their own.
	MetricsNames int
	// Limits are the defaults if zero.
	Limits core.Limits
	// Clock is the machine's if nil.
	Clock core.Clock
	// Logger is silent if nil.
	Logger *slog.Logger
	// FS is the real disk if nil.
	FS store.FS
	// MinFreeBytes is the free disk space below which new messages are refused. 0 is the store's default.
	MinFreeBytes int
	// SegmentBytes replaces the size of a journal segment, so that small tests have many.
	SegmentBytes int64
}

func (c Config) withDefaults() Config {
	c.Limits = cmp.Or(c.Limits, core.DefaultLimits())
	c.Clock = cmp.Or(c.Clock, core.SystemClock())
	c.MetricsNames = cmp.Or(c.MetricsNames, DefaultMetricsNames)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

func (c Config) check() error {
	// An empty address would mean every interface, and an empty folder the current one.
	if c.Data == "" || c.HTTP == "" || c.NATS == "" {
		return errors.New(
			"--data, --http and --nats must not be empty; " +
				"give each a value, or leave it out for its default")
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return errors.New("--tls-cert and --tls-key go together; give both or neither")
	}
	if c.MetricsNames < 0 {
		return errors.New("--metrics-names must not be negative")
	}
	if err := cmp.Or(c.Limits.Check(), core.CheckSecret(c.Token), c.Cluster.check(c), c.checkKafka()); err != nil {
		return err
	}
	if exposed := c.exposed(); exposed != "" && c.Token == "" && !c.Insecure {
		return fmt.Errorf("%s is not a loopback address, "+
			"and whoever reaches it could read and delete everything; "+
			"give --token, or --insecure if the network is to be trusted", exposed)
	}
	return nil
}

// exposed returns a protocol's address that other machines may reach, or "" if there is none. It ignores a malformed
// address, which fails later, when it is listened on.
func (c Config) exposed() string {
	// HTTP's address is the one to name if others are exposed too.
	if isExposed(c.HTTP) {
		return c.HTTP
	}
	for _, spec := range c.protocols() {
		if isExposed(spec.address) {
			return spec.address
		}
	}
	return ""
}

func isExposed(address string) bool {
	host, _, err := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return err == nil && host != "localhost" && !ip.IsLoopback()
}

// warn logs the risks of a configuration that check has allowed.
func (c Config) warn() {
	const shortestSafeToken = 16
	c.warnOfSystem(runtime.GOOS)
	if c.Cluster != nil && isExposed(c.Cluster.Address) && c.TLSCert == "" {
		c.Logger.Warn("the nodes talk without TLS: all messages, and proof of the cluster's secret, "+
			"cross the network in the clear", "address", c.Cluster.Address)
	}

	switch exposed := c.exposed(); {
	case exposed == "":
	case c.Token == "":
		c.Logger.Warn("listening beyond loopback with no access control: "+
			"whoever reaches this address can read and delete everything", "address", exposed)
	case len(c.Token) < shortestSafeToken:
		c.Logger.Warn("the admin's token is short enough to guess; make one with: openssl rand -hex 24")
	case c.TLSCert == "":
		c.Logger.Warn("listening beyond loopback without TLS: tokens and messages cross the network in the clear",
			"address", exposed)
	}
}

// warnOfSystem warns on an operating system where Badger's files are not durable. On Windows, Badger's sync of a
// mapped file does nothing. Tandem cannot make up for that with syncs of its own, since Badger's compactions delete
// old tables in the background right after writing new ones.
func (c Config) warnOfSystem(system string) {
	if system == "windows" {
		c.Logger.Warn("on Windows the stored state is not synced to disk: " +
			"a power cut or a crash of the system can lose confirmed writes " +
			"or damage the data folder; run the server on Linux for data that matters")
	}
}
