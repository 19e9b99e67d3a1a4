package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/tandem-mq/tandem/core"
)

var errRequesterClosed = errors.New("the requester is closed; make a new one")

// Requester implements request and reply: it publishes a request and waits for the answer. All answers come through
// one temporary queue. It is safe for concurrent use; make one and share it.
type Requester struct {
	replies *Queue
	// lifetime's cause says why no more answers will come.
	lifetime context.Context
	end      context.CancelCauseFunc
	listener sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry for each call of Request under way, by correlation id.
	waiting map[string]chan<- Delivery
}

// NewRequester creates a requester and its temporary queue. ctx applies only to this call. [Requester.Close] deletes
// the queue, and so does the server once this process has been gone for five minutes.
func (c *Client) NewRequester(ctx context.Context) (*Requester, error) {
	r := &Requester{replies: c.Queue("reply." + rand.Text()), waiting: map[string]chan<- Delivery{}}
	if err := r.makeQueue(ctx); err != nil {
		return nil, err
	}
	r.lifetime, r.end = context.WithCancelCause(context.WithoutCancel(ctx))
	r.listener.Go(r.listen)
	return r, nil
}

func (r *Requester) makeQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_, err := r.replies.Put(ctx, QueueSettings{IdleTimeout: new(Duration(replyIdleTimeout))})
	return err
}

func (r *Requester) listen() {
	var err error
	for err == nil && r.lifetime.Err() == nil {
		err = r.replies.Consume(r.lifetime, ConsumeOptions{Max: repliesPerReceive, Lease: replyLease}, r.dispatch)
		if errors.Is(err, NotFound) && r.lifetime.Err() == nil {
			// The server deleted the idle queue while this process could not reach it.
			err = retryPolicy{}.run(r.lifetime, r.makeQueue)
		}
	}
	if err != nil {
		r.end(fmt.Errorf("the requester cannot receive answers: %w", err))
	}
}

// dispatch hands an answer to the Request that waits for it. If none does, the answer is late or a second one, and is
// dropped.
func (r *Requester) dispatch(_ context.Context, answer *Delivery) error {
	if caller := r.forget(answer.CorrelationID); caller != nil {
		caller <- *answer
	}
	return nil
}

// forget removes a waiting request and returns its channel, or nil if there is none.
func (r *Requester) forget(id string) chan<- Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	caller := r.waiting[id]
	delete(r.waiting, id)
	return caller
}

// Request publishes a message exactly once and returns the first answer to it. It sets ReplyTo and CorrelationID on
// a copy of the message, which the responder passes to [Ops.Reply]. Give ctx a deadline, because no answer may come.
func (r *Requester) Request(ctx context.Context, to Addressee, message *Message) (*Delivery, error) {
	if r.lifetime.Err() != nil {
		return nil, context.Cause(r.lifetime)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(r.lifetime, func() { cancel(context.Cause(r.lifetime)) })
	defer stop()

	request := *message
	request.ReplyTo = r.replies.Name()
	request.CorrelationID = rand.Text()
	answered := make(chan Delivery, 1)
	r.mu.Lock()
	r.waiting[request.CorrelationID] = answered
	r.mu.Unlock()
	defer r.forget(request.CorrelationID)

	var batch Batch
	batch.Add(&request)
	results, err := to.target().publishOnce(ctx, &batch, retryPolicy{})
	if err != nil {
		return nil, withoutIndex(err)
	}
	if unrouted(results) > 0 {
		return nil, core.Errorf(Unroutable,
			"no binding of exchange %q takes the request, so no answer can come; check its route", to.target().Name())
	}

	select {
	case answer := <-answered:
		return &answer, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("the request is stored, but has no answer yet: %w", context.Cause(ctx))
	}
}

// Close makes the waiting calls of Request fail, and deletes the temporary queue.
func (r *Requester) Close(ctx context.Context) error {
	r.end(errRequesterClosed)
	r.listener.Wait()
	if err := r.replies.DeleteCascade(ctx); !errors.Is(err, NotFound) {
		return err
	}
	return nil
}
