package logmode

// Retain deletes what is past each log's max_age or max_bytes.
func (e *Engine) Retain() error {
	return e.retention.run(e.store, (*Log).retentionDue, (*Log).retain)
}

func (l *Log) retain() error {
	// Its newest message may keep a log over max_bytes, and then only a change is worth another look.
	l.mayBeTooLarge.Store(false)
	_, err := l.cutAt(nil, (*sight).chooseExpired)
	if err == nil {
		_, err = l.cutAt(nil, (*sight).chooseExcess)
	}
	if err != nil {
		l.mayBeTooLarge.Store(true)
	}
	return err
}

func (l *Log) retentionDue() int64 {
	maxAge, maxBytes := l.Settings.MaxAge, l.Settings.MaxBytes
	due, bytes := int64(never), int64(0)
	for _, p := range l.partitions {
		if maxAge != nil && p.durable.messages > 0 {
			due = min(due, p.oldest.Load()+int64(*maxAge))
		}
		bytes += p.durable.bytes
	}
	if maxBytes != nil && bytes > int64(*maxBytes) && l.mayBeTooLarge.Load() {
		return atOnce
	}
	return due
}

// chooseExpired walks from the start, which costs no more than the cut that follows.
// It stops right behind the last expired message, so a reader in a gap that compaction left keeps its place.
func (s *sight) chooseExpired() error {
	if s.settings.MaxAge == nil {
		return nil
	}
	cutoff := s.now - int64(*s.settings.MaxAge)
	for i := range s.tracks {
		t := &s.tracks[i]
		if t.oldest.Load() > cutoff || t.extent.messages == 0 {
			continue
		}
		err := t.scanRefs(s.snapshot, t.extent.earliest, func(r ref) bool {
			for _, each := range r.runs {
				if each.time > cutoff {
					t.oldest.Store(each.time)
					return false
				}
				t.next = each.end()
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
