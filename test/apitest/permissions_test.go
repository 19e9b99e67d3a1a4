package apitest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/server"
)

const adminSecret = "the-admins-own-secret"

func withToken(config *server.Config) { config.Token = adminSecret }

// grant makes a token and returns its secret.
func (c *caller) grant(name, allow string) string {
	c.Helper()
	return c.do("tokens.put", name, with("", "allow", allow)).at("secret").Str
}

// withNew connects through the same protocol with a new token.
func (c *caller) withNew(name, allow string) *caller {
	c.Helper()
	return c.dialWith(c.over, c.grant(name, allow))
}

// A need is what an operation asks of a named token.
type need struct {
	// actions are all needed on the sample's names. "admin" cannot be given.
	actions string
	// hides is set if too little scope leaves names out of the answer, where others refuse.
	hides      bool
	name, body string
}

// needs is the contract, kept apart from the server's table. Each sample succeeds once, in the table's order, on what
// createFixtures makes.
// RECEIPT stands for that of a fresh delivery.
func needs() map[string]need {
	all := map[string]need{
		"logs.read":        {actions: "consume", name: "own.log"},
		"logs.lookup":      {actions: "consume", name: "own.log", body: `{"key":"k"}`},
		"logs.truncate":    {actions: "manage", name: "own.log", body: `{"before":"earliest"}`},
		"queues.receive":   {actions: "consume", name: "own.queue"},
		"queues.peek":      {actions: "consume", name: "own.queue"},
		"queues.purge":     {actions: "manage", name: "own.queue", body: `{"state":"dead"}`},
		"queues.redrive":   {actions: "manage", name: "own.queue"},
		"groups.poll":      {actions: "consume", name: "own.log", body: `{"group":"g","member":"m"}`},
		"groups.commit":    {actions: "consume", name: "own.log", body: `{"group":"g","member":"m","offsets":{"0":1}}`},
		"groups.heartbeat": {actions: "consume", name: "own.log", body: `{"group":"g","member":"m"}`},
		"groups.leave":     {actions: "consume", name: "own.log", body: `{"group":"g","member":"m"}`},
		"groups.seek":      {actions: "manage", name: "own.log", body: `{"group":"g","to":"earliest"}`},
		"groups.get":       {actions: "view", name: "own.log", body: `{"group":"g"}`},
		"groups.delete":    {actions: "manage", name: "own.log", body: `{"group":"g"}`},
		"groups.list":      {actions: "view", name: "own.log"},
		"exchanges.try":    {actions: "view", name: "own.exchange", body: `{"message":{"value":1}}`},
		"bindings.put": {
			actions: "manage consume publish",
			name:    "own.exchange",
			body:    `{"binding":"b","to":{"queue":"own.queue"}}`,
		},
		"bindings.patch": {
			actions: "manage consume publish",
			name:    "own.exchange",
			body:    `{"binding":"b","filter":"true"}`,
		},
		"bindings.get":    {actions: "view", name: "own.exchange", body: `{"binding":"b"}`},
		"bindings.delete": {actions: "manage", name: "own.exchange", body: `{"binding":"b"}`},
		"bindings.list":   {actions: "view", name: "own.exchange"},
		"feeds.put": {
			actions: "manage consume publish",
			name:    "own.new",
			body:    `{"log":"own.log","to":{"queue":"own.queue"}}`,
		},
		"feeds.patch":  {actions: "manage consume publish", name: "own.new", body: `{"paused":true}`},
		"feeds.get":    {actions: "view", name: "own.new"},
		"feeds.delete": {actions: "manage", name: "own.new"},
		"feeds.list":   {actions: "view", hides: true},
		"transactions.run": {
			actions: "consume publish",
			body:    `{"ops":[{"op":"ack","queue":"own.queue","receipts":[RECEIPT]},{"op":"publish","log":"own.log","messages":[{"value":1}]}]}`,
		},
		// Another token's transactions are for those who have the action on every name.
		"transactions.commit":   {actions: "manage", name: "own.one"},
		"transactions.rollback": {actions: "manage", name: "own.two"},
		"transactions.get":      {actions: "view", name: "own.three"},
		"transactions.list":     {actions: "view", hides: true},
		"activity.list":         {actions: "view", hides: true, body: `{"kind":"queues"}`},
		"activity.history":      {actions: "view", body: `{"kind":"logs","name":"own.log"}`},
		"node.get":              {},
		"cluster.get":           {},
		"cluster.remove":        {actions: "admin", name: "nobody"},
		"tokens.self":           {},
		"tokens.put":            {actions: "admin", name: "new", body: `{"allow":{"view":["a"]}}`},
		"tokens.patch":          {actions: "admin", name: "new", body: `{"allow":{"manage":["a"]}}`},
		"tokens.get":            {actions: "admin", name: "new"},
		"tokens.delete":         {actions: "admin", name: "new"},
		"tokens.list":           {actions: "admin"},
	}
	for _, verb := range []string{"ack", "nack", "extend"} {
		all["queues."+verb] = need{actions: "consume", name: "own.queue", body: `{"receipts":[RECEIPT]}`}
	}
	for _, noun := range []string{"log", "queue", "exchange"} {
		all[noun+"s.publish"] = need{actions: "publish", name: "own." + noun, body: `{"value":1}`}
		all[noun+"s.batch"] = need{actions: "publish", name: "own." + noun, body: `{"messages":[{"value":1}]}`}
		all[noun+"s.put"] = need{actions: "manage", name: "own.new"}
		all[noun+"s.patch"] = need{actions: "manage", name: "own.new", body: `{"dedup_window":"1m"}`}
		all[noun+"s.get"] = need{actions: "view", name: "own.new"}
		all[noun+"s.delete"] = need{actions: "manage", name: "own.new"}
		all[noun+"s.list"] = need{actions: "view", hides: true}
	}
	return all
}

func (c *caller) createFixtures() {
	c.Helper()
	c.do("logs.put", "own.log", `{"index_keys":true}`)
	c.do("logs.publish", "own.log", `{"key":"k","value":1}`)
	c.do("queues.put", "own.queue", "")
	c.fill("queues", "own.queue", 0, 20)
	c.do("exchanges.put", "own.exchange", "")
	c.do("feeds.put", "own.feed", `{"log":"own.log","to":{"queue":"own.queue"},"paused":true}`)
	for _, id := range []string{"own.one", "own.two", "own.three"} {
		c.do(
			"transactions.run",
			"",
			with(`{"prepare":true,"ops":[{"op":"publish","log":"own.log","messages":[{"value":1}]}]}`, "id",
				quoted(id)),
		)
	}
}

func allowOn(pattern string, actions ...string) (allow string) {
	for _, action := range actions {
		allow = with(allow, action, "["+quoted(pattern)+"]")
	}
	return allow
}

func TestEveryOperationChecksItsCallerAtEveryProtocol(t *testing.T) {
	actions := []string{"view", "publish", "consume", "manage"}
	eachProtocol(t, func(admin *caller) {
		admin.createFixtures()
		// A NATS client shows its token as it connects, and gets no further without the right one.
		var strangers []*caller
		for _, secret := range []string{"", "wrong", adminSecret + "x"} {
			if admin.over != overNATS {
				strangers = append(strangers, admin.dialWith(admin.over, secret))
				continue
			}
			_, err := nats.Connect(admin.server.NATSURL(), nats.Token(secret), nats.Timeout(maxWait))
			if !errors.Is(err, nats.ErrAuthorization) {
				admin.Errorf("connecting with %q: %v", secret, err)
			}
		}
		tokens := map[string]*caller{}
		holder := func(pattern string, allowed ...string) *caller {
			allow := allowOn(pattern, allowed...)
			if tokens[allow] == nil {
				tokens[allow] = admin.withNew(fmt.Sprint("t", len(tokens)), allow)
			}
			return tokens[allow]
		}
		for _, op := range admin.server.Operations() {
			n, known := needs()[op.Name]
			if !known {
				admin.Fatalf("%s is missing from needs()", op.Name)
			}
			if before, after, found := strings.Cut(n.body, "RECEIPT"); found {
				n.body = before + admin.do("queues.receive", "own.queue", "").at("messages.0.receipt").Raw + after
			}
			try := func(c *caller) reply { c.Helper(); return c.try(op.Name, n.name, n.body) }
			admin.Log(op.Name)
			// A socket without a token is closed after some seconds, so each try gets a new one.
			for i, secret := range []string{"", "wrong", adminSecret + "x"}[:len(strangers)] {
				if admin.over == overSocket {
					strangers[i] = admin.dialWith(overSocket, secret)
				}
				try(strangers[i]).fails("unauthorized")
			}
			needed, elsewhere := strings.Fields(n.actions), holder("other.#", actions...)
			switch {
			case n.actions == "":
				try(elsewhere).ok()
			case n.hides:
				try(elsewhere).has(`{"items":[]}`)
			default:
				try(elsewhere).fails("forbidden")
			}
			for _, lacking := range needed {
				if lacking != "view" {
					try(
						holder(
							"#",
							slices.DeleteFunc(slices.Clone(actions),
								func(action string) bool { return action == lacking })...),
					).fails("forbidden")
				}
			}
			switch {
			case n.actions == "":
			case op.Name == "cluster.remove":
				try(admin).fails("not_found", "nobody")
			case n.actions == "admin":
				try(admin).ok()
			case strings.HasPrefix(op.Name, "transactions.") && op.Name != "transactions.run":
				try(holder("#", needed...)).ok()
			case n.hides && !strings.Contains(try(holder("own.*", needed...)).ok().json, "own."):
				admin.Errorf("%s hides what the token may view", op.Name)
			case !n.hides:
				try(holder("own.*", needed...)).ok()
			}
		}
	}, withToken)
}

func TestOnlyHealthAndTheDashboardsFilesNeedNoToken(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	for _, route := range []string{"GET /healthz", "GET /readyz", "GET /"} {
		admin.curl(route, "").hasStatus(200)
	}
	some, all := admin.grant("some", allowOn("a", "manage")), admin.grant("all", allowOn("#", "view"))
	guarded := []string{
		"GET /metrics", "GET /v1/backup", "GET /v1/openapi.json", "GET /v1/ws", "GET /v1/nothing", "PUT /healthz",
		"GET /v1/logs?token=" + adminSecret,
	}
	for _, route := range guarded {
		for _, header := range [][]string{nil, bearer("wrong"), {"Authorization: Basic " + adminSecret}} {
			if got := admin.curl(route, "", header...).
				fails("unauthorized"); got.header.Get("WWW-Authenticate") == "" ||
				strings.Contains(got.json, adminSecret) {
				t.Errorf("%s: %v %s", route, got.header, got.json)
			}
		}
	}
	admin.curl("GET /v1/openapi.json", "", bearer(some)...).ok()
	admin.curl("GET /v1/backup", "", bearer(all)...).fails("forbidden", "admin")
	admin.curl("GET /metrics", "", bearer(some)...).fails("forbidden", "view")
	admin.curl("GET /metrics", "", "Authorization: bearer  "+all).hasStatus(200)
}

func TestAPatternMustLieWithinTheTokens(t *testing.T) {
	eachProtocol(t, func(admin *caller) {
		for _, name := range []string{"jobs.eu", "jobs.eu.secret", "other"} {
			admin.do("queues.put", name, "")
			admin.fill("queues", name, 0, 1)
		}
		worker := admin.withNew("worker", `{"consume":["jobs.*"]}`)
		stolen := admin.do("queues.receive", "other", "")
		for _, wider := range []string{"#", "*.eu", "jobs.#", "jobs.>", "jobs.*.*"} {
			worker.try("queues.receive", wider, "").fails("forbidden", "narrow")
			worker.try("queues.ack", wider, stolen.receipts()).fails("forbidden")
			worker.try("transactions.run", "", `{"ops":[`+with(with(stolen.receipts(), "queue", quoted(wider)), "op", `"ack"`)+`]}`).
				fails("forbidden").
				has(`{"error":{"op":0}}`)
		}
		worker.try("queues.receive", "jobs.a*", "").fails("invalid", "pattern")
		worker.try("queues.ack", "jobs.*", stolen.receipts()).fails("stale_receipt")
		worker.do("queues.receive", "jobs.*", `{"max":9}`).shows("messages.#.queue", `["jobs.eu"]`)
		worker.do("queues.list", "", `{"max":1}`).has(`{"items":[{"name":"jobs.eu"}],"next":null}`)
		worker.do("activity.list", "", `{"kind":"queues"}`).has(`{"total":1,"sums":{"messages":1}}`)
		admin.sample()
		worker.do("activity.history", "", `{"kind":"queues"}`).has(`{"backlog":[0,1]}`)
	}, withToken)
}

func TestSubscriptionsNeedConsume(t *testing.T) {
	admin := onlyProtocol(t, overSocket, withToken)
	admin.createFixtures()
	subscribe := func(secret, request string) reply {
		s := admin.socket()
		s.ask(with(`{"ref":0,"op":"auth"}`, "token", quoted(secret)))
		return s.ask(with(with(request, "op", `"subscribe"`), "ref", "1"))
	}
	may, mayNot := admin.grant(
		"may",
		allowOn("own.*", "consume"),
	), admin.grant(
		"not",
		`{"view":["#"],"publish":["#"],"manage":["#"],"consume":["other"]}`,
	)
	subscriptions := []string{
		`{"log":"own.log"}`, `{"log":"own.log","group":"g"}`, `{"queue":"own.queue"}`, `{"queue":"own.*"}`,
		`{"exchange":"own.exchange"}`,
	}
	for _, request := range subscriptions {
		subscribe("wrong", request).fails("unauthorized")
		subscribe(mayNot, request).fails("forbidden", "consume")
		subscribe(may, request).ok()
	}
}

func TestBindingsAndFeedsCarryNothingThatTheirMakerCouldNot(t *testing.T) {
	eachProtocol(t, func(admin *caller) {
		admin.createFixtures()
		admin.do("logs.put", "secret", "")
		admin.do("bindings.put", "own.exchange", `{"binding":"admins","to":{"log":"secret"}}`)
		admin.do("feeds.put", "own.admins", `{"log":"secret","to":{"queue":"own.queue"},"filter":"false"}`)
		team := admin.withNew("team", allowOn("own.#", "publish", "consume", "manage"))
		targets := []string{
			`{"log":"secret"}`, `{"queue":"secret"}`, `{"exchange":"secret"}`, `{"subject":"secret"}`,
		}
		for _, to := range targets {
			team.try("bindings.put", "own.exchange", with(`{"binding":"b"}`, "to", to)).
				fails("forbidden", "publish", "secret")
		}
		team.try("bindings.patch", "own.exchange", `{"binding":"admins","transform":"1"}`).fails("forbidden", "secret")
		team.try("feeds.put", "own.new", `{"log":"secret","to":{"queue":"own.queue"}}`).fails("forbidden", "consume")
		team.try("feeds.put", "own.new", `{"log":"own.log","to":{"log":"secret"}}`).fails("forbidden", "publish")
		team.try("feeds.patch", "own.admins", `{"filter":null}`).fails("forbidden", "secret")
		team.try("feeds.patch", "own.admins", `{"log":"own.log","filter":null}`).fails("conflict")
		team.try("exchanges.patch", "own.exchange", `{"subjects":["own.a",">"]}`).fails("forbidden", "subjects")
		team.do("exchanges.patch", "own.exchange", `{"subjects":["own.>"]}`)
		// The admin's binding is the admin's doing, so publishing needs the exchange alone.
		team.do("exchanges.publish", "own.exchange", `{"value":1}`).has(`{"routed":[{"log":"secret"}]}`)
	}, withToken)
}

func TestATransactionBelongsToItsToken(t *testing.T) {
	eachProtocol(t, func(admin *caller) {
		admin.do("logs.put", "a", "")
		admin.do("logs.put", "b", "")
		ownerSecret, otherSecret := admin.grant(
			"owner",
			allowOn("a", "publish"),
		), admin.grant(
			"other",
			allowOn("a", "publish"),
		)
		const publish = `{"op":"publish","log":"a","messages":[{"value":1}]}`
		owner := admin.dialWith(admin.over, ownerSecret)
		owner.try("transactions.run", "", `{"ops":[`+publish+`,{"op":"publish","log":"b","messages":[{"value":1}]}]}`).
			fails("forbidden", `"b"`).
			has(`{"error":{"op":1}}`)
		admin.contents("logs", "a").values(`[]`)
		const prepare = `{"id":"t","prepare":true,"ops":[` + publish + `]}`
		owner.do("transactions.run", "", prepare).has(`{"token":"owner"}`)
		for _, state := range []string{"prepared", "committed"} {
			admin.restart()
			owner, other := admin.dialWith(admin.over, ownerSecret), admin.dialWith(admin.over, otherSecret)
			for _, verb := range []string{"get", "commit", "rollback"} {
				other.try("transactions."+verb, "t", "").fails("forbidden", "another token")
			}
			other.try("transactions.run", "", prepare).fails("forbidden")
			other.do("transactions.list", "", "").has(`{"items":[]}`)
			owner.do("transactions.get", "t", "").shows("state", quoted(state))
			owner.do("transactions.commit", "t", "")
		}
		admin.withNew("viewer", allowOn("#", "view")).try("transactions.rollback", "unknown", "").fails("forbidden")
	}, withToken)
}
