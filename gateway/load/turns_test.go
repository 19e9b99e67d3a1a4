package load

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/clocktest"
)

func TestALongQueueRefusesNewcomersUntilItIsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktest.New()
		turns := newTurns(1, clock)
		outcomes := make(chan error, 1)
		join := func() {
			go func() { outcomes <- turns.Await(0) }()
			synctest.Wait()
		}
		expect := func(what string, want error) {
			t.Helper()
			synctest.Wait()
			if len(outcomes) == 0 {
				t.Fatalf("%s still waits", what)
			}
			if got := <-outcomes; !errors.Is(got, want) {
				t.Fatalf("%s: got %v, want %v", what, got, want)
			}
		}
		if err := turns.Await(maxWait); !errors.Is(err, core.Busy) {
			t.Errorf("one that is stale on arrival: %v", err)
		}
		join()
		expect("the first", nil)
		join()
		join()
		clock.Advance(congestedWait + time.Second)
		turns.End()
		expect("the second", nil)
		join()
		expect("a newcomer to a long queue", core.Busy)
		clock.Advance(maxWait - congestedWait - time.Second)
		expect("the third, at its deadline", core.Busy)
		join()
		join()
		for range 2 {
			turns.End()
			expect("a newcomer once it has been empty", nil)
		}
	})
}

func TestATokenWithALongQueueDelaysAnotherByOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktest.New()
		turns := newTurns(1, clock)
		admitted := make(chan string, 10)
		join := func(token string) {
			go func() {
				if turns.AwaitFor(token, 0) == nil {
					admitted <- token
				}
			}()
			synctest.Wait()
		}
		for range 5 {
			join("greedy")
		}
		clock.Advance(congestedWait + time.Second)
		turns.End()
		synctest.Wait()
		join("modest")
		turns.End()
		synctest.Wait()
		turns.End()
		for i, want := range []string{"greedy", "greedy", "greedy", "modest"} {
			if got := <-admitted; got != want {
				t.Errorf("request %d is %s's", i, got)
			}
		}
		clock.Advance(maxWait)
	})
}
