package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/datafile"
)

const (
	// watchEvery is how soon a refusal is noticed while the input is silent.
	watchEvery = 100 * time.Millisecond
	// forgetEvery is after how many messages the lines of those that are stored are let go.
	forgetEvery = 1 << 14
)

// upload is the publishing of one input. Its reader has a goroutine of its own, and shares what mu guards.
type upload struct {
	*publication
	target client.Target
	// window is the target's dedup window, or 0 if it is not known.
	window time.Duration
	// repeated holds the messages in doubt until all are read.
	repeated []client.Message
	// settling is held while the batch in doubt is on its way.
	settling sync.Mutex

	mu     sync.Mutex
	format datafile.Format
	// lines has the line of each message that has been read, but for the first forgotten ones.
	lines     []int
	forgotten int64
	// unsettled is the earlier run's doubt, until this one has ended it.
	unsettled *resumption
	// settled counts the outcome of that.
	settled client.ProducerStats
}

func (p *publication) publishInput(ctx context.Context, target client.Target) error {
	file, err := p.openInput()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	u := &upload{publication: p, target: target, unsettled: p.resume, window: dedupWindow(ctx, p.client, p.to)}
	shown, clearProgress := withProgress(file, p.cmd.ErrOrStderr())
	readErr := p.inBackground(ctx, func() error {
		return p.eachMessage(ctx, shown, u.opened, func(message *client.Message, line int) error { return u.send(ctx, message, line) })
	})
	// An interrupt ends that request at once, and none starts after it.
	u.settling.Lock()
	defer u.settling.Unlock()
	// The producer's failure is about an earlier line than the reader's.
	err = cmp.Or(p.close(ctx), readErr)
	clearProgress()
	return u.report(err)
}

// inBackground reads from a goroutine of its own, because a read of a silent
// pipe cannot be interrupted. That goroutine ends with the process.
func (p *publication) inBackground(ctx context.Context, read func() error) error {
	finished := make(chan error, 1)
	go func() { finished <- read() }()
	for tick := time.Tick(watchEvery); ; {
		select {
		case err := <-finished:
			if err != nil && ctx.Err() != nil {
				return errInterrupted
			}
			return err
		case <-ctx.Done():
			return errInterrupted
		case <-tick:
			if p.producer == nil {
				continue
			}
			if stats := p.producer.Stats(); stats.Failed+stats.Unknown > 0 {
				return nil
			}
		}
	}
}

func (u *upload) opened(format datafile.Format) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.format = format
}

// stats must be called with mu held.
func (u *upload) stats() client.ProducerStats {
	stats := u.producer.Stats()
	stats.Stored, stats.Duplicates = stats.Stored+u.settled.Stored, stats.Duplicates+u.settled.Duplicates
	stats.Unrouted += u.settled.Unrouted
	return stats
}

func (u *upload) send(ctx context.Context, message *client.Message, line int) error {
	u.mu.Lock()
	u.lines = append(u.lines, line)
	if len(u.lines)%forgetEvery == 0 {
		stored := u.stats().Stored
		u.lines, u.forgotten = u.lines[stored-u.forgotten:], stored
	}
	doubt := u.unsettled
	u.mu.Unlock()
	if doubt == nil {
		_, err := u.producer.Send(ctx, message)
		return err
	}
	kept := *message
	kept.Key, kept.Body = bytes.Clone(kept.Key), bytes.Clone(kept.Body)
	u.repeated = append(u.repeated, kept)
	if len(u.repeated) < doubt.Messages {
		return nil
	}
	return u.settle(ctx, doubt)
}

// lineOf is the line of the message that has n before it in this run, or 0 if that has not been read.
func (u *upload) lineOf(n int64) int {
	if i := n - u.forgotten; i < int64(len(u.lines)) {
		return u.lines[i]
	}
	return 0
}

func (u *upload) report(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	stats, doubt := u.stats(), u.unsettled
	done := u.skip + int(stats.Stored)
	if lost := u.producer.InDoubt(); lost != nil {
		doubt = &resumption{stored: done, Doubt: *lost, window: u.window}
	} else if doubt != nil && err == nil {
		err = errors.New("the input ends within the messages in doubt; is it the same input?")
	}
	text := "published " + counted(stats.Stored, "message")
	if stats.Duplicates > 0 {
		text += fmt.Sprintf(", of which %d had been stored already", stats.Duplicates)
	}
	summary := map[string]any{"published": stats.Stored, "duplicates": stats.Duplicates, "unknown": 0}
	if u.to.Exchange != "" {
		summary["unrouted"] = stats.Unrouted
		if stats.Unrouted > 0 {
			text += fmt.Sprintf("; %d matched no binding and went nowhere", stats.Unrouted)
		}
	}
	if err == nil {
		return u.out.report(summary, text+"\n")
	}
	if doubt != nil {
		summary["unknown"], summary["resume"] = doubt.Messages, doubt.String()
		err = u.adviseOnDoubt(err, stats.Stored, doubt)
	} else {
		summary["skip"] = done
		err = u.adviseOnStop(err, stats.Stored, done)
	}
	return errors.Join(err, u.out.report(summary, ""))
}

// sameFormat keeps a guess about a pipe, which goes by what has arrived, from falling otherwise next time.
func (u *upload) sameFormat() string {
	if u.reading.Live && u.reading.Format == "" && u.format != "" {
		return " --format " + string(u.format)
	}
	return ""
}

func (u *upload) adviseOnStop(err error, stored int64, done int) error {
	line, cause := u.lineOf(stored), err.Error()
	passable := errors.Is(err, client.Invalid) || errors.Is(err, client.TooLarge) || errors.Is(err, client.Unroutable) || errors.Is(err, client.TransformFailed)
	if fault, ok := errors.AsType[*datafile.Fault](err); ok {
		line, cause, passable = fault.Line, fault.Cause, fault.Passable
	}
	text := counted(stored, "message") + " stored, then stopped"
	if stored == 0 {
		text = "nothing stored; stopped"
	}
	if line > 0 {
		text += fmt.Sprintf(" at line %d", line)
	}
	text += ": " + cause
	if done > 0 {
		text += fmt.Sprintf("\nTo go on without duplicates, repeat the command with%s --skip %d", u.sameFormat(), done)
		if passable && line > 0 {
			text += fmt.Sprintf(" once that is mended, or with --skip %d to leave that message out", done+1)
		}
	}
	return errors.New(text)
}

func (u *upload) adviseOnDoubt(err error, stored int64, doubt *resumption) error {
	text := fmt.Sprintf("%s stored, and the next %d", counted(stored, "message"), doubt.Messages)
	if first, last := u.lineOf(stored), u.lineOf(stored+int64(doubt.Messages)-1); last > first {
		text += fmt.Sprintf(" (lines %d to %d)", first, last)
	} else if first > 0 {
		text += fmt.Sprintf(" (from line %d)", first)
	}
	text += " in doubt: " + err.Error() + "\n"
	if deadline := doubt.deadline(u.window); time.Now().Before(deadline) {
		text += fmt.Sprintf("To go on without duplicates, repeat the command before %s with%s --resume %s\nAfter that, the server may have forgotten them. ",
			deadline.Format(time.DateTime), u.sameFormat(), doubt)
	}
	return fmt.Errorf("%sThey were stored all or none: look for one in the target, and go on with --skip %d if it is there, or --skip %d if not",
		text, doubt.stored+doubt.Messages, doubt.stored)
}
