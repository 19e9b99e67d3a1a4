package shares

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
)

const (
	consumerHeartbeatInterval = "consumer.heartbeat.interval.ms"
	consumerSessionTimeout    = "consumer.session.timeout.ms"
	offsetReset               = "share.auto.offset.reset"
	deliveryLimit             = "share.delivery.count.limit"
	shareHeartbeatInterval    = "share.heartbeat.interval.ms"
	isolationLevel            = "share.isolation.level"
	lockDuration              = "share.record.lock.duration.ms"
	shareSessionTimeout       = "share.session.timeout.ms"
)

// configRule says what one config may be. A number has a range, and any other has a check.
type configRule struct {
	name, fallback  string
	lowest, highest int
	check           func(value string) error
}

const (
	hourMillis       = 3_600_000
	configValueBytes = 64
)

var configRules = []configRule{
	{name: consumerHeartbeatInterval, fallback: "5000", lowest: 100, highest: hourMillis},
	{name: consumerSessionTimeout, fallback: "45000", lowest: 1000, highest: hourMillis},
	{name: offsetReset, fallback: "latest", check: checkOffsetReset},
	{name: deliveryLimit, fallback: "5", lowest: 1, highest: 1000},
	{name: shareHeartbeatInterval, fallback: "5000", lowest: 100, highest: hourMillis},
	{name: isolationLevel, fallback: "read_committed", check: checkIsolationLevel},
	{name: lockDuration, fallback: "30000", lowest: 1000, highest: hourMillis},
	{name: shareSessionTimeout, fallback: "45000", lowest: 1000, highest: hourMillis},
}

func ruleFor(name string) (configRule, error) {
	at := slices.IndexFunc(configRules, func(rule configRule) bool { return rule.name == name })
	if at >= 0 {
		return configRules[at], nil
	}
	var known []string
	for _, rule := range configRules {
		known = append(known, rule.name)
	}
	return configRule{}, core.Unknown("group config", name, known)
}

func (rule configRule) checkValue(value string) error {
	if len(value) > configValueBytes {
		return core.Errorf(core.Invalid, "%s: a value has at most %d bytes; shorten it", rule.name, configValueBytes)
	}
	if rule.check != nil {
		return rule.check(value)
	}
	if number, err := strconv.Atoi(value); err != nil || number < rule.lowest || number > rule.highest {
		return core.Errorf(core.Invalid, "%s is %s; it must be a whole number from %d to %d",
			rule.name, core.Quote(value), rule.lowest, rule.highest)
	}
	return nil
}

func checkIsolationLevel(value string) error {
	return core.OneOf(isolationLevel, value, "read_committed", "read_uncommitted")
}

func checkOffsetReset(value string) error {
	if _, isAge := parseAge(value); !isAge && value != "earliest" && value != "latest" {
		return core.Errorf(core.Invalid, "%s is %s; use earliest, latest, or by_duration: and an ISO 8601 duration "+
			"of up to 100 years, such as by_duration:PT1H", offsetReset, core.Quote(value))
	}
	return nil
}

var isoDuration = regexp.MustCompile(`^(?i)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$`)

// parseAge reads a value such as by_duration:P1DT12H.
func parseAge(value string) (time.Duration, bool) {
	text, hasPrefix := strings.CutPrefix(value, "by_duration:")
	parts := isoDuration.FindStringSubmatch(text)
	if !hasPrefix || parts == nil || strings.Join(parts[1:], "") == "" {
		return 0, false
	}
	nanoseconds := 0.0
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		count, _ := strconv.ParseFloat(parts[i+1], 64) // a part that is left out counts as 0
		nanoseconds += count * float64(unit)
	}
	return time.Duration(nanoseconds), nanoseconds <= float64(core.MaxDuration)
}

// configValues has the configs that are set for one group. It is replaced and never changed.
type configValues map[string]string

func (values configValues) check() error {
	for name, value := range values {
		rule, err := ruleFor(name)
		if err != nil {
			return err
		}
		if err := rule.checkValue(value); err != nil {
			return err
		}
	}
	return cmp.Or(
		values.checkShorter(consumerHeartbeatInterval, consumerSessionTimeout),
		values.checkShorter(shareHeartbeatInterval, shareSessionTimeout),
	)
}

func (values configValues) checkShorter(interval, timeout string) error {
	if values.number(interval) >= values.number(timeout) {
		return core.Errorf(core.Invalid, "%s is %s and %s is %s; make the interval the shorter",
			interval, values.text(interval), timeout, values.text(timeout))
	}
	return nil
}

func (values configValues) text(name string) string {
	rule, _ := ruleFor(name) // the name is one of the constants
	return cmp.Or(values[name], rule.fallback)
}

func (values configValues) number(name string) int {
	number, _ := strconv.Atoi(values.text(name)) // it has been checked
	return number
}

func (values configValues) duration(name string) time.Duration {
	return time.Duration(values.number(name)) * time.Millisecond
}

func (values configValues) lease() api.Duration { return api.Duration(values.duration(lockDuration)) }

// start says where the group begins in a log that it takes on now.
func (values configValues) start(now int64) followers.Start {
	reset := values.text(offsetReset)
	if age, isAge := parseAge(reset); isAge {
		return followers.Start{Since: max(0, now-int64(age))}
	}
	return followers.Start{Latest: reset == "latest"}
}
