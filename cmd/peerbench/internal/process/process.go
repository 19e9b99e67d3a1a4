// Package process starts, measures and ends the servers under test. It needs Linux.
package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	readyTimeout = 90 * time.Second
	// tailBytes is how much of a server's output an error quotes.
	tailBytes = 1500
)

// Group is the processes of one system, and their temporary folder.
type Group struct {
	Folder   string
	children []*child
}

type child struct {
	command *exec.Cmd
	output  string
	exited  chan struct{}
}

// NewGroup makes the group's folder in parent.
func NewGroup(parent string) (*Group, error) {
	folder, err := os.MkdirTemp(parent, "run-")
	return &Group{Folder: folder}, err
}

// Start runs a program in the group's folder, with env added to its environment.
func (g *Group) Start(env []string, program string, args ...string) error {
	output, err := os.CreateTemp(g.Folder, "output-")
	if err != nil {
		return err
	}
	defer output.Close()
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = g.Folder, output, output
	command.Env = append(slices.DeleteFunc(os.Environ(), isServerSetting), env...)
	// A process group of its own takes its helpers with it. Pdeathsig covers a benchmark that is killed outright.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return err
	}
	c := &child{command: command, output: output.Name(), exited: make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(c.exited)
	}()
	g.children = append(g.children, c)
	return nil
}

// isServerSetting reports whether a variable could change a server's defaults, or point it at a real installation.
func isServerSetting(variable string) bool {
	return slices.ContainsFunc([]string{"TANDEM_", "RABBITMQ_", "ERL_"}, func(prefix string) bool {
		return strings.HasPrefix(variable, prefix)
	})
}

// Await tries ready until it succeeds, and gives up if a process exits.
func (g *Group) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, fmt.Errorf("not ready after %s", readyTimeout))
	defer cancel()
	for start := time.Now(); ; {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if exited := g.Exited(); exited != nil {
			return exited
		}
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		// The pause grows, so a time to ready is at most about 2% late.
		case <-time.After(time.Millisecond + time.Since(start)/50):
		}
	}
}

// Exited describes the first process that has ended by itself, or is nil.
func (g *Group) Exited() error {
	for _, c := range g.children {
		if c.hasExited() {
			output, _ := os.ReadFile(c.output)
			return fmt.Errorf("%s ended with %s; its last output:\n%s",
				filepath.Base(c.command.Path), c.command.ProcessState, output[max(0, len(output)-tailBytes):])
		}
	}
	return nil
}

func (c *child) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal to every process.
func (g *Group) Signal(signal os.Signal) (err error) {
	for _, c := range g.children {
		err = errors.Join(err, c.command.Process.Signal(signal))
	}
	return err
}

// IDs are the ids of the processes, in the order in which they were started.
func (g *Group) IDs() (ids []int) {
	for _, c := range g.children {
		ids = append(ids, c.command.Process.Pid)
	}
	return ids
}

// Close kills the processes, whose data is of no further use, and removes the folder.
func (g *Group) Close() error {
	for _, c := range slices.Backward(g.children) {
		if !c.hasExited() {
			_ = syscall.Kill(-c.command.Process.Pid, syscall.SIGKILL)
			<-c.exited
		}
	}
	return os.RemoveAll(g.Folder)
}

// Loopback is the only host that a server listens on.
const Loopback = "127.0.0.1"

// Port is a TCP port on [Loopback].
type Port int

// Address is the port as HOST:PORT.
func (p Port) Address() string { return fmt.Sprintf("%s:%d", Loopback, p) }

// FreePorts returns different ports that were free a moment ago.
func FreePorts(count int) (ports []Port, err error) {
	for range count {
		listener, err := net.Listen("tcp", Port(0).Address())
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, Port(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
