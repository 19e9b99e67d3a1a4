package client_test

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/client"
)

// cleanPath does to a request what nginx does when proxy_pass has a path.
func cleanPath(r *http.Request) { r.URL.Path, r.URL.RawPath = path.Clean(r.URL.Path), "" }

// hideQueryRoutes makes the server answer as one that lacks them.
func hideQueryRoutes(r *http.Request) {
	if r.URL.RawQuery != "" {
		r.URL.Path += "/no/such/route"
		r.URL.Path = strings.Replace(r.URL.Path, "/keys/", "/none/", 1)
	}
}

func (f *fixture) rewriting(rewrites ...func(*http.Request)) *client.Client {
	return f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		for _, rewrite := range rewrites {
			rewrite(r)
		}
		forward.ServeHTTP(w, r)
	})
}

func TestKeysAndIDsArriveAsTheyAre(t *testing.T) {
	rewrites := map[string]func(*http.Request){
		"a proxy that cleans paths": cleanPath,
		"an older server":           hideQueryRoutes,
	}
	for name, rewrite := range rewrites {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			c := f.rewriting(rewrite)
			log := c.Log("prices")
			must(log.Put(f.ctx, client.LogSettings{IndexKeys: new(true)}))
			texts := []string{"x/../a", "a//b", "a/b", "a/", "..", ".", "a b+c?d=%2F#", "a"}
			for _, text := range texts {
				tx := c.Transaction(text)
				tx.Publish(log, &client.Message{Key: []byte(text), Body: []byte(text)})
				must(tx.Prepare(f.ctx))
			}
			for _, text := range texts {
				tx := c.Transaction(text)
				if before, after := must(tx.Get(f.ctx)), must(tx.Commit(f.ctx)); before.ID != text || after.ID != text {
					t.Errorf("transaction %q was taken for %q and %q", text, before.ID, after.ID)
				}
				if barred := must(c.Transaction("late/" + text).Rollback(f.ctx)); barred.ID != "late/"+text {
					t.Errorf("rolling back late/%s barred %q", text, barred.ID)
				}
			}
			for _, text := range texts {
				if found := must(log.Lookup(f.ctx, []byte(text))); string(found.Body) != text {
					t.Errorf("a lookup of %q found %q", text, found.Body)
				}
			}
			found, err := f.rewriting(hideQueryRoutes, cleanPath).Log("prices").Lookup(f.ctx, []byte("x/../a"))
			if err == nil {
				t.Errorf("an older server behind such a proxy gave the value of %q", found.Key)
			}
		})
	}
}

func TestJSONLosesItsByteOrderMark(t *testing.T) {
	f := start(t)
	message := &client.Message{Kind: client.JSON, Body: []byte("\ufeff{}")}
	must(f.log.Publish(f.ctx, message))
	tx := f.client.NewTransaction()
	tx.Publish(f.log, message)
	must(tx.Run(f.ctx))
	var bodies string
	for delivery := range must(f.log.Read(f.ctx, client.ReadOptions{})).All {
		bodies += string(delivery.Body)
	}
	if bodies != "{}{}" {
		t.Errorf("the log has %q", bodies)
	}
}
