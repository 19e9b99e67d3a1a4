package kafka

import (
	"net"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/gateway/monitor"
)

// A client that is set up wrongly tries again many times a second, for ever. So after complaintBurst lines, the log
// gets one for each complaintInterval.
const (
	complaintBurst    = 10
	complaintInterval = 5 * time.Second
)

// complaints limits how often clients' mistakes are logged. The zero value is ready for use.
type complaints struct {
	mu sync.Mutex
	// busyUntil moves on by an interval with each line.
	busyUntil time.Time
	omitted   int
}

// admit reports whether a line may be logged now, and how many were omitted since the last.
func (c *complaints) admit(now time.Time) (omitted int, isAdmitted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ahead := max(0, c.busyUntil.Sub(now))
	if ahead > (complaintBurst-1)*complaintInterval {
		c.omitted++
		return 0, false
	}
	c.busyUntil = now.Add(ahead + complaintInterval)
	omitted, c.omitted = c.omitted, 0
	return omitted, true
}

func (p *Protocol) complain(message string, address net.Addr, cause error) {
	omitted, isAdmitted := p.complaints.admit(time.Now())
	if !isAdmitted {
		return
	}
	attributes := []any{"address", address.String(), "error", cause}
	if omitted > 0 {
		attributes = append(attributes, "omitted", omitted)
	}
	p.gateway.Logger.Warn(message, attributes...)
}

// reject records why a connection is being closed. The log is the only place where anybody can learn that.
func (p *Protocol) reject(socket net.Conn, cause error) {
	p.gateway.Counters.CountFailure(monitor.Kafka, cause)
	p.complain("a connection to the Kafka port was closed", socket.RemoteAddr(), cause)
}
