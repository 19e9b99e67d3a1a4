package system

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
	"github.com/tandem-mq/tandem/core/api"
)

const tandemSyncs = "Each publish, lease and ack before its answer, in groups"

// Tandem is one server with default settings, through the Go client.
var Tandem = onTandem("tandem", "The Go client: binary batches over HTTP, acks carried by the next receive",
	func(_ context.Context, t *tandemServer) (bench.Driver, error) { return t.Tandem, nil })

// TandemCluster is three nodes with default settings.
var TandemCluster = System{
	Name:   "tandem-cluster",
	Needs:  NeedsTandem,
	Syncs:  "Each publish, lease and ack before its answer, on two of three nodes",
	Driven: "The Go client, connected to the leader",
	start: func(ctx context.Context, r *Running) error {
		t, err := startTandem(ctx, r, 3)
		if err == nil {
			r.Driver = t.Tandem
		}
		return err
	},
}

// tandemServer is a lone server, or a cluster's leader.
type tandemServer struct {
	bench.Tandem
	*Running
	natsURL string
	caller  bench.Caller
}

// onTandem is a system of one server, which drive prepares.
func onTandem(name, driven string, drive func(context.Context, *tandemServer) (bench.Driver, error)) System {
	start := func(ctx context.Context, r *Running) error {
		t, err := startTandem(ctx, r, 1)
		if err == nil {
			r.Driver, err = drive(ctx, t)
		}
		return err
	}
	return System{Name: name, Needs: NeedsTandem, Syncs: tandemSyncs, Driven: driven, start: start}
}

func startTandem(ctx context.Context, r *Running, nodes int, flags ...string) (*tandemServer, error) {
	ports, err := process.FreePorts(3 * nodes)
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, port := range ports {
		addresses = append(addresses, port.Address())
	}
	web, nats, routes := addresses[:nodes], addresses[nodes:2*nodes], addresses[2*nodes:]
	secret := rand.Text()
	for node := range nodes {
		args := []string{"serve", "--data", nodeName(node), "--http", web[node], "--nats", nats[node]}
		args = append(args, flags...)
		if nodes > 1 {
			args = append(args, "--node", nodeName(node), "--cluster", routes[node],
				"--peers", strings.Join(routes, ","), "--cluster-secret", secret)
		}
		if err := r.Start(nil, r.programs.Tandem, args...); err != nil {
			return nil, err
		}
	}
	t := &tandemServer{Running: r, caller: bench.NewCaller()}
	r.onClose(t.caller.Close)
	var leader int
	err = r.Await(ctx, func(ctx context.Context) (err error) {
		leader, err = t.findLeader(ctx, web)
		return err
	})
	if err != nil {
		return nil, err
	}
	t.Client, err = client.New(web[leader])
	if err != nil {
		return nil, err
	}
	r.onClose(t.Client.Close)
	t.natsURL = "nats://" + nats[leader]
	node, err := t.Client.Node(ctx)
	if err == nil {
		r.Version = node.Version
	}
	return t, err
}

// findLeader fails until every node is ready.
func (t *tandemServer) findLeader(ctx context.Context, addresses []string) (int, error) {
	for _, address := range addresses {
		if _, err := t.caller.Call(ctx, http.MethodGet, "http://"+address+"/readyz", nil, nil); err != nil {
			return 0, err
		}
	}
	if len(addresses) == 1 {
		return 0, nil
	}
	answer, err := t.caller.Call(ctx, http.MethodGet, "http://"+addresses[0]+"/v1/cluster", nil, nil)
	if err != nil {
		return 0, err
	}
	var cluster api.Cluster
	err = json.Unmarshal(answer, &cluster)
	for node := range addresses {
		if nodeName(node) == cluster.Leader {
			return node, nil
		}
	}
	return 0, errors.Join(err, errors.New("the cluster has no leader"))
}

// create makes a log or a queue that the Go client drives.
func (t *tandemServer) create(ctx context.Context, name string, queue bool) (bench.Stream, error) {
	if queue {
		return t.CreateQueue(ctx, name)
	}
	return t.CreateLog(ctx, name)
}

// collection is the word for logs or queues in routes and operations.
func collection(queue bool) string {
	if queue {
		return "queues"
	}
	return "logs"
}
