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
	// checkFailureEvery is how often the producer is checked for a failure while the input is idle.
	checkFailureEvery = 100 * time.Millisecond
	// trimLinesEvery is how many messages are read before the line numbers of the stored ones are dropped.
	trimLinesEvery = 1 << 14
)

// upload publishes the messages of one file or of standard input. The input is read on its own goroutine, which
// shares the fields below mu with the command's goroutine.
type upload struct {
	*publisher
	target client.Target
	// window is the target's dedup window, or 0 if it is not known.
	window time.Duration
	// toResend collects the messages of the batch in doubt, until all of them have been read.
	toResend []client.Message
	// resending is held while the batch in doubt is being sent again.
	resending sync.Mutex

	mu     sync.Mutex
	format datafile.Format
	// lines has the line number of each message that has been read, except for the first linesDropped messages.
	lines        []int
	linesDropped int64
	// inDoubt is the batch that --resume names, until its outcome is known.
	inDoubt *resumeToken
	// resent counts the outcome of that batch, which does not go through the producer.
	resent client.ProducerStats
}

func (p *publisher) publishInput(ctx context.Context, target client.Target) error {
	file, err := p.openInput()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	u := &upload{publisher: p, target: target, inDoubt: p.resume, window: dedupWindow(ctx, p.client, p.to)}
	shown, clearProgress := withProgress(file, p.cmd.ErrOrStderr())
	send := func(message *client.Message, line int) error { return u.send(ctx, message, line) }
	readErr := p.inBackground(ctx, func() error { return p.eachMessage(ctx, shown, u.opened, send) })

	// Wait for a resend that is in progress, and block any other. An interrupt cancels it, so the wait is short.
	u.resending.Lock()
	defer u.resending.Unlock()
	// The producer's error comes first, because it concerns an earlier line than the reader's.
	err = cmp.Or(p.close(ctx), readErr)
	clearProgress()
	return u.report(err)
}

// inBackground runs read on its own goroutine, because a read of an idle pipe cannot be interrupted. It returns early
// on an interrupt or a failure of the producer, and leaves the goroutine to end with the process.
func (p *publisher) inBackground(ctx context.Context, read func() error) error {
	finished := make(chan error, 1)
	go func() { finished <- read() }()
	tick := time.Tick(checkFailureEvery)
	for {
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

// stats returns the producer's counts plus those of the resent batch. The caller holds mu.
func (u *upload) stats() client.ProducerStats {
	stats := u.producer.Stats()
	stats.Stored += u.resent.Stored
	stats.Duplicates += u.resent.Duplicates
	stats.Unrouted += u.resent.Unrouted
	return stats
}

// send passes a message to the producer, or collects it if it belongs to the batch in doubt.
func (u *upload) send(ctx context.Context, message *client.Message, line int) error {
	u.mu.Lock()
	u.lines = append(u.lines, line)
	if len(u.lines)%trimLinesEvery == 0 {
		stored := u.stats().Stored
		u.lines = u.lines[stored-u.linesDropped:]
		u.linesDropped = stored
	}
	doubt := u.inDoubt
	u.mu.Unlock()
	if doubt == nil {
		_, err := u.producer.Send(ctx, message)
		return err
	}
	kept := *message
	kept.Key = bytes.Clone(kept.Key)
	kept.Body = bytes.Clone(kept.Body)
	u.toResend = append(u.toResend, kept)
	if len(u.toResend) < doubt.Messages {
		return nil
	}
	return u.resend(ctx, doubt)
}

// lineOf returns the line number of this run's message n, counting from 0. It returns 0 if that has not been read.
func (u *upload) lineOf(n int64) int {
	if i := n - u.linesDropped; i < int64(len(u.lines)) {
		return u.lines[i]
	}
	return 0
}

// report prints the summary. After a failure, it returns an error that says how to continue.
func (u *upload) report(err error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	stats := u.stats()
	doubt := u.inDoubt
	done := u.skip + int(stats.Stored)
	if lost := u.producer.InDoubt(); lost != nil {
		doubt = &resumeToken{stored: done, Doubt: *lost, window: u.window}
	} else if doubt != nil && err == nil {
		err = errors.New("the input ends within the messages in doubt; is it the same input?")
	}
	text := "published " + plural(stats.Stored, "message")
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
		summary["unknown"] = doubt.Messages
		summary["resume"] = doubt.String()
		err = u.inDoubtError(err, stats.Stored, doubt)
	} else {
		summary["skip"] = done
		err = u.stoppedError(err, stats.Stored, done)
	}
	return errors.Join(err, u.out.report(summary, ""))
}

// formatFlag returns the --format flag that a rerun needs, or "". A pipe's format is detected from the data that has
// arrived so far, so a rerun could otherwise detect a different one.
func (u *upload) formatFlag() string {
	if u.options.Live && u.options.Format == "" && u.format != "" {
		return " --format " + string(u.format)
	}
	return ""
}

// isBadMessage reports whether the server rejected a message for its content.
func isBadMessage(err error) bool {
	return errors.Is(err, client.Invalid) || errors.Is(err, client.TooLarge) ||
		errors.Is(err, client.Unroutable) || errors.Is(err, client.TransformFailed)
}

// stoppedError says where the upload stopped, and which --skip continues it.
func (u *upload) stoppedError(err error, stored int64, done int) error {
	line := u.lineOf(stored)
	cause := err.Error()
	skippable := isBadMessage(err)
	if fault, ok := errors.AsType[*datafile.Fault](err); ok {
		line = fault.Line
		cause = fault.Cause
		skippable = fault.Passable
	}
	text := plural(stored, "message") + " stored, then stopped"
	if stored == 0 {
		text = "nothing stored; stopped"
	}
	if line > 0 {
		text += fmt.Sprintf(" at line %d", line)
	}
	text += ": " + cause
	if done > 0 {
		text += fmt.Sprintf("\nTo go on without duplicates, repeat the command with%s --skip %d", u.formatFlag(), done)
		if skippable && line > 0 {
			text += fmt.Sprintf(" once that is mended, or with --skip %d to leave that message out", done+1)
		}
	}
	return errors.New(text)
}

// inDoubtError says which messages are in doubt, and how to continue without storing them twice.
func (u *upload) inDoubtError(err error, stored int64, doubt *resumeToken) error {
	text := fmt.Sprintf("%s stored, and the next %d", plural(stored, "message"), doubt.Messages)
	first := u.lineOf(stored)
	last := u.lineOf(stored + int64(doubt.Messages) - 1)
	if last > first {
		text += fmt.Sprintf(" (lines %d to %d)", first, last)
	} else if first > 0 {
		text += fmt.Sprintf(" (from line %d)", first)
	}
	text += " in doubt: " + err.Error() + "\n"
	if deadline := doubt.deadline(u.window); time.Now().Before(deadline) {
		text += fmt.Sprintf("To go on without duplicates, repeat the command before %s with%s --resume %s\n"+
			"After that, the server may have forgotten them. ",
			deadline.Format(time.DateTime), u.formatFlag(), doubt)
	}
	return fmt.Errorf("%sThey were stored all or none: look for one in the target, "+
		"and go on with --skip %d if it is there, or --skip %d if not",
		text, doubt.stored+doubt.Messages, doubt.stored)
}
