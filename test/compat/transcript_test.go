package compat

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/test/compat/compattest"
)

const (
	adminToken    = "the-admin-token-of-the-fixtures"
	clusterSecret = "the-cluster-secret-of-the-fixtures"
	// maxWait only ends a test that hangs.
	maxWait = time.Minute
	// recordingTime is more than a transcript takes to record, and less than any lease, delay or window in the
	// fixtures.
	recordingTime = 5 * time.Minute
)

type request struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Body   string `json:"body,omitempty"`
	// Token is the admin's if it is empty.
	Token string `json:"token,omitempty"`
}

type call struct {
	request
	Status int `json:"status"`
	// Answer is text, so that recording it changes no byte of a message.
	Answer string `json:"answer"`
}

// transcript is what a release answered after it had opened one of its own fixtures.
type transcript struct {
	// Opened is after every write in the fixture, and before the first call.
	Opened time.Time `json:"opened"`
	Calls  []call    `json:"calls"`
}

func send(t *testing.T, url string, r request) (status int, body []byte) {
	t.Helper()
	sent, err := http.NewRequestWithContext(t.Context(), r.Method, url+r.Path, strings.NewReader(r.Body))
	check(t, err)
	sent.Header.Set("Authorization", "Bearer "+cmp.Or(r.Token, adminToken))
	answer, err := (&http.Client{Timeout: maxWait}).Do(sent)
	check(t, err)
	defer answer.Body.Close()
	body, err = io.ReadAll(answer.Body)
	check(t, err)
	return answer.StatusCode, body
}

// replay makes each call again, and stops at the first answer that is not the release's.
func (tr *transcript) replay(t *testing.T, url string) {
	t.Helper()
	if len(tr.Calls) == 0 {
		t.Fatal("the transcript is empty")
	}
	// handles maps the release's new receipts and cursors to this server's. Those from before the fixture was closed
	// are sent as they are.
	handles := map[string]string{}
	excuse := func(field string, want, got any) bool {
		wantText, _ := want.(string)
		gotText, _ := got.(string)
		if wantText == "" || gotText == "" {
			return false
		}
		if field == "receipt" || field == "next" {
			handles[wantText] = gotText
			return true
		}
		return field == "description" || field == "age" || tr.isAfterOpening(wantText) && tr.isAfterOpening(gotText)
	}
	for i, c := range tr.Calls {
		for theirs, ours := range handles {
			c.Body = strings.ReplaceAll(c.Body, `"`+theirs+`"`, `"`+ours+`"`)
		}
		attempt := func() error {
			status, body := send(t, url, c.request)
			if status != c.Status {
				return fmt.Errorf("got %d %s\nthe release answered %d %s", status, body, c.Status, c.Answer)
			}
			if differences := compattest.Differences(t, []byte(c.Answer), body, excuse); differences != nil {
				return errors.New(strings.Join(differences, "\n"))
			}
			return nil
		}
		what := fmt.Sprintf("call %d, %s %s %s", i, c.Method, c.Path, c.Body)
		// Feeds move in the background, and the recording waited for them too.
		if strings.HasPrefix(c.Path, "/v1/feeds") && c.Method == http.MethodGet {
			eventually(t, what, attempt)
		} else if err := attempt(); err != nil {
			t.Fatalf("%s:\n%v", what, err)
		}
	}
}

// isAfterOpening reports a time that the calls themselves made. Stored times lie before it or, if they are deadlines,
// long after.
func (tr *transcript) isAfterOpening(text string) bool {
	at, err := time.Parse(time.RFC3339Nano, text)
	return err == nil && !at.Before(tr.Opened) && at.Before(tr.Opened.Add(recordingTime))
}

func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(maxWait); ; time.Sleep(10 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s:\n%v", what, err)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
