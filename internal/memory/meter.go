package memory

// freeBytes is how much a meter counts without reserving it, so that small requests take no lock. The memory that was
// reserved when the request arrived covers that much.
const freeBytes = 4 << 10

// Meter counts what one attempt builds against a reservation. The zero Meter has no limit.
type Meter struct {
	reserved *Reservation
	used     int
}

// Meter returns a new meter, at zero, that counts against the reservation.
func (r *Reservation) Meter() *Meter { return &Meter{reserved: r} }

// Reservation is what the meter counts against.
func (m *Meter) Reservation() *Reservation { return m.reserved }

// Used is the count so far.
func (m *Meter) Used() int { return m.used }

// Add counts memory that is about to be taken. If there is no room, it returns a [Shortage] of twice the count, since
// more is likely to follow.
func (m *Meter) Add(bytes int) error {
	m.used += bytes
	if m.used <= freeBytes || m.used <= m.reserved.Bytes() {
		return nil
	}
	// An eighth extra saves taking the budget's lock for every small addition.
	if m.reserved.Cover(m.used + m.used/8) {
		return nil
	}
	return Shortage(2 * m.used)
}
