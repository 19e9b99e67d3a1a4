package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// describeMachine names the processor, and times a sync in folder.
func describeMachine(folder string) (string, error) {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			model = strings.TrimSpace(value)
		}
	}
	file, err := os.CreateTemp(folder, "sync-")
	if err != nil {
		return "", err
	}
	defer file.Close()
	syncs, page := make([]time.Duration, 51), make([]byte, 4096)
	for i := range syncs {
		start := time.Now()
		_, err := file.Write(page)
		err = errors.Join(err, syscall.Fdatasync(int(file.Fd())))
		if err != nil {
			return "", err
		}
		syncs[i] = time.Since(start)
	}
	slices.Sort(syncs)
	const format = "%d cores (%s), shared by the servers and the load. Appending 4 KiB and syncing it takes %.2f ms."
	return fmt.Sprintf(format, runtime.NumCPU(), model, syncs[len(syncs)/2].Seconds()*1000), nil
}
