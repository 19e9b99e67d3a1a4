package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	readBufferBytes = 256 << 10
	// maxLineBytes is the most that a server's --max-message can be.
	maxLineBytes = 128 << 20
	// watchEvery is how soon a refusal is noticed while the input is silent.
	watchEvery = 100 * time.Millisecond
)

func (p *publication) publishLines(ctx context.Context) error {
	input := os.Stdin
	if p.file != "" && p.file != "-" {
		file, err := os.Open(p.file)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		input = file
	} else if isTerminal(input) {
		say(p.cmd.ErrOrStderr(), "type a message a line, and Ctrl-D to end")
	}
	shown, clearProgress := withProgress(input, p.cmd.ErrOrStderr())
	readErr := p.watch(ctx, shown)
	// The producer's failure is about an earlier line than the reader's.
	err := cmp.Or(p.close(ctx), readErr)
	clearProgress()
	stats := p.producer.Stats()
	text := "published " + counted(stats.Stored, "message")
	if stats.Duplicates > 0 {
		text += fmt.Sprintf(", of which %d had been stored already", stats.Duplicates)
	}
	summary := map[string]int64{"published": stats.Stored, "duplicates": stats.Duplicates, "unknown": stats.Unknown}
	if p.to.Exchange != "" {
		if summary["unrouted"] = stats.Unrouted; stats.Unrouted > 0 {
			text += fmt.Sprintf("; %d matched no binding and went nowhere", stats.Unrouted)
		}
	}
	if err == nil || p.out.json {
		if err := p.out.report(summary, text+"\n"); err != nil {
			return err
		}
	}
	if err == nil {
		return nil
	}
	done := int64(p.skip) + stats.Stored
	if stats.Unknown > 0 {
		return fmt.Errorf("%s stored, and lines %d to %d are in doubt: %s; check the target, or repeat with the same --id, before you go on with --skip %d",
			counted(stats.Stored, "line"), done+1, done+stats.Unknown, err.Error(), done)
	}
	return fmt.Errorf("%s stored, then stopped at line %d: %s; go on from there with --skip %d",
		counted(stats.Stored, "line"), done+1, err.Error(), done)
}

// watch sends the lines from a goroutine of their own, because a read of a
// silent pipe cannot be interrupted. That goroutine ends with the process.
func (p *publication) watch(ctx context.Context, input io.Reader) error {
	finished := make(chan error, 1)
	go func() { finished <- p.sendLines(ctx, input) }()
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
			if stats := p.producer.Stats(); stats.Failed+stats.Unknown > 0 {
				return nil
			}
		}
	}
}

func (p *publication) sendLines(ctx context.Context, input io.Reader) error {
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, readBufferBytes), maxLineBytes+1)
	// searched keeps a long line that arrives in pieces from being searched again for each.
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			end := searched + i
			searched = 0
			return end + 1, data[:end], nil
		}
		// What a failed read cut short is not a line.
		if atEOF && len(data) > 0 && lines.Err() == nil {
			searched = 0
			return len(data), data, nil
		}
		searched = len(data)
		return 0, nil, nil
	})
	for line := int64(1); lines.Scan(); line++ {
		if line <= int64(p.skip) {
			continue
		}
		message := p.message(lines.Bytes(), line)
		if _, err := p.producer.Send(ctx, &message); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the line is longer than %d bytes, which no server takes; split it", maxLineBytes)
	}
	return lines.Err()
}

func counted(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
