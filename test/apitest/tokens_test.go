package apitest

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

func TestATokenOutlivesARestartAndItsSecretIsKeptNowhere(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	secret := admin.grant("billing", `{"consume":["jobs"]}`)
	admin.do("tokens.patch", "billing", `{"allow":{"publish":["out.#"]}}`).lacks("secret")
	admin.do("tokens.put", "billing", admin.do("tokens.get", "billing", "").lacks("secret").json).hasStatus(200)
	admin.restart()
	for _, over := range allProtocols() {
		admin.dialWith(over, secret).
			do("tokens.self", "", "").
			has(`{"name":"billing","admin":false,"open":false,"allow":{"view":[],"publish":["out.#"],"consume":["jobs"],"manage":[]}}`)
	}
	// Clients put secrets in the wrong places too.
	admin.nats(nats.UserInfo(secret, secret)).Close()
	_, err := nats.Connect(admin.server.NATSURL(), nats.UserInfo(secret, "x"), nats.Timeout(maxWait))
	if !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a secret as the user's name: %v", err)
	}
	admin.wire(admin.server.NATSURL(), "CONNECT {\"auth_token\":\""+adminSecret+"\"}\r\nZ"+secret+"\r\n")
	admin.eventually("both are logged",
		func() bool { return admin.log.contains("authentication error") && admin.log.contains("parser ERROR") })
	admin.must(admin.server.Close())
	kept := admin.log.String()
	admin.must(filepath.WalkDir(admin.server.Config.Data, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && entry.Type().IsRegular() && info.Size() < 64<<20 {
			var content []byte
			content, err = os.ReadFile(path)
			kept += string(content)
		}
		return err
	}))
	if !strings.Contains(kept, "out.#") || !admin.log.contains("operation=tokens.put token=admin name=billing") {
		t.Error("the token is missing from the data folder or the log")
	}
	if strings.Contains(kept, secret[:20]) || strings.Contains(kept, adminSecret) {
		t.Error("a secret is in the log or the data folder")
	}
}

func TestBadTokensAreRefused(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	admin.try("tokens.put", "t", "").fails("invalid", "allow")
	admin.try("tokens.put", "t", `{"allow":{"consume":["a..b"]}}`).fails("invalid", "allow.consume", "pattern")
	admin.try("tokens.put", "t", `{"allow":{"view":[""]}}`).fails("invalid", `"#"`)
	admin.try("tokens.put", "t", `{"allow":{"read":["a"]}}`).fails("invalid", "allow.view")
	admin.try("tokens.put", "admin", `{"allow":{"view":["a"]}}`).fails("invalid", "own token")
	admin.try("tokens.delete", "t", "").fails("not_found")

	open := start(t).dialWith(overSocket, "anything")
	open.do("tokens.self", "", "").has(`{"admin":true,"open":true}`)
	open.try("tokens.put", "t", `{"allow":{"view":["a"]}}`).fails("conflict", "--token")
}

func TestRevokingOrChangingATokenEndsItsConnections(t *testing.T) {
	for change, kind := range map[string]string{"tokens.delete": "unauthorized", "tokens.patch": "unavailable"} {
		t.Run(change, func(t *testing.T) {
			admin := onlyProtocol(t, overREST, withToken)
			admin.queue("", 1)
			secret := admin.grant("worker", allowOn("q", "consume"))
			bystander := admin.dialWith(overNATS, admin.grant("bystander", allowOn("q", "view")))
			s := admin.socket()
			s.ask(with(`{"ref":0,"op":"auth"}`, "token", quoted(secret))).ok()
			s.ask(`{"ref":1,"op":"subscribe","queue":"q"}`).ok()
			s.take(1)
			conn := admin.nats(nats.Token(secret))
			admin.do("logs.put", "q", "")
			poll := admin.dialWith(overREST, secret).begin("logs.read", "q", `{"wait":"47s"}`)
			admin.awaitPolls(1)

			if change == "tokens.delete" {
				admin.do(change, "worker", "")
			} else {
				admin.do(change, "worker", `{"allow":{"consume":["other"]}}`)
			}
			poll().fails(kind, "worker")
			s.next().fails(kind, "worker")
			if _, open := s.nextOrEnd(); open || !strings.Contains(s.ended.Error(), "worker") {
				t.Errorf("the socket is still open, or was not told why: %v", s.ended)
			}
			admin.eventually("the NATS connection ends", conn.IsClosed)
			admin.counts(`{"ready":1,"leased":0}`)
			bystander.do("queues.get", "q", "")
			if change == "tokens.patch" {
				admin.dialWith(overNATS, secret).try("queues.receive", "q", "").fails("forbidden")
				return
			}
			admin.grant("worker", allowOn("q", "consume"))
			admin.dialWith(overREST, secret).try("queues.receive", "q", "").fails("unauthorized", "revoked")
		})
	}
}

// hearsNothing looks behind a round trip, which comes after all that the server had for the connection.
func (w *world) hearsNothing(conn *nats.Conn, subs ...*nats.Subscription) {
	w.Helper()
	w.must(conn.Flush())
	for _, sub := range subs {
		if pending, _, err := sub.Pending(); err != nil || pending > 0 {
			w.Errorf("%s heard %s (%v)", sub.Subject, w.nextMsg(sub).Subject, err)
		}
	}
}

func TestNATSUsersNeitherHearNorPassForEachOther(t *testing.T) {
	admin := onlyProtocol(t, overNATS, withToken)
	admin.queue("", 2)
	worker, spy := admin.nats(
		nats.Token(admin.grant("worker", allowOn("q", "consume"))),
	), admin.nats(
		nats.Token(admin.grant("spy", allowOn("#", "view"))),
	)
	var taps []*nats.Subscription
	for _, subject := range []string{">", "_INBOX.>", "tandem.>", "$SYS.>"} {
		tap, err := spy.SubscribeSync(subject)
		admin.must(err)
		taps = append(taps, tap)
	}
	admin.must(spy.Flush())
	job, err := worker.Request("tandem.queues.next.q", nil, maxWait)
	admin.must(err)
	admin.do("queues.get", "q", "")
	admin.hearsNothing(spy, taps...)
	for _, tap := range taps {
		admin.must(tap.Unsubscribe())
	}

	claims := nats.Header{
		"Nats-Request-Info": {`{"acc":"$G","user":"admin"}`},
		"Authorization":     {"Bearer " + adminSecret},
	}
	admin.request(spy, "tandem.queues.receive.q", "", claims).fails("forbidden", "spy")
	admin.request(spy, job.Reply, "+ACK", nil).fails("forbidden", "spy")
	// Neither a forged answer nor one that the protocol is asked to send reaches another's inbox.
	inbox, err := worker.SubscribeSync("_INBOX.known")
	admin.must(
		errors.Join(err, worker.Flush(), spy.Publish("_INBOX.known", nil),
			spy.PublishRequest("tandem.queues.list", "_INBOX.known", nil)),
	)
	admin.request(spy, "tandem.queues.list", "", nil).ok()
	admin.hearsNothing(worker, inbox)
	admin.must(job.AckSync())
	admin.counts(`{"ready":1,"acked":1}`)
}

func TestCapturedAndBoundSubjectsFollowTheTokens(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	early := admin.nats(nats.Token(admin.grant("early", allowOn("x", "publish"))))
	admin.do("logs.put", "a", "")
	admin.do("exchanges.put", "x", `{"subjects":["shop.>"],"ack":true}`)
	admin.do("bindings.put", "x", `{"binding":"a","to":{"log":"a"}}`)
	admin.do("bindings.put", "x", `{"binding":"b","to":{"subject":"news.shop"}}`)
	late, reader := admin.nats(
		nats.Token(admin.grant("late", allowOn("x", "publish"))),
	), admin.nats(
		nats.Token(admin.grant("reader", allowOn("news.*", "consume"))),
	)
	allowed, err := reader.SubscribeSync("news.shop")
	admin.must(errors.Join(err, reader.Flush()))
	barred, err := late.SubscribeSync("news.shop")
	admin.must(errors.Join(err, late.Flush()))

	admin.request(reader, "shop.paid", "0", nil).fails("forbidden", "publish", `"x"`)
	admin.request(early, "shop.paid", "1", nil).ok()
	admin.request(late, "shop.paid", "2", nil).ok()
	admin.contents("logs", "a").values(`[1,2]`)
	if first := admin.nextMsg(allowed); string(first.Data) != "1" {
		t.Errorf("the reader got %q first", first.Data)
	}
	admin.hearsNothing(late, barred)
}

func TestASocketShowsOneTokenAndSoon(t *testing.T) {
	admin := onlyProtocol(t, overREST, withToken)
	_, err := admin.connect(http.Header{"Authorization": {"Bearer wrong"}})
	if err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("a wrong token in the header: %v", err)
	}
	conn, err := admin.connect(http.Header{"Authorization": {"Bearer " + adminSecret}})
	admin.must(err)
	admin.must(conn.Write(t.Context(), websocket.MessageText, []byte(`{"ref":1,"op":"tokens.self"}`)))
	_, frame, err := conn.Read(t.Context())
	admin.must(err)
	reply{t: t, json: string(frame)}.has(`{"result":{"admin":true}}`)

	s := admin.socket()
	s.ask(`{"ref":1,"op":"logs.put","name":"`+strings.Repeat("a", 2*core.GreetingBytes)+`"}`).
		fails("unauthorized").
		shows("ref", "1")
	s.ask(`{"ref":2,"op":"auth","token":"` + adminSecret + `"}`).ok()
	s.ask(with(`{"ref":3,"op":"auth"}`, "token", quoted(admin.grant("t", allowOn("a", "view"))))).
		fails("conflict", "new socket")

	silent := start(t, withToken, withLimits(func(l *core.Limits) { l.ClientTimeout = time.Second })).socket()
	if _, open := silent.nextOrEnd(); open || websocket.CloseStatus(silent.ended) != websocket.StatusPolicyViolation {
		t.Errorf("a socket that shows no token: %v", silent.ended)
	}
}

func TestAServerWithoutATokenRefusesForeignHostNames(t *testing.T) {
	t.Parallel()
	get := func(w *world, path, host string) reply {
		return w.answerOn(
			w.wire(w.server.HTTPURL(),
				"GET "+path+" HTTP/1.1\r\nHost: "+host+"\r\nAuthorization: Bearer "+adminSecret+"\r\n\r\n"),
		)
	}
	w := start(t, func(config *server.Config) { config.AllowHosts = []string{"broker.example"} })
	ownHosts := []string{
		"localhost:4280", "LOCALHOST.", "app.localhost", "127.0.0.1:80", "[::1]:4280", "Broker.Example:443",
	}
	for _, host := range ownHosts {
		get(w, "/v1/logs", host).ok()
	}
	otherHosts := []string{"other.example:4280", "localhost.other.example", "127.0.0.1.other.example", "tandem"}
	for _, host := range otherHosts {
		for _, path := range []string{"/v1/logs", "/", "/metrics", "/v1/ws"} {
			get(w, path, host).fails("forbidden", "--allow-host")
		}
		get(w, "/healthz", host).ok()
	}
	insecure := start(t, func(config *server.Config) { config.Insecure = true })
	get(insecure, "/v1/logs", "tandem:4280").ok()
	get(insecure, "/v1/logs", "other.example").fails("forbidden")
	get(start(t, withToken), "/v1/logs", "other.example").ok()
}
