package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tandem-mq/tandem/core/store"
)

func TestTheClusterFormatIsThatOfAFolderThatHasJoined(t *testing.T) {
	dir := t.TempDir()
	s, err := store.Open(store.Options{Dir: dir, Member: true})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(s.Join(store.Applied{Cluster: 1}), s.Close()); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(dir, "FORMAT"))
	if string(text) != fmt.Sprintf("tandem data format %d\n", store.MemberFormat) {
		t.Errorf("the folder says %q, %v", text, err)
	}
}
