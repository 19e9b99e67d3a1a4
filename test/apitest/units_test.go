package apitest

import "testing"

func TestUnitsAreTheSameThroughEveryProtocol(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"max_bytes":"512Mi","max_age":"1w"}`).has(`{"max_bytes":536870912,"max_age":"7d"}`)
		c.try("logs.put", "a", `{"max_bytes":"500.000"}`).fails("invalid", "ambiguous")
		c.do("logs.put", "a", `{"max_bytes":500.000}`).has(`{"max_bytes":500}`)
	})
}
