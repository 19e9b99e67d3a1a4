package campaign

import (
	"bytes"
	"context"
	"net/http"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

// backUpAndRestore takes a backup while the clients work. It must hold a state that each of them passed through
// meanwhile.
func backUpAndRestore(w *world) {
	for _, c := range w.clients {
		c.remembers = true
	}
	var backup []byte
	together([]func(){
		func() { w.work(stepsInRound / 3) },
		func() {
			web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
			backup = fetch(web, http.MethodGet, w.server.HTTPURL()+"/v1/backup", adminToken, "")
		},
	}, func(_ int, run func()) { run() })
	w.stop()
	restored := w.newFolder()
	reader, err := store.ReadBackup(bytes.NewReader(backup))
	if err == nil {
		err = bridge.Restore(context.Background(), reader, restored)
	}
	if err != nil {
		fail("the backup cannot be restored: %w", err)
	}
	w.moveTo(restored)
	w.start()
	w.tally.add(&w.tally.restores, 1)
	for _, c := range w.clients {
		// The oldest state comes first, since it knows of no id that the backup lacks.
		c.model, c.doubts = c.doubts[0], append(c.doubts[1:], c.model)
		c.remembers, c.revoked = false, ""
		c.fenceProducers()
	}
}
