package floor

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
)

// Server keeps each stream in a file in Folder. It answers /NAME/create, /publish, /fetch, /len and /delete.
type Server struct {
	Folder string
	// streams holds a *handler for each name.
	streams sync.Map
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, action, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	found, _ := s.streams.Load(name)
	stream, exists := found.(*handler)
	var err error
	switch {
	case action == "create" && !exists:
		var file *os.File
		file, err = os.CreateTemp(s.Folder, "floor-")
		if err == nil {
			s.streams.Store(name, &handler{journal: newJournal(file)})
		}
	case !exists:
		http.Error(w, "there is no such stream; create it first", http.StatusNotFound)
	case action == "publish" || action == "fetch":
		stream.serve(w, r, action == "publish")
	case action == "len":
		_, _ = fmt.Fprint(w, stream.journal.len())
	case action == "delete":
		s.streams.Delete(name)
		err = errors.Join(stream.journal.file.Close(), os.Remove(stream.journal.file.Name()))
	default:
		http.Error(w, "a stream that exists takes publish, fetch, len and delete", http.StatusBadRequest)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
