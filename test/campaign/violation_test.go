package campaign

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
)

// violation ends a world. It travels as a panic, since it is found deep within the model and on any goroutine.
type violation struct{ error }

func fail(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

// ownFailure marks an error that the model did not find.
const ownFailure = "the campaign cannot go on"

// check is for what the campaign itself needs to go on.
func check(err error) {
	if err != nil {
		fail("%s: %w\n%s", ownFailure, err, debug.Stack())
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// catch returns the violation that ends run, if one does.
func catch(run func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause.error
		default:
			err = fmt.Errorf("%s: %v\n%s", ownFailure, cause, debug.Stack())
		}
	}()
	run()
	return nil
}

// together runs a function for each item at the same time, and passes their violations on.
func together[T any](items []T, run func(index int, item T)) {
	failures := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { failures[i] = catch(func() { run(i, item) }) })
	}
	running.Wait()
	if err := errors.Join(failures...); err != nil {
		panic(violation{err})
	}
}
