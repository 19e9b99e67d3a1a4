package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

const redrawEvery = 100 * time.Millisecond

// withProgress wraps input to show a progress bar if stderr is a terminal. The function that it returns clears the bar.
func withProgress(input *os.File, stderr io.Writer) (io.Reader, func()) {
	if !isTerminal(stderr) || isTerminal(input) {
		return input, func() {}
	}
	// A pipe has no size, and gets a spinner.
	size := int64(-1)
	if info, err := input.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		size = info.Size()
	}
	bar := newBar(stderr, size, "publishing", progressbar.OptionShowBytes(true))
	return progressReader{input, bar}, func() { _ = bar.Clear() }
}

func newBar(stderr io.Writer, total int64, label string, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(more,
		progressbar.OptionSetWriter(stderr), progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(redrawEvery), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSetRenderBlankState(true))...)
}

// progressReader advances a bar as it reads. It ignores the bar's errors, so that a file that grows past its initial
// size is still published.
type progressReader struct {
	input io.Reader
	bar   *progressbar.ProgressBar
}

func (r progressReader) Read(into []byte) (int, error) {
	n, err := r.input.Read(into)
	_ = r.bar.Add(n)
	return n, err
}
