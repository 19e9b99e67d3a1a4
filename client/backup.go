package client

import (
	"context"
	"io"
	"net/http"

	"github.com/tandem-mq/tandem/core/api"
)

// Backup writes a consistent backup of the whole server to out, and returns its length. It needs the admin's token.
// After an error, what was written is no backup; "tandem restore" refuses it. It does not retry.
func (c *Client) Backup(ctx context.Context, out io.Writer) (int64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+"/v1/backup", nil)
	if err != nil {
		return 0, err
	}
	response, err := c.send(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == api.BackupType {
		return io.Copy(out, answerReader{response.Body, c.server})
	}
	body, err := c.readSuccess(response)
	if err != nil {
		return 0, err
	}
	return 0, c.foreignAnswer(Internal, response.StatusCode, body)
}

// answerReader tells a broken connection from a failure of the writer that it is copied to.
type answerReader struct {
	body   io.Reader
	server string
}

func (r answerReader) Read(into []byte) (int, error) {
	n, err := r.body.Read(into)
	if err != nil && err != io.EOF { //nolint:errorlint // io.Copy compares so too
		err = &ConnectionError{Server: r.server, Err: err}
	}
	return n, err
}
