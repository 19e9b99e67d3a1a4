package system

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tandem-mq/tandem/bench/floor"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
)

// roleVariable is the environment variable that makes this program a server. Its one argument is then the floor's
// address, JetStream's configuration file or kfake's port.
const roleVariable = "PEERBENCH_SERVE"

const (
	floorRole     = "floor"
	jetStreamRole = "jetstream"
	kfakeRole     = "kfake"
)

// ServeIfAsked runs the floor, JetStream or kfake if this process was started as one of them, and then never returns.
func ServeIfAsked() {
	var err error
	switch os.Getenv(roleVariable) {
	case floorRole:
		listener := &http.Server{Addr: os.Args[1], Handler: &floor.Server{Folder: "."}, ReadHeaderTimeout: time.Minute}
		err = listener.ListenAndServe()
	case jetStreamRole:
		err = serveJetStream(os.Args[1])
	case kfakeRole:
		err = serveKfake(os.Args[1])
	default:
		return
	}
	fmt.Fprintln(os.Stderr, "the server stopped:", err)
	os.Exit(1)
}

func (r *Running) startSelf(role, argument string) error {
	return r.Start([]string{roleVariable + "=" + role}, r.programs.Self, argument)
}

func serveJetStream(configuration string) error {
	options, err := server.ProcessConfigFile(configuration)
	if err != nil {
		return err
	}
	node, err := server.NewServer(options)
	if err != nil {
		return err
	}
	node.ConfigureLogger()
	node.Start()
	node.WaitForShutdown()
	return nil
}

// Floor is the bare server of package floor.
var Floor = System{
	Name:   "floor",
	Syncs:  "Each publish and ack, in groups. It is no broker: it has no index, leases or recovery",
	Driven: "net/http, with batches as length-prefixed bytes",
	start: func(ctx context.Context, r *Running) error {
		ports, err := process.FreePorts(1)
		if err != nil {
			return err
		}
		address := ports[0].Address()
		r.Driver, r.Version = floor.Driver{URL: "http://" + address}, runtime.Version()
		if err := r.startSelf(floorRole, address); err != nil {
			return err
		}
		return r.Await(ctx, listening(address))
	},
}

func listening(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
