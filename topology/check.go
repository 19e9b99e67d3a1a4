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

// checkSettings refuses what every server would. The limits that a server's flags set are not known here.
func checkSettings(settings any) error {
	switch s := settings.(type) {
	case client.BindingSettings:
		var patternFault error
		if s.Pattern != nil {
			_, patternFault = core.ParsePattern(*s.Pattern)
		}
		_, _, toFault := s.To.One(api.QueueMode, api.LogMode, api.ExchangeMode, api.SubjectMode)
		if toFault == nil && s.To.Subject != "" {
			toFault = api.CheckSubject(s.To.Subject, false)
		}
		return cmp.Or(in("to", toFault), in("pattern", patternFault), compiles("filter", s.Filter, expr.CompileFilter),
			compiles("transform", s.Transform, expr.CompileTransform), compiles("key", s.Key, expr.CompileKey))
	case client.FeedSettings:
		_, _, toFault := s.To.One(api.QueueMode, api.LogMode)
		return cmp.Or(in("log", core.CheckName(s.Log)), in("to", toFault), in("from", checkPosition(s.From)), in("until", checkPosition(s.Until)),
			compiles("filter", s.Filter, expr.CompileFilter), compiles("transform", s.Transform, expr.CompileTransform))
	}
	return settings.(interface{ Check() error }).Check()
}

func in(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", setting, err)
}

func compiles[T any](setting string, source *string, compile func(string, *core.Limits) (*T, error)) error {
	_, err := expr.Optional(setting, source, expr.ForStored(new(core.DefaultLimits())), compile)
	return err
}

// checkPosition leaves a cursor for the server to judge.
func checkPosition(position *client.Position) error {
	if position == nil || *position == client.Earliest || *position == client.Latest || strings.HasPrefix(string(*position), "c") {
		return nil
	}
	_, notOffset := strconv.ParseUint(string(*position), 10, 63)
	if _, notTime := core.ParseTime(string(*position)); notOffset != nil && notTime != nil {
		return fmt.Errorf("%s is not a position; use earliest, latest, an offset, a time such as 2030-01-31T09:00:00Z, or a cursor", core.Quote(*position))
	}
	return nil
}

// inherit fills in what a file leaves as it is by not naming it: what cannot go back, and a pause that an operator made.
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
		s.From, s.Paused = cmp.Or(s.From, old.From), cmp.Or(s.Paused, old.Paused)
		return s
	}
	return declared
}

// checkChange refuses a change of one setting that the server would, given what the resource holds.
func checkChange(current *resource, wanted any, change Field) error {
	setting, _, _ := strings.Cut(change.Name, ".")
	switch s := wanted.(type) {
	case client.LogSettings:
		if before := *current.settings.(client.LogSettings).Partitions; setting == "partitions" && *s.Partitions < before {
			return fmt.Errorf("partitions: it has %d, and a log cannot shrink; feed it into a new log that has fewer", before)
		} else if setting == "partitions" && *s.IndexKeys && current.messages > 0 {
			return errors.New("partitions: it has messages and a key index, and growing would move its keys; feed it into a new log that has more")
		}
	case client.QueueSettings:
		if setting == "ordered" && current.messages > 0 {
			return errors.New("ordered: it has messages, dead ones included; drain or purge it before you change this")
		}
	case client.FeedSettings:
		if setting == "log" || setting == "to" || setting == "from" || setting == "until" {
			return fmt.Errorf(`%s: that was fixed when the feed was made; choose another name, or run "tandem feed delete %s" to start it afresh`, setting, current.Name)
		}
	}
	return nil
}
