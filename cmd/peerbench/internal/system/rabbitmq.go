package system

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rabbitmq/amqp091-go"

	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
)

const rabbitNode = "peerbench@localhost"

const rabbitConfiguration = `listeners.tcp.1 = %s
stream.listeners.tcp.1 = %s
stream.advertised_host = %[3]s
stream.advertised_port = %[4]d
distribution.listener.interface = %[3]s
`

// startRabbitMQ returns the URLs of its AMQP and stream listeners.
func startRabbitMQ(ctx context.Context, r *Running) (amqpURL, streamURL string, err error) {
	ports, err := process.FreePorts(4)
	if err != nil {
		return "", "", err
	}
	amqp, stream, distribution, epmd := ports[0], ports[1], ports[2], ports[3]
	in := func(name string) string { return filepath.Join(r.Folder, name) }
	for name, text := range map[string]string{
		"rabbitmq.conf": fmt.Sprintf(rabbitConfiguration, amqp.Address(), stream.Address(), process.Loopback, stream),
		"plugins":       "[rabbitmq_stream].\n",
	} {
		if err := os.WriteFile(in(name), []byte(text), 0o600); err != nil {
			return "", "", err
		}
	}
	env := []string{
		"HOME=" + r.Folder,
		"PATH=" + filepath.Dir(r.programs.Epmd) + string(os.PathListSeparator) + os.Getenv("PATH"),
		fmt.Sprint("ERL_EPMD_PORT=", epmd),
		"ERL_EPMD_ADDRESS=" + process.Loopback,
		// Left to itself, Erlang starts an epmd that outlives it, and listens on every interface.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		// With this the start script becomes the server, in place of staying as its parent.
		"RUNNING_UNDER_SYSTEMD=true",
		"RABBITMQ_NODENAME=" + rabbitNode,
		// A node that Erlang has named skips RabbitMQ's probe of the port, which binds every interface too.
		fmt.Sprintf("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-sname %s "+
			"-kernel inet_dist_listen_min %d inet_dist_listen_max %[2]d", rabbitNode, distribution),
		fmt.Sprint("RABBITMQ_DIST_PORT=", distribution),
		"RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + in("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + in("advanced.config"),
		"RABBITMQ_CONF_ENV_FILE=" + in("env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + in("plugins"),
		"RABBITMQ_MNESIA_BASE=" + in("data"),
		"RABBITMQ_LOG_BASE=" + in("log"),
		"RABBITMQ_LOGS=-",
	}
	if err := r.Start(env, r.programs.Epmd); err != nil {
		return "", "", err
	}
	if err := r.Await(ctx, listening(epmd.Address())); err != nil {
		return "", "", err
	}
	if err := r.Start(env, r.programs.RabbitMQ); err != nil {
		return "", "", err
	}
	// A new node has this user, for connections from loopback only.
	const user = "guest:guest@"
	amqpURL, streamURL = "amqp://"+user+amqp.Address(), "rabbitmq-stream://"+user+stream.Address()+"/%2f"
	return amqpURL, streamURL, r.Await(ctx, func(ctx context.Context) error {
		conn, err := amqp091.Dial(amqpURL)
		if err != nil {
			return err
		}
		defer conn.Close()
		r.Version = fmt.Sprint(conn.Properties["version"])
		return listening(stream.Address())(ctx)
	})
}
