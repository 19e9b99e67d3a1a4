package client_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/tandem-mq/tandem/client"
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
		_, err := proxied.Log("orders").Follow(f.ctx, client.FollowOptions{From: client.Latest, Limit: 2}, func(_ context.Context, page *client.Page) error {
			seen <- bodies(&page.Messages)
			return nil
		})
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
		if pages++; pages == 3 {
			return failure
		}
		return nil
	})
	f.wantKind(err, failure)

	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	next = must(f.log.Follow(ctx, client.FollowOptions{From: next, Max: 3}, func(_ context.Context, page *client.Page) error {
		f.wantSame(bodies(&page.Messages), numbers(6, 9))
		cancel()
		return nil
	}))
	f.wantSame(bodies(&must(f.log.Read(f.ctx, client.ReadOptions{From: next})).Messages), numbers(9, 10))
}
