//go:build profiled

// For --profile, peerbench builds the tandem command with this file laid over its folder.
// SIGUSR1 starts a CPU profile, and the next one ends it. PID.started and then PID.pprof
// appear in the working directory to say so.
package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"strconv"
	"syscall"
)

func init() {
	toggles := make(chan os.Signal, 1)
	signal.Notify(toggles, syscall.SIGUSR1)
	name := strconv.Itoa(os.Getpid())
	go func() {
		for range toggles {
			var profile bytes.Buffer
			err := errors.Join(pprof.StartCPUProfile(&profile), os.WriteFile(name+".started", nil, 0o600))
			<-toggles
			pprof.StopCPUProfile()
			err = errors.Join(err, os.WriteFile(name+".started", profile.Bytes(), 0o600))
			err = errors.Join(err, os.Rename(name+".started", name+".pprof"))
			if err != nil {
				log.Fatal(err)
			}
		}
	}()
}
