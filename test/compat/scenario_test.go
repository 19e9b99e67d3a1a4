package compat

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// scenario fills a release's server, and later questions it. It runs only while a release is pinned;
// the other tests replay its calls from the transcript, so it may grow without touching earlier releases.
type scenario struct {
	t     *testing.T
	url   string
	calls []call

	// Clients keep these from before the kill.
	secret, revokedSecret, receipt, heldReceipt, cursor, groupCursor string
}

// try records a call, written as "METHOD PATH BODY", whatever its status.
func (s *scenario) try(token, line string) call {
	s.t.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	r := request{Method: method, Path: "/v1/" + path, Body: body, Token: token}
	status, answer := send(s.t, s.url, r)
	s.calls = append(s.calls, call{request: r, Status: status, Answer: strings.TrimSpace(string(answer))})
	return s.calls[len(s.calls)-1]
}

// do makes a call that must succeed.
func (s *scenario) do(format string, args ...any) gjson.Result {
	s.t.Helper()
	c := s.try("", fmt.Sprintf(format, args...))
	if c.Status >= http.StatusMultipleChoices {
		s.t.Fatalf("%+v", c)
	}
	return gjson.Parse(c.Answer)
}

func (s *scenario) expect(status int, token, line string) {
	s.t.Helper()
	if c := s.try(token, line); c.Status != status {
		s.t.Fatalf("%+v, and not %d", c, status)
	}
}

// await waits for background work, and records nothing.
func (s *scenario) await(path, query, want string) {
	s.t.Helper()
	eventually(s.t, path, func() error {
		_, body := send(s.t, s.url, request{Method: http.MethodGet, Path: "/v1/" + path})
		if got := gjson.GetBytes(body, query).String(); got != want {
			return fmt.Errorf("%s is %q and not %q in %s", query, got, want, body)
		}
		return nil
	})
}

func (s *scenario) receiveOne(queue string) (receipt string) {
	s.t.Helper()
	return s.do(`POST queues/%s/receive {"consumer":"worker"}`, queue).Get("messages.0.receipt").String()
}

func batchOf(count int, message func(i int) string) string {
	messages := make([]string, count)
	for i := range messages {
		messages[i] = message(i)
	}
	return "[" + strings.Join(messages, ",") + "]"
}

func (s *scenario) makeLogs() {
	s.do(`PUT logs/plain {"max_age":"3650d","max_bytes":"1GB","dedup_window":"1h"}`)
	s.do(
		`POST logs/plain/batch [{"text":"truncated"},{"value":{"n": 1.10,"big":9007199254740993}},
		{"text":"héllo"},{"base64":"AP8="},
		{"value":null,"key":"","id":"first","route":"a.b","headers":{"region":"eu"},
		"content_type":"x/y","reply_to":"r","correlation_id":"c"}]`,
	)
	s.do(`POST logs/plain/truncate {"before":1}`)
	s.cursor = s.do(`GET logs/plain/messages?max=2`).Get("next").String()

	s.do(`PUT logs/partitioned {"partitions":3,"index_keys":true}`)
	s.do(`POST logs/partitioned/batch {"id":"batch","messages":%s}`, batchOf(9, func(i int) string {
		return fmt.Sprintf(`{"key":"k%d","value":{"total":%d}}`, i%6, i*10)
	}))
	s.do(`POST logs/partitioned/groups/billing/poll {"member":"a","session":"1h"}`)
	s.do(`POST logs/partitioned/groups/billing/commit {"member":"a","offsets":{"0":1,"1":1}}`)
	s.do(`POST logs/plain/groups/audit/poll {"member":"b","session":"1h"}`)
	s.do(`POST logs/plain/groups/audit/seek {"to":2}`)
	s.groupCursor = s.do(`POST logs/plain/groups/audit/poll {"member":"b","session":"1h","max":1}`).Get("next").String()

	s.do(`PUT logs/compressed {"compression":"zstd"}`)
	s.do(`POST logs/compressed/batch %s`, batchOf(4, func(i int) string {
		return fmt.Sprintf(`{"text":"%d %s"}`, i, strings.Repeat("again ", 30))
	}))

	s.do(`PUT logs/compacted {"compact":true,"tombstone_age":"30d"}`)
	s.do(`POST logs/compacted/batch [{"key":"a","value":1},{"key":"b","value":2},{"key":"c","value":3}]`)
	s.do(`POST logs/compacted/batch [{"key":"a","value":4},{"key":"b","tombstone":true}]`)
	s.await("logs/compacted", "stats.messages", "3")
}

func (s *scenario) makeQueues() {
	s.do(
		`PUT queues/jobs {"lease":"1h","max_attempts":3,"backoff":{"min":"2s","max":"1m"},"dead_ttl":"30d","max_messages":100}`,
	)
	s.do(`POST queues/jobs/batch [{"text":"acked"},{"text":"dead"},{"text":"retried"},{"text":"leased"},
		{"text":"acked in the transaction"},{"text":"ready","id":"job"},
		{"text":"expires","ttl":"20d"},{"text":"delayed","delay":"10d"}]`)
	s.do(`POST queues/jobs/ack {"receipts":[%q]}`, s.receiveOne("jobs"))
	s.do(`POST queues/jobs/nack {"receipts":[%q],"dead":true,"reason":"bad input"}`, s.receiveOne("jobs"))
	s.do(`POST queues/jobs/nack {"receipts":[%q],"delay":"5d"}`, s.receiveOne("jobs"))
	s.receipt = s.receiveOne("jobs")
	s.heldReceipt = s.receiveOne("jobs")
	s.do(`POST queues/jobs/batch [{"text":"urgent","priority":9},{"text":"soon","priority":4}]`)

	s.do(`PUT queues/ordered {"lease":"1h","ordered":true}`)
	s.do(`POST queues/ordered/batch [{"key":"a","text":"a1"},{"key":"a","text":"a2"},{"key":"a","text":"a3"},
		{"key":"a key of more than twenty bytes","text":"b1"},{"key":"a key of more than twenty bytes","text":"b2"}]`)

	s.do(`PUT queues/special {"lease":"1h","exclusive":true,"idle_timeout":"30d",
		"max_bytes":"1MB","overflow":"drop_oldest","on_expiry":"drop"}`)
	s.do(`POST queues/special/batch [{"text":"one"},{"text":"two"}]`)
	s.receiveOne("special")
	s.do(`PATCH queues/special {"paused":true}`)

	s.do(`PUT queues/timed {"lease":"1h"}`)
	s.do(`POST queues/timed/batch [{"text":"leased for an hour"},{"text":"delayed for two hours","delay":"2h"}]`)
	s.receiveOne("timed")
}

func (s *scenario) makeRouting() {
	const names = "queues/big queues/rest queues/fed logs/archive logs/copy logs/stuck exchanges/inner"
	for name := range strings.FieldsSeq(names) {
		s.do(`PUT %s`, name)
	}
	s.do(`PUT exchanges/events {"subjects":["shop.>"],"ack":true,"unrouted":"reject","dedup_window":"1h"}`)
	s.do(`PUT exchanges/events/bindings/big {"to":{"queue":"big"},"pattern":"order.*","filter":"value.total > 100",
		"transform":"{total: value.total, city: value.to.city}"}`)
	s.do(`PUT exchanges/events/bindings/inner {"to":{"exchange":"inner"},"pattern":"order.#"}`)
	s.do(`PUT exchanges/events/bindings/rest {"to":{"queue":"rest"},"fallback":true}`)
	s.do(`PUT exchanges/inner/bindings/archive {"to":{"log":"archive"},"key":"string(value.total)"}`)
	s.do(`PUT exchanges/inner/bindings/notify {"to":{"subject":"notices"}}`)
	s.do(`POST exchanges/events/batch [{"route":"order.paid","id":"event","value":{"total":150,"to":{"city":"Oslo"}}},
		{"route":"order.paid","value":{"total":5}},{"route":"other","text":"falls back"}]`)

	s.do(
		`PUT feeds/following {"log":"archive","to":{"queue":"fed"},"filter":"value.total > 100","transform":"{fed: value.total}"}`,
	)
	s.do(`PUT feeds/finished {"log":"plain","to":{"log":"copy"},"until":"latest"}`)
	s.do(`PUT feeds/paused {"log":"compressed","to":{"log":"copy"},"from":1,"paused":true}`)
	s.do(`PUT feeds/failed {"log":"archive","to":{"log":"stuck"},"transform":"value.to.city"}`)
	s.await("feeds/following", "stats.lag", "0")
	s.await("feeds/finished", "stats.state", "done")
	s.await("feeds/failed", "stats.state", "failed")
}

func (s *scenario) makeTokens() {
	worker := s.do(
		`PUT tokens/worker {"allow":{"view":["#"],"consume":["plain"],"publish":["rest"],"manage":["tmp.*"]}}`)
	s.secret = worker.Get("secret").String()
	s.revokedSecret = s.do(`PUT tokens/revoked {"allow":{"view":["#"]}}`).Get("secret").String()
	s.do(`DELETE tokens/revoked`)
}

const (
	committedTransaction = `POST transactions {"id":"committed","ops":[{"op":"publish","queue":"rest","messages":[{"text":"committed"}]}]}`
	// lastID is in the last write before the kill.
	lastID = "written-just-before-the-kill"
)

// makeLastWrites is quick, so that no checkpoint comes between it and the kill.
func (s *scenario) makeLastWrites() {
	s.do(committedTransaction)
	s.do(`POST transactions/barred/rollback`)
	s.expect(http.StatusOK, s.secret, `POST transactions {"id":"abandoned","prepare":true,"ops":[
		{"op":"publish","queue":"rest","messages":[{"text":"never seen"}]}]}`)
	// Its messages are a duplicate, one that is transformed, one whose transform fails, and one for the fallback.
	s.do(`POST transactions {"id":"prepared","prepare":true,"ops":[
		{"op":"ack","queue":"jobs","receipts":[%q]},
		{"op":"commit","log":"partitioned","group":"billing","member":"a","offsets":{"0":2}},
		{"op":"publish","exchange":"events","messages":[{"route":"order.paid","id":"event","value":{"total":1}},
			{"route":"order.paid","id":"held","priority":3,"headers":{"h":"v"},
				"value":{"total":200,"to":{"city":"Rome"}}},
			{"route":"order.paid","value":{"total":300}},{"route":"other","text":"held"}]},
		{"op":"publish","log":"compacted","messages":[{"key":"d","value":5}]},
		{"op":"publish","queue":"missing","if_missing":"skip","messages":[{"text":"skipped"}]}]}`, s.heldReceipt)
	// The commit must go by the stored plan, and not by the bindings of its own time.
	s.do(`PATCH exchanges/events/bindings/big {"transform":"{changed: value.total}"}`)
	s.do(`POST logs/plain/batch [{"id":%q,"text":"last"}]`, lastID)
}

// readEverything asks for every resource and every message.
func (s *scenario) readEverything() {
	s.await("feeds/following", "stats.lag", "0")
	s.do(`GET feeds`)
	for _, name := range s.do(`GET logs`).Get("items.#.name").Array() {
		s.do(`GET logs/%s/messages`, name)
		s.do(`GET logs/%s/groups`, name)
	}
	for _, queue := range s.do(`GET queues`).Get("items").Array() {
		for _, state := range []string{"ready", "leased", "delayed", "dead"} {
			if queue.Get("stats."+state).Int() > 0 {
				s.do(`GET queues/%s/messages?state=%s`, queue.Get("name"), state)
			}
		}
	}
	for _, name := range s.do(`GET exchanges`).Get("items.#.name").Array() {
		s.do(`GET exchanges/%s/bindings`, name)
	}
	s.do(`GET tokens`)
	s.do(`GET transactions`)
	for _, id := range []string{"committed", "barred", "abandoned", "prepared"} {
		s.do(`GET transactions/%s`, id)
	}
}

// goOn uses what clients have kept, ends the prepared transactions, and works with every kind of resource.
func (s *scenario) goOn() {
	s.do(`GET logs/plain/messages?from=%s`, s.cursor)
	s.do(`GET logs/compacted/keys/a`)
	s.do(`GET logs/partitioned/keys/k1`)
	s.expect(http.StatusNotFound, "", `GET logs/compacted/keys/unknown`)
	s.expect(http.StatusOK, s.secret, `GET token`)
	s.expect(http.StatusForbidden, s.secret, `GET logs/archive/messages`)
	s.expect(http.StatusUnauthorized, s.revokedSecret, `GET token`)

	// Remembered ids.
	s.do(`POST logs/plain/batch [{"id":"first","text":"again"},{"id":%q,"text":"again"},{"id":"new","text":"new"}]`,
		lastID)
	s.do(`POST logs/partitioned/batch {"id":"batch","messages":%s}`,
		batchOf(9, func(int) string { return `{"text":"again"}` }))
	s.do(`POST queues/jobs/batch [{"id":"job","text":"again"}]`)
	s.do(`POST exchanges/events/batch [{"id":"event","route":"other","text":"again"}]`)
	s.do(committedTransaction)
	s.expect(http.StatusConflict, "", `POST transactions/barred/commit`)

	// What the prepared transaction holds, and then its commit.
	s.expect(http.StatusConflict, "", `DELETE queues/big?cascade=true`)
	s.expect(http.StatusConflict, "", fmt.Sprintf(`POST queues/jobs/ack {"receipts":[%q]}`, s.heldReceipt))
	s.expect(http.StatusConflict, "", `POST logs/partitioned/groups/billing/seek {"to":"earliest"}`)
	s.do(`POST transactions/prepared/commit`)
	s.expect(http.StatusOK, s.secret, `POST transactions/abandoned/rollback`)

	s.do(`POST queues/jobs/ack {"receipts":[%q]}`, s.receipt)
	s.do(`POST queues/jobs/redrive`)
	s.do(`POST queues/jobs/ack {"receipts":%s}`,
		s.do(`POST queues/jobs/receive {"max":10}`).Get("messages.#.receipt").Raw)
	for range 2 {
		s.do(`POST queues/ordered/ack {"receipts":%s}`,
			s.do(`POST queues/ordered/receive {"max":10}`).Get("messages.#.receipt").Raw)
	}
	// A restore makes a group's cursor stale.
	s.try("", fmt.Sprintf(`POST logs/plain/groups/audit/commit {"member":"b","cursor":%q}`, s.groupCursor))
	next := s.do(`POST logs/partitioned/groups/billing/poll {"member":"a","session":"1h"}`).Get("next")
	s.do(`POST logs/partitioned/groups/billing/commit {"member":"a","cursor":%q}`, next)
	s.do(`POST exchanges/events/batch [{"route":"order.new","value":{"total":400}}]`)
	s.do(`PATCH feeds/paused {"paused":false}`)
	s.await("feeds/paused", "stats.lag", "0")
	s.do(`PUT logs/added`)
}
