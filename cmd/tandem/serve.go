package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/replica"
	"github.com/tandem-mq/tandem/server"
)

func newServeCommand() *cobra.Command {
	config := server.Config{Limits: core.DefaultLimits(), MetricsNames: server.DefaultMetricsNames}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server until SIGTERM or SIGINT, then finish what was accepted and exit.

Once it serves, it prints one line with its addresses to standard output. Logs go
to standard error. Every flag is also an environment variable: --max-wait is
TANDEM_MAX_WAIT.

Unless --http or --nats is given, it also serves Kafka's clients at their usual
address, if that is free. Otherwise it opens only the addresses that are named.`,
		Example: `  tandem serve
  tandem serve --data /var/lib/tandem --max-message 1MiB
  tandem serve --http 127.0.0.1:8080 --kafka 127.0.0.1:9092
  tandem serve --http :4280 --nats :4222 --token-file admin.token --tls-cert cert.pem --tls-key key.pem
  tandem serve --node n1 --cluster :6222 --peers n1:6222,n2:6222,n3:6222 --cluster-secret-file cluster.secret`,
		Args: argCount(0, 0),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Data, "data", "./tandem-data", "the `folder` that holds all state")
	addAddressFlags(flags, &config)
	token := addSecret(cmd, "token", "the admin's `secret`, which turns access control on")
	flags.StringVar(&config.TLSCert, "tls-cert", "",
		"a PEM `file` with the certificate chain; all ports then take only TLS")
	flags.StringVar(&config.TLSKey, "tls-key", "", "a PEM `file` with the certificate's key")
	flags.StringSliceVar(&config.AllowOrigins, "allow-origin", nil,
		"an `origin` whose web pages may call the server; repeat it or use commas")
	cluster := addClusterFlags(cmd)
	flags.Bool("json", false, "print the ready line as JSON")
	logger := addLogging(cmd)
	flags.Var((*countFlag)(&config.MetricsNames), "metrics-names",
		"how many logs, groups, queues, exchanges and feeds get metrics of their own")
	flags.Var((*sizeFlag)(&config.MinFreeBytes), "min-free",
		"refuse new messages when the disk has less free (default: a tenth of it, at most 512MiB)")
	addLimitFlags(flags, &config.Limits)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		flags.VisitAll(func(flag *pflag.Flag) {
			// addSecret reads the environment for its own flags.
			if !strings.HasPrefix(flag.Name, "token") && !strings.HasPrefix(flag.Name, "cluster-secret") {
				err = cmp.Or(err, applyEnv(flag))
			}
		})
		config.UsualListeners = wantsUsualListeners(flags)
		var tokenErr, loggerErr, clusterErr error
		config.Token, tokenErr = token()
		config.Logger, loggerErr = logger()
		config.Cluster, clusterErr = cluster()
		err = cmp.Or(err, tokenErr, loggerErr, clusterErr, config.Limits.Check())
		if err != nil {
			return err
		}
		return serve(cmd, config)
	}
	return cmd
}

func addAddressFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.HTTP, "http", "127.0.0.1:4280",
		"the `address` for REST and WebSocket; port 0 picks a free one")
	flags.StringVar(&config.NATS, "nats", "127.0.0.1:4222", "the `address` for NATS clients; port 0 picks a free one")
	addListenerFlags(flags, config)
	flags.BoolVar(&config.Insecure, "insecure", false, "listen beyond loopback even without a token")
	flags.StringSliceVar(&config.AllowHosts, "allow-host", nil,
		"a host `name` that a server without a token answers to; repeat it or use commas")
}

// addClusterFlags adds the flags of a cluster's node. It returns a function that reads them, and gives nil if none is
// set.
func addClusterFlags(cmd *cobra.Command) func() (*server.Cluster, error) {
	var c server.Cluster
	flags := cmd.Flags()
	flags.StringVar(&c.Node, "node", "", "this node's `name` in a cluster")
	flags.StringVar(&c.Address, "cluster", "", "the `address` on which it listens for the other nodes")
	flags.StringSliceVar(&c.Peers, "peers", nil,
		"the `addresses` of all three or five nodes, with commas; this one's may be left out")
	secret := addSecret(cmd, "cluster-secret", "the `secret` that nodes show each other")
	flags.StringVar(&c.Advertise, "cluster-advertise", "",
		"the `address` at which the others reach this node, if not that of --cluster")
	flags.StringVar(&c.CA, "cluster-ca", "",
		"a PEM `file` with the authority that signed the other nodes' certificates")
	return func() (_ *server.Cluster, err error) {
		c.Secret, err = secret()
		if err != nil || c.Node+c.Address+c.Secret+c.Advertise+c.CA == "" && len(c.Peers) == 0 {
			return nil, err
		}
		for i, peer := range c.Peers {
			c.Peers[i] = strings.TrimSpace(peer)
		}
		return &c, nil
	}
}

func addLimitFlags(flags *pflag.FlagSet, limits *core.Limits) {
	flags.Var((*sizeFlag)(&limits.MessageBytes), "max-message", "the largest body of one message")
	flags.Var((*sizeFlag)(&limits.RequestBytes), "max-request", "the largest request, after decompression")
	flags.Var((*sizeFlag)(&limits.AnswerBytes), "max-answer", "where an answer stops taking more messages")
	flags.Var((*countFlag)(&limits.Messages), "max-messages", "the most messages or receipts in one request or answer")
	flags.Var((*sizeFlag)(&limits.KeyBytes), "max-key", "the longest key, id or other text field")
	flags.Var((*countFlag)(&limits.Headers), "max-headers", "the most headers on one message")
	flags.Var((*sizeFlag)(&limits.HeaderBytes), "max-header-bytes", "the size of one message's headers together")
	flags.Var((*countFlag)(&limits.JSONDepth), "max-json-depth", "the deepest nesting of a JSON body")
	flags.Var((*sizeFlag)(&limits.ExpressionBytes), "max-expression", "the longest filter, transform or key expression")
	flags.Var((*countFlag)(&limits.Partitions), "max-partitions", "the most partitions of one log")
	flags.Var((*durationFlag)(&limits.Wait), "max-wait", "the longest long poll")
	flags.Var((*countFlag)(&limits.Connections), "max-connections", "the most connections to each port")
	flags.Var((*countFlag)(&limits.Subscriptions), "max-subscriptions", "the most WebSocket subscriptions")
	flags.Var((*countFlag)(&limits.WaitingCalls), "max-waiting", "the most long polls at a time")
	flags.Var((*sizeFlag)(&limits.InFlightBytes), "max-in-flight",
		"the size of all requests that have arrived and are not yet answered")
	flags.Var((*sizeFlag)(&limits.MemoryBytes), "max-memory",
		"the memory for all work in progress (default: 224MiB, or more if the three limits above are raised)")
	flags.Var((*durationFlag)(&limits.ClientTimeout), "client-timeout",
		"how long a client may take over a request, leave an answer unread, or stay silent")
}

func serve(cmd *cobra.Command, config server.Config) error {
	running, err := startServer(config)
	if err != nil {
		return err
	}
	ready := fmt.Sprintf("tandem ready http=%s nats=%s\n", running.HTTPURL(), running.NATSURL())
	addresses := map[string]string{"http": running.HTTPURL(), "nats": running.NATSURL()}
	for _, listener := range running.Listeners() {
		addresses[listener.Label] = listener.Address
		config.Logger.Info("listening for "+listener.Name+"'s clients", "address", listener.Address)
	}
	if err := outputOf(cmd).report(addresses, ready); err != nil {
		config.Logger.Warn("the ready line could not be written", "error", err)
	}
	select {
	case <-cmd.Context().Done():
	case <-running.Failed():
	}
	return closeServer(running)
}

func startServer(config server.Config) (*server.Server, error) {
	paceCollector()
	return server.Start(config)
}

func closeServer(running *server.Server) error {
	select {
	case <-running.Failed():
		const advice = "check the disk, then start the server again"
		err := running.Close()
		if errors.Is(err, replica.ErrMisplaced) {
			return err
		}
		if err != nil {
			return fmt.Errorf("storage failed (%w); %s", err, advice)
		}
		return errors.New("storage failed; " + advice)
	default:
		return running.Close()
	}
}
