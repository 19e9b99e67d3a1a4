package server

import (
	"log/slog"
	"strings"
	"testing"
)

func TestOnlyWindowsIsWarnedOfAsNotDurable(t *testing.T) {
	for system, warned := range map[string]bool{"windows": true, "linux": false, "darwin": false} {
		var log strings.Builder
		Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}.warnOfSystem(system)
		if strings.Contains(log.String(), "can lose confirmed writes") != warned {
			t.Errorf("on %s the log says %q", system, &log)
		}
	}
}
