package e2e

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestManualLinksResolve(t *testing.T) {
	for _, page := range append(manualPages(t), "README.md") {
		for _, link := range relativeLinksOf(readPage(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s links to %s, but there is no %s", page, link, target)
			} else if anchor != "" && !slices.Contains(anchorsOf(readPage(t, target)), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, link, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	_, index, _ := strings.Cut(readPage(t, "README.md"), "\n## Documentation\n")
	listed := relativeLinksOf(index)
	for _, page := range manualPages(t) {
		if !slices.Contains(listed, page) {
			t.Errorf("the README's table of pages lacks %s", page)
		}
	}
}

// manualPages returns the paths of the pages in docs, from the repository's root.
func manualPages(t *testing.T) (pages []string) {
	t.Helper()
	files, err := os.ReadDir(filepath.Join(repository, "docs"))
	check(t, err)
	for _, file := range files {
		if strings.HasSuffix(file.Name(), ".md") {
			pages = append(pages, "docs/"+file.Name())
		}
	}
	return pages
}

// relativeLinksOf returns the targets of a page's links and images, except those with a scheme such as https.
func relativeLinksOf(page string) (links []string) {
	prose := regexp.MustCompile("`[^`]*`").ReplaceAllString(withoutBlocks(page), "")
	for _, found := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(prose, -1) {
		links = append(links, found[1])
	}
	return links
}

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(page string) (anchors []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, found := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(withoutBlocks(page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(found[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func withoutBlocks(page string) string {
	return regexp.MustCompile("(?ms)^```.*?^```$").ReplaceAllString(page, "")
}
