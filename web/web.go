// Package web is the dashboard: static files, embedded, that use only the public API.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

//go:embed static
var static embed.FS

// policy lets a page run only these files and call only this server. Trusted
// Types without a policy make the browser refuse every way from text to markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes is used in place of the system's MIME table, which may list scripts as plain text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

type file struct {
	content           []byte
	contentType, etag string
}

// files maps a URL's path to what is served there.
var files = sync.OnceValue(func() map[string]file {
	byPath := map[string]file{}
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := static.ReadFile(name)
		sum := sha256.Sum256(content)
		route := "/ui" + strings.TrimPrefix(name, "static")
		if route == "/ui/index.html" {
			route = "/"
		}
		byPath[route] = file{content, contentTypes[path.Ext(name)], fmt.Sprintf(`"%x"`, sum[:12])}
		return err
	})
	if err != nil {
		panic(err) // the files are part of the binary
	}
	return byPath
})

// Handler serves the page at / and its files under /ui/. They hold no secret, so it needs no token.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	found, ok := files()[r.URL.Path]
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard takes only GET; the API is under /v1/", http.StatusMethodNotAllowed)
	case !ok:
		http.Error(w, "the dashboard has no such file; it starts at /", http.StatusNotFound)
	default:
		// Revalidating on every request keeps a browser from mixing the files of two versions.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", found.etag)
		header.Set("Content-Type", found.contentType)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(found.content))
	}
}
