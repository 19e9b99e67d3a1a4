package apitest

import (
	"errors"
	"flag"
	"hash/crc32"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

var throughFollower = flag.Bool(
	"follower",
	false,
	"run each test against a follower of three nodes",
) //nolint:gochecknoglobals // flags are

// subject is the server that a test talks to. If that is a follower, stopping and tidying act on all nodes.
type subject struct {
	*servertest.Server
	cluster *servertest.Cluster
}

// startSubject is the only place that knows what kind of server is under test.
func startSubject(t *testing.T, options ...option) *subject {
	t.Helper()
	if !*throughFollower {
		return &subject{Server: servertest.Start(t, options...)}
	}
	var config server.Config
	for _, option := range options {
		option(&config)
	}
	if config.FS != nil || config.Data != "" {
		needsOwnDisk(t)
	}
	cluster := servertest.StartCluster(t, options...)
	return &subject{cluster.Follower(), cluster}
}

// needsOwnDisk marks a test that works on the disk behind the server, which a follower's answers do not come from.
func needsOwnDisk(t testing.TB) {
	t.Helper()
	if *throughFollower {
		t.Skip("it is about one server's disk")
	}
}

func (s *subject) Tidy() error {
	if s.cluster == nil {
		return s.Server.Tidy()
	}
	leader := s.cluster.Leader()
	err := leader.Tidy()
	goal, deadline := leader.Applied(), time.Now().Add(maxWait)
	for s.Applied() < goal && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	return errors.Join(err, s.Server.Tidy())
}

func (s *subject) Close() error {
	err := s.Server.Close()
	if s.cluster != nil {
		for _, node := range s.cluster.Nodes {
			err = errors.Join(err, node.Close())
		}
	}
	return err
}

// Restart gives all nodes what the test has changed in the configuration.
func (s *subject) Restart() {
	if s.cluster == nil {
		s.Server.Restart()
		return
	}
	_ = s.Close() // each Restart tells of it
	for _, node := range s.cluster.Nodes {
		config := s.Config
		config.Data, config.Cluster = node.Config.Data, node.Config.Cluster
		node.Config = config
		node.Restart()
	}
	s.Server = s.cluster.Follower()
}

// A cluster for every test takes minutes, so test/long does that.
func TestASampleOfTheSameTestsPassesThroughAFollower(t *testing.T) {
	if *throughFollower || testing.Short() {
		t.Skip("it starts clusters for other tests")
	}
	t.Parallel()
	const oneIn, fewest = 16, 10
	listed, err := exec.CommandContext(t.Context(), os.Args[0], "-test.list=^Test").Output()
	if err != nil {
		t.Fatal(err)
	}
	sample := slices.DeleteFunc(strings.Fields(string(listed)),
		func(name string) bool { return crc32.ChecksumIEEE([]byte(name))/3%oneIn != 0 })
	// Most of a cluster's start is waiting.
	run := "-test.run=^(" + strings.Join(sample, "|") + ")$"
	child := exec.CommandContext(t.Context(), os.Args[0],
		"-follower", "-test.short", "-test.parallel=16", "-test.v", run)
	output, err := child.CombinedOutput()
	passed := len(regexp.MustCompile(`(?m)^--- PASS`).FindAll(output, -1))
	if err != nil || passed < fewest {
		t.Fatalf("%d tests passed: %v\n%s", passed, err,
			regexp.MustCompile(`(?m)^\s*(=== |--- (PASS|SKIP)).*\n`).ReplaceAll(output, nil))
	}
}
