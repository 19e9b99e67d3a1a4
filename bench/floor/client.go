package floor

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
)

func (s *stream) post(ctx context.Context, path string, body, dst []byte) ([]byte, error) {
	return s.Call(ctx, http.MethodPost, s.url+path, body, dst)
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
	path := fmt.Sprintf("/fetch?max=%d&ack=%d&wait=%d", c.batch, c.unacked, wait)
	c.answer, err = c.post(ctx, path, nil, c.answer[:0])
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
