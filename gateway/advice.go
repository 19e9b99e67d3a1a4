package gateway

import (
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// Advise adds to an error the REST route or the command that cures it, if the code that made the error suggested a
// remedy. It returns any other error as it is. The errors of [Call.Finish] have been through it already.
func Advise(err error) error {
	if _, done := errors.AsType[advisedError](err); done {
		return err
	}
	if failure, ok := errors.AsType[*core.Error](err); ok && failure.Remedy != nil {
		advice := adviceFor(failure.Remedy)
		advised := &core.Error{Kind: failure.Kind, Description: failure.Description + advice, Details: failure.Details}
		return advisedError{err.Error() + advice, advised}
	}
	if errors.Is(err, remedy.Check{}) {
		return advisedError{err.Error() + adviceFor(remedy.Check{}), err}
	}
	return err
}

// advisedError has the advice both in its text, which logs show, and in its core.Error, which is all that clients get.
type advisedError struct {
	text  string
	cause error
}

func (e advisedError) Error() string { return e.text }

func (e advisedError) Unwrap() error { return e.cause }

// adviceFor returns the words that continue the sentence in which an error names its remedy.
func adviceFor(suggested remedy.Remedy) string {
	switch r := suggested.(type) {
	case remedy.Create:
		return fmt.Sprintf(" with PUT /v1/%[1]ss/%[2]s or `tandem %[1]s create %[2]s`", r.Noun, r.Name)
	case remedy.Bind:
		return fmt.Sprintf(" with PUT /v1/exchanges/%s/bindings/%s or `tandem bind`", r.Exchange, r.Binding)
	case remedy.Poll:
		return fmt.Sprintf(": POST /v1/logs/%s/groups/%s/poll", r.Log, r.Group)
	case remedy.IndexKeys:
		return fmt.Sprintf(` with PATCH /v1/logs/%s {"index_keys":true}`, r.Log)
	case remedy.ListPrepared:
		return " (GET /v1/transactions lists the prepared ones)"
	case remedy.ShowCluster:
		return ` ("tandem cluster" shows the nodes)`
	case remedy.PublishFile:
		return `; for CSV or plain lines use "tandem publish --file"`
	case remedy.Check:
		return ` ("tandem check" checks a folder)`
	}
	return ""
}
