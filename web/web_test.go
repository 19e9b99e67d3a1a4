package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func ask(t *testing.T, method, path, etag string) *httptest.ResponseRecorder {
	t.Helper()
	request, answer := httptest.NewRequestWithContext(t.Context(), method, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(answer, request)
	return answer
}

func TestEveryFileHasATypeAnETagAndTheStrictPolicy(t *testing.T) {
	if _, ok := files()["/"]; !ok {
		t.Fatal("there is no page at /")
	}
	for path := range files() {
		answer := ask(t, http.MethodGet, path, "")
		header := answer.Header()
		if answer.Code != http.StatusOK || header.Get("Content-Type") == "" ||
			header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: %d, %v", path, answer.Code, header)
		}
		sent := header.Get("Content-Security-Policy")
		if !strings.HasPrefix(sent, "default-src 'none'") || strings.Contains(sent, "unsafe") {
			t.Errorf("%s has the policy %q", path, sent)
		}
		if again := ask(t, http.MethodGet, path, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s with its own ETag: %d", path, again.Code)
		}
	}
}

func TestOtherPathsAndMethodsAreRefused(t *testing.T) {
	for _, path := range []string{"/ui/", "/ui/css", "/ui/../web.go", "/ui/missing.js"} {
		if answer := ask(t, http.MethodGet, path, ""); answer.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, answer.Code)
		}
	}
	if answer := ask(t, http.MethodPost, "/", ""); answer.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: %d", answer.Code)
	}
}
