package floor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// post reads the answer into the memory of dst.
func (s *stream) post(ctx context.Context, path string, body, dst []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	size := int(max(response.ContentLength, 0))
	dst = slices.Grow(dst, size)[:size]
	if _, err = io.ReadFull(response.Body, dst); err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(string(bytes.TrimSpace(dst)))
	}
	return dst, err
}

type producer struct {
	*stream
	body []byte
}

func (p *producer) Publish(ctx context.Context, bodies [][]byte) error {
	p.body = p.body[:0]
	for _, body := range bodies {
		p.body = core.AppendSized(p.body, body)
	}
	_, err := p.post(ctx, "/publish?messages="+strconv.Itoa(len(bodies)), p.body, nil)
	return err
}

type consumer struct {
	*stream
	batch, unacked int
	answer         []byte
}

func (c *consumer) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) (err error) {
	c.answer, err = c.post(ctx, fmt.Sprintf("/fetch?max=%d&ack=%d&wait=%d", c.batch, c.unacked, wait), nil, c.answer[:0])
	if err != nil {
		return err
	}
	count := 0
	for bodies := core.Decode(c.answer); bodies.More(); count++ {
		each(bodies.Sized())
	}
	if c.acks {
		c.unacked = count
	}
	return nil
}
