package client_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

func TestFollowSkipsNothingThroughALostAnswerAndARestart(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, "old")
	var reads atomic.Int64
	waiting := make(chan struct{})
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if reads.Add(1) == 2 {
			close(waiting)
			loseAnswer(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
	seen := make(chan []string, 2)
	ended := background(func() error {
		handle := func(_ context.Context, page *client.Page) error {
			seen <- bodies(&page.Messages)
			return nil
		}
		_, err := proxied.Log("orders").Follow(f.ctx, client.FollowOptions{From: client.Latest, Limit: 2}, handle)
		return err
	})
	await(f, waiting)
	f.publish(f.log.Target, "first")
	f.wantSame(await(f, seen), []string{"first"})
	f.server.Restart()
	f.publish(f.connect(f.server.HTTPURL()).Log("orders").Target, "second", "too many")
	f.wantSame(await(f, seen), []string{"second"})
	check(await(f, ended))
}

func TestFollowReturnsWhereToGoOn(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 10)...)
	failure, pages := errors.New("no"), 0
	next, err := f.log.Follow(f.ctx, client.FollowOptions{Max: 3}, func(context.Context, *client.Page) error {
		pages++
		if pages == 3 {
			return failure
		}
		return nil
	})
	f.wantKind(err, failure)

	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	handle := func(_ context.Context, page *client.Page) error {
		f.wantSame(bodies(&page.Messages), numbers(6, 9))
		cancel()
		return nil
	}
	next = must(f.log.Follow(ctx, client.FollowOptions{From: next, Max: 3}, handle))
	f.wantSame(bodies(&must(f.log.Read(f.ctx, client.ReadOptions{From: next})).Messages), numbers(9, 10))
}

func TestLoopsFitAShortMaxWait(t *testing.T) {
	for _, limit := range []time.Duration{0, time.Second} {
		f := start(t, func(c *server.Config) {
			c.Limits = core.DefaultLimits()
			c.Limits.Wait = limit
		})
		// The message comes only once the loop has asked to wait for it.
		lateInto := func(target client.Target) *client.Client {
			var calls atomic.Int64
			return f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if calls.Add(1) == 3 {
					f.publish(target, "late")
				}
				forward.ServeHTTP(w, r)
			})
		}
		var got []string
		check(lateInto(f.queue.Target).Queue("jobs").Consume(f.ctx, client.ConsumeOptions{Limit: 1}, collectInto(&got)))
		handle := func(_ context.Context, page *client.Page) error {
			got = append(got, bodies(&page.Messages)...)
			return nil
		}
		must(lateInto(f.log.Target).Log("orders").Follow(f.ctx, client.FollowOptions{Limit: 1}, handle))
		f.wantSame(got, []string{"late", "late"})
	}
}
