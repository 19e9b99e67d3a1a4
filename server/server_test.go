package server_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestAFailedStartGivesOneLineAndHoldsNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	running := servertest.Start(t)
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, fault := range map[string]struct {
		change func(*server.Config)
		want   string
	}{
		"HTTP port in use":   {func(c *server.Config) { c.HTTP = taken.Addr().String() }, "--http"},
		"NATS port in use":   {func(c *server.Config) { c.NATS = taken.Addr().String() }, "--nats"},
		"folder in use":      {func(c *server.Config) { c.Data = running.Config.Data }, running.Config.Data},
		"a file as a folder": {func(c *server.Config) { c.Data = file }, file},
		"no NATS port":       {func(c *server.Config) { c.NATS = "127.0.0.1" }, "HOST:PORT"},
		"no HTTP address":    {func(c *server.Config) { c.HTTP = "" }, "empty"},
		"no folder":          {func(c *server.Config) { c.Data = "" }, "empty"},
		"a limit of 0": {func(c *server.Config) {
			c.Limits = core.DefaultLimits()
			c.Limits.Headers = 0
		}, "--max-headers"},
	} {
		t.Run(name, func(t *testing.T) {
			good := server.Config{Data: t.TempDir(), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0"}
			bad := good
			fault.change(&bad)
			started, err := server.Start(bad)
			if err == nil {
				t.Fatalf("it started; closing it gave %v", started.Close())
			}
			if !strings.Contains(err.Error(), fault.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("want one line with %q, got %q", fault.want, err)
			}
			servertest.Start(t, func(config *server.Config) { *config = good })
		})
	}
}

func TestCloseFreesThePortsAndTheFolder(t *testing.T) {
	s := servertest.Start(t)
	before := s.HTTPURL() + s.NATSURL()
	for range 2 {
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
	s.Restart()
	if s.HTTPURL()+s.NATSURL() != before {
		t.Errorf("it came back at %s and %s", s.HTTPURL(), s.NATSURL())
	}
}
