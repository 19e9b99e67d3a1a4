package client

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/tandem-mq/tandem/core/api"
)

// Backup writes a consistent backup of the whole server to out, and returns its length in bytes. It needs the admin's
// token. It never retries once it has begun to write. After an error, what was written is incomplete, and
// "tandem restore" refuses it.
func (c *Client) Backup(ctx context.Context, out io.Writer) (length int64, err error) {
	// An error in the copy is kept from withFailover, which could retry and write the start a second time.
	var copyErr error
	err = c.withFailover(ctx, reads, func(ctx context.Context, server string) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/v1/backup", nil)
		if err != nil {
			return err
		}
		response, err := c.send(server, request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == api.BackupType {
			length, copyErr = io.Copy(out, answerReader{response.Body, server})
			return nil
		}
		body, err := readSuccess(server, response)
		if err != nil {
			return err
		}
		return unexpectedAnswer(server, Internal, response.StatusCode, body)
	})
	return length, cmp.Or(err, copyErr)
}

// answerReader wraps read errors in a ConnectionError, so that after io.Copy they can be told from write errors.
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
