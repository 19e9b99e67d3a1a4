package apitest

import (
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// nats connects a stock client.
func (w *world) nats(options ...nats.Option) *nats.Conn {
	w.Helper()
	conn, err := nats.Connect(w.server.NATSURL(), append(options, nats.NoReconnect(), nats.Timeout(maxWait))...)
	w.must(err)
	w.hangUps = append(w.hangUps, conn.Close)
	return conn
}

// inbox sends a request, and returns the subscription on which its answers come.
func (w *world) inbox(conn *nats.Conn, request *nats.Msg) *nats.Subscription {
	w.Helper()
	request.Reply = conn.NewInbox()
	sub, err := conn.SubscribeSync(request.Reply)
	w.must(err)
	w.must(conn.PublishMsg(request))
	return sub
}

func (w *world) nextMsg(sub *nats.Subscription) *nats.Msg {
	w.Helper()
	message, err := sub.NextMsg(maxWait)
	w.must(err)
	return message
}

func (w *world) beginNATS(conn *nats.Conn, request *nats.Msg) func() reply {
	w.Helper()
	// Unlike NextMsg, a channel keeps an answer that came just before the server closed.
	answers := make(chan *nats.Msg, 1)
	request.Reply = conn.NewInbox()
	_, err := conn.ChanSubscribe(request.Reply, answers)
	w.must(err)
	w.must(conn.PublishMsg(request))
	return func() reply {
		w.Helper()
		select {
		case answer := <-answers:
			return reply{t: w.T, json: string(answer.Data)}
		case <-time.After(maxWait):
			w.Fatalf("gave up waiting for the answer to %s", request.Subject)
			return reply{}
		}
	}
}

// request sends one NATS request exactly as given.
func (w *world) request(conn *nats.Conn, subject, body string, header nats.Header) reply {
	w.Helper()
	return w.beginNATS(conn, &nats.Msg{Subject: subject, Data: []byte(body), Header: header})()
}

func (w *world) natsSender(secret string) sender {
	conn, fitsSubject := w.nats(nats.Token(secret)), regexp.MustCompile(`^[\w/%~-]+(\.[\w/%~-]+)*$`)
	return func(op, name, body string) func() reply {
		w.Helper()
		request := nats.NewMsg("tandem." + op)
		if fitsSubject.MatchString(name) {
			request.Subject += "." + name
		} else if name != "" {
			body = with(body, "name", quoted(name))
		}
		request.Data = []byte(body)
		if strings.HasSuffix(op, ".publish") {
			var fields, headers map[string]string
			request.Data, fields, headers = w.splitMessage(body)
			for field, text := range fields {
				request.Header.Set("Tandem-"+strings.ReplaceAll(field, "_", "-"), text)
			}
			for header, text := range headers {
				request.Header.Set(header, text)
			}
		}
		return w.beginNATS(conn, request)
	}
}
