package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
)

// checkSettings rejects settings that any server would reject. It cannot check the limits that a server's flags set.
func checkSettings(settings any) error {
	switch s := settings.(type) {
	case client.BindingSettings:
		return checkBinding(s)
	case client.FeedSettings:
		return checkFeed(s)
	}
	return settings.(interface{ Check() error }).Check()
}

func checkBinding(s client.BindingSettings) error {
	var patternErr error
	if s.Pattern != nil {
		_, patternErr = core.ParsePattern(*s.Pattern)
	}
	_, _, toErr := s.To.One(api.QueueMode, api.LogMode, api.ExchangeMode, api.SubjectMode)
	if toErr == nil && s.To.Subject != "" {
		toErr = api.CheckSubject(s.To.Subject, false)
	}
	return cmp.Or(
		inSetting("to", toErr),
		inSetting("pattern", patternErr),
		checkExpression("filter", s.Filter, expr.CompileFilter),
		checkExpression("transform", s.Transform, expr.CompileTransform),
		checkExpression("key", s.Key, expr.CompileKey),
	)
}

func checkFeed(s client.FeedSettings) error {
	_, _, toErr := s.To.One(api.QueueMode, api.LogMode)
	return cmp.Or(
		inSetting("log", core.CheckName(s.Log)),
		inSetting("to", toErr),
		inSetting("from", checkPosition(s.From)),
		inSetting("until", checkPosition(s.Until)),
		checkExpression("filter", s.Filter, expr.CompileFilter),
		checkExpression("transform", s.Transform, expr.CompileTransform),
	)
}

// inSetting prefixes an error with a setting's name, by which Problems.addFor finds its line.
func inSetting(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", setting, err)
}

func checkExpression[T any](setting string, source *string, compile func(string, *core.Limits) (*T, error)) error {
	_, err := expr.Optional(setting, source, expr.ForStored(new(core.DefaultLimits())), compile)
	return err
}

// checkPosition checks a position's syntax. It accepts any cursor, because only the server can validate one.
func checkPosition(position *client.Position) error {
	if position == nil || *position == client.Earliest || *position == client.Latest {
		return nil
	}
	text := string(*position)
	isCursor := strings.HasPrefix(text, "c")
	_, offsetErr := strconv.ParseUint(text, 10, 63)
	_, timeErr := core.ParseTime(text)
	if isCursor || offsetErr == nil || timeErr == nil {
		return nil
	}
	return fmt.Errorf(
		"%s is not a position; use earliest, latest, an offset, a time such as 2030-01-31T09:00:00Z, or a cursor",
		core.Quote(text))
}

// inherit copies the current value of some settings that the file omits, where others return to their defaults. These
// are the settings that cannot be changed back, and Paused, which an operator may have set by hand.
func inherit(declared, current any) any {
	switch s := declared.(type) {
	case client.LogSettings:
		s.Partitions = cmp.Or(s.Partitions, current.(client.LogSettings).Partitions)
		return s
	case client.QueueSettings:
		s.Paused = cmp.Or(s.Paused, current.(client.QueueSettings).Paused)
		return s
	case client.FeedSettings:
		old := current.(client.FeedSettings)
		s.From = cmp.Or(s.From, old.From)
		s.Paused = cmp.Or(s.Paused, old.Paused)
		return s
	}
	return declared
}

// checkChange rejects a change to one setting if the server would, given the resource's current state.
func checkChange(current *resource, wanted any, change Field) error {
	setting, _, _ := strings.Cut(change.Name, ".")
	switch s := wanted.(type) {
	case client.LogSettings:
		before := *current.settings.(client.LogSettings).Partitions
		if setting == "partitions" && *s.Partitions < before {
			return fmt.Errorf("partitions: it has %d, and a log cannot shrink; "+
				"feed it into a new log that has fewer", before)
		}
		if setting == "partitions" && *s.IndexKeys && s.KeysPerPartition == nil && current.messages > 0 {
			return errors.New("partitions: it has messages and a key index, and growing would move its keys; " +
				"feed it into a new log that has more")
		}
	case client.QueueSettings:
		if setting == "ordered" && current.messages > 0 {
			return errors.New("ordered: it has messages, dead ones included; drain or purge it before you change this")
		}
	case client.FeedSettings:
		if setting == "log" || setting == "to" || setting == "from" || setting == "until" {
			return fmt.Errorf(`%s: that was fixed when the feed was made; `+
				`choose another name, or run "tandem feed delete %s" to start it afresh`, setting, current.Name)
		}
	}
	return nil
}
