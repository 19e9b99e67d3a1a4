package memory

// freeBytes is what a meter does not reserve, so that small requests take no lock. Their claims cover that much.
const freeBytes = 4 << 10

// Meter counts what one attempt builds against a reservation. The zero Meter has no limit.
type Meter struct {
	reserved *Reservation
	used     int
}

// Meter starts an attempt's count at nothing.
func (r *Reservation) Meter() *Meter { return &Meter{reserved: r} }

// Reservation is what the meter counts against.
func (m *Meter) Reservation() *Reservation { return m.reserved }

// Used is the count so far.
func (m *Meter) Used() int { return m.used }

// Add counts memory that is about to be taken. Its error is a [Shortage] of twice the count, since more is likely to follow.
func (m *Meter) Add(bytes int) error {
	m.used += bytes
	if m.used <= freeBytes || m.used <= m.reserved.Bytes() || m.reserved.Cover(m.used+m.used/8) {
		return nil
	}
	return Shortage(2 * m.used)
}
