package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// block is a fenced block of a page of the manual.
type block struct{ language, text string }

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(repository, path))
	check(t, err)
	return string(page)
}

func blocksOf(page string) (blocks []block) {
	for _, found := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block{found[1], found[2]})
	}
	return blocks
}

// addressed puts the server's addresses in place of the default ones.
func (s *server) addressed(page string) string {
	s.t.Helper()
	page = strings.NewReplacer(
		"127.0.0.1:4280", strings.TrimPrefix(s.httpURL, "http://"),
		"127.0.0.1:4222", strings.TrimPrefix(s.natsURL, "nats://"),
	).Replace(page)
	if other := regexp.MustCompile(`\S*:(4280|4222)\b`).FindString(page); other != "" {
		s.t.Fatalf("%s could reach a server that is not this test's; write the host as 127.0.0.1", other)
	}
	return page
}

// shown is the pattern of output as a page shows it, where "…" stands for some text within a line.
func shown(text string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(text), "…", ".+") + "$"
}
