package server

import (
	"log/slog"
	"strings"
	"testing"
)

func TestListeningBeyondLoopbackNeedsATokenOrInsecure(t *testing.T) {
	for address, isLoopback := range map[string]bool{
		"127.0.0.1:0": true, "localhost:0": true, "[::1]:0": true,
		":0": false, "0.0.0.0:0": false, "[::]:0": false, "broker.example:0": false,
	} {
		for _, config := range []Config{{HTTP: address, NATS: "localhost:0"}, {HTTP: "localhost:0", NATS: address}} {
			config.Data = "unused"
			config = config.withDefaults()
			if err := config.check(); isLoopback != (err == nil) ||
				err != nil && !strings.Contains(err.Error(), "--insecure") {
				t.Errorf("%s: %v", address, err)
			}
			guarded, insecure := config, config
			guarded.Token = "secret"
			insecure.Insecure = true
			if guarded.check() != nil || insecure.check() != nil {
				t.Errorf("%s: %v, %v", address, guarded.check(), insecure.check())
			}
		}
	}
}

func TestOnlyWindowsIsWarnedOfAsNotDurable(t *testing.T) {
	for system, warned := range map[string]bool{"windows": true, "linux": false, "darwin": false} {
		var log strings.Builder
		Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}.warnOfSystem(system)
		if strings.Contains(log.String(), "can lose confirmed writes") != warned {
			t.Errorf("on %s the log says %q", system, &log)
		}
	}
}
