package apitest

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// nodes is a cluster whose every node a test can talk to.
type nodes struct {
	*world
	*servertest.Cluster
}

func startNodes(t *testing.T, count int, options ...option) *nodes {
	t.Helper()
	if *throughFollower {
		t.Skip("it has a cluster of its own")
	}
	t.Parallel()
	w := &world{T: t, clock: &clock{Clock: clocktest.New(), armed: map[time.Duration]int{}}, log: &serverLog{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Errorf("the nodes' log:\n%s", w.log)
		}
	})
	return &nodes{w, servertest.StartNodes(t, count, append([]option{func(config *server.Config) {
		config.Clock, config.Logger = w.clock, slog.New(slog.NewTextHandler(w.log, nil)).With("at", config.Cluster.Node)
	}}, options...)...)}
}

// at is the world of a user of one node.
func (n *nodes) at(node *servertest.Server) *world {
	w := &world{T: n.T, clock: n.clock, log: n.log, server: &subject{Server: node}}
	n.Cleanup(w.hangUp)
	return w
}

func (n *nodes) followers() (followers []*servertest.Server) {
	leader := n.Leader()
	for _, node := range n.Nodes {
		if node != leader {
			followers = append(followers, node)
		}
	}
	return followers
}

func TestAHandoverKeepsCallsInOrderAndSubscriptionsGoing(t *testing.T) {
	n := startNodes(t, 3)
	// One of these two will lead next, and the other will go on following.
	var callers []*caller
	for _, node := range n.followers() {
		callers = append(callers, n.at(node).dial(overSocket))
	}
	const count = 400
	type watching struct {
		log, group, queue, tap *socket
		poll                   func() reply
		published              []func() reply
	}
	watches := make([]watching, len(callers))
	for i, c := range callers {
		name := fmt.Sprint("n", i)
		c.makeAll("logs", name, name+".quiet")
		c.makeAll("queues", name)
		c.makeAll("exchanges", name)
		c.fill("logs", name, 0, 2)
		c.fill("queues", name, 0, 1)
		watches[i] = watching{
			log:   c.subscribe(with("", "log", quoted(name))),
			group: c.subscribe(with(`{"group":"g"}`, "log", quoted(name))),
			queue: c.subscribe(with(`{"prefetch":10}`, "queue", quoted(name))),
			tap:   c.subscribe(with("", "exchange", quoted(name))),
			poll:  c.begin("logs.read", name+".quiet", `{"wait":"47s"}`),
		}
		watches[i].log.take(2).values(`[0,1]`)
		watches[i].group.take(2).values(`[0,1]`)
	}
	leased := []reply{watches[0].queue.take(1), watches[1].queue.take(1)}
	callers[0].makeAll("queues", "acked")
	callers[0].fill("queues", "acked", 0, 1)
	acking := callers[0].begin("queues.receive", "acked",
		with(`{"wait":"47s"}`, "ack", callers[0].do("queues.receive", "acked", "").at("messages.#.receipt").Raw))
	n.awaitPolls(3)
	old, stopped := n.Leader(), make(chan error, 1)
	for value := 2; value < count; value++ {
		if value == count/4 {
			go func() { stopped <- old.Close() }()
		}
		for i, c := range callers {
			watches[i].published = append(watches[i].published,
				c.begin("logs.publish", fmt.Sprint("n", i), fmt.Sprintf(`{"value":%d}`, value)))
		}
		if value%10 == 0 {
			watches[0].published[value-10]().ok()
			watches[0].published[value-10] = nil
		}
	}
	n.must(<-stopped)
	acking().fails("outcome_unknown", "its acks")
	for i, c := range callers {
		name, w := fmt.Sprint("n", i), watches[i]
		for at, answer := range w.published {
			if answer != nil {
				answer().ok().shows("offset", fmt.Sprint(at+2))
			}
		}
		w.log.take(count - 2).values(counting(2, count-2))
		w.group.take(count - 2).values(counting(2, count-2))
		w.tap.next().fails("unavailable", "subscribe again")
		c.do("queues.ack", name, leased[i].receipts()).has(`{"done":1}`)
		c.fill("queues", name, 1, 1)
		w.queue.take(1).values(`[1]`)
		c.fill("logs", name+".quiet", 7, 1)
		w.poll().values(`[7]`)
	}
}

func TestANodeWithoutAMajorityServesNothingStale(t *testing.T) {
	n := startNodes(t, 3)
	leader, followers := n.Leader(), n.followers()
	w := n.at(leader)
	var callers []*caller
	for _, over := range allProtocols() {
		callers = append(callers, w.dial(over))
	}
	callers[0].makeAll("logs", "a")
	callers[0].fill("logs", "a", 0, 1)
	w.curl("GET /v1/cluster", "").
		has(`{"size":3,"nodes":[{"name":"n1"},{"name":"n2"},{"name":"n3"}]}`).
		shows("leader", quoted(leader.Config.Cluster.Node))
	for _, node := range followers {
		n.must(node.Close())
	}
	var answers []func() reply
	for _, c := range callers {
		answers = append(answers, c.begin("logs.read", "a", ""), c.begin("logs.get", "a", ""),
			c.begin("logs.get", "missing", ""))
	}
	for _, answer := range answers {
		answer().fails("unavailable")
	}
	n.eventually("the node has resigned", func() bool { return leader.Ready() != nil })
	callers[0].try("logs.publish", "a", `{"value":9}`).fails("unavailable", "no leader")
	w.curl("GET /v1/backup", "").fails("unavailable")
	w.curl("GET /readyz", "").hasStatus(http.StatusServiceUnavailable)
	w.curl("GET /healthz", "").hasStatus(http.StatusOK)
	w.curl("GET /v1/node", "").has(`{"state":"no_leader"}`)
	w.curl("GET /v1/cluster", "").has(`{"leader":""}`).shows(`nodes.#(role=="down")#|#`, "2")
	if metrics := w.curl(
		"GET /metrics",
		"",
	).json; !strings.Contains(metrics, "tandem_cluster_has_leader 0") ||
		!strings.Contains(metrics, "tandem_cluster_nodes_up 1") {
		t.Errorf("the metrics do not show it:\n%s", metrics)
	}
	followers[0].Restart()
	n.Leader()
	callers[1].contents("logs", "a").values(`[0]`)
	w.curl("GET /v1/node", "").has(`{"state":"ok"}`)
}

func TestNATSClientsOfAnyNodeAreOneCrowdAndNoneReachesTheJournal(t *testing.T) {
	n := startNodes(t, 3, withToken)
	followers := n.followers()
	admin := n.at(followers[0]).dial(overREST)
	secret := admin.do("tokens.put", "app", `{"allow":{"publish":["#"],"consume":["#"]}}`).at("secret").Str
	admin.captureIntoLog(`{"subjects":["order.*"],"ack":true}`)
	admin.bind("x", "out", `{"to":{"subject":"out"}}`)
	here, there := n.at(followers[0]).nats(nats.Token(secret)), n.at(followers[1]).nats(nats.Token(secret))
	out, err := there.SubscribeSync("out")
	n.must(err)
	spy := n.at(n.Leader()).nats(nats.Token(adminSecret))
	overheard, err := spy.SubscribeSync(">")
	n.must(err)
	// A call follows the subscription down the same route.
	n.request(there, "tandem.logs.get.l", "", nil).ok()
	// This header once disabled a stream, so it must stay a message's own.
	n.request(here, "order.paid", "1", nats.Header{"Nats-Expected-Last-Msg-Id": {"wrong"}})
	n.request(here, "order.paid", "2", nil).ok()
	n.nextMsg(out)

	internalSubjects := []string{
		"$JS.API.STREAM.INFO.shard-0", "$JS.API.STREAM.PURGE.shard-0", "$JS.API.DIRECT.GET.shard-0",
		"journal.shard-0", "$JS.API.SERVER.REMOVE",
	}
	for _, subject := range internalSubjects {
		answer, err := here.Request(subject, []byte(`{"seq":1,"peer":"n1"}`), time.Second)
		if err == nil && !strings.Contains(string(answer.Data), "not enabled") {
			t.Errorf("%s answers %s", subject, answer.Data)
		}
	}
	n.must(spy.Flush())
	for message, err := overheard.NextMsg(0); err == nil; message, err = overheard.NextMsg(0) {
		if message.Subject != "out" {
			t.Errorf("the admin overhears %s", message.Subject)
		}
	}

	before := admin.contents("logs", "l").at("messages.#").Int()
	n.must(n.Leader().Close())
	n.Leader()
	for i, conn := range []*nats.Conn{here, there} {
		n.eventually("the new leader captures", func() bool {
			answer, err := conn.Request("order.paid", []byte("3"), maxWait)
			return err == nil && !strings.Contains(string(answer.Data), "error")
		})
		admin.contents("logs", "l").shows("messages.#", fmt.Sprint(before+int64(i)+1))
	}
	admin.do("tokens.delete", "app", "")
	n.at(followers[1]).curl("GET /v1/token", "", bearer(secret)...).fails("unauthorized")
	n.eventually("its connections end on every node",
		func() bool { return !here.IsConnected() && !there.IsConnected() })
}
