package groups

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

// Tokens have no permissions for groups. What a caller may do with a group follows from what it may do with the
// group's logs, which are those that its members subscribe to and those in which it has offsets.
//
// Members that do not say what they read, such as Connect's workers, are guarded by the group's name instead. A group
// that happens to have no logs, perhaps since its pattern matches none yet, is open to the token that last joined it
// too.

// lentLogs returns the logs in which a group has offsets. It leaves out native groups of the same name, since any
// token can make one in a log of its own, and would so lock this group's members out.
func (c *Coordinator) lentLogs(id string) []*logmode.Log {
	return slices.DeleteFunc(c.logs.LogsOfGroup(id), func(l *logmode.Log) bool { return !l.IsLent(id) })
}

// mayDelete asks for the native groups too, since a deletion removes them.
func (g *group) mayDelete(caller protoapi.Caller) bool {
	logs := g.coordinator.logs.LogsOfGroup(g.Name)
	if slices.ContainsFunc(logs, func(l *logmode.Log) bool { return caller.CheckManage(l.Name) != nil }) {
		return false
	}
	return g.isEmpty() && len(logs) > 0 || g.allows(caller, caller.CheckManage)
}

// allows reports whether check passes for all of the group's logs, and for its name where that stands in for them.
func (g *group) allows(caller protoapi.Caller, check func(name string) error) bool {
	if caller.IsAdmin() {
		return true
	}
	withOffsets := g.coordinator.lentLogs(g.Name)
	for _, l := range withOffsets {
		if g.logs[l.Name] == 0 && check(l.Name) != nil {
			return false
		}
	}
	if g.isEmpty() && len(withOffsets) > 0 {
		return true
	}
	return g.membersAllow(caller, check)
}

// membersAllow is allows without regard to offsets.
func (g *group) membersAllow(caller protoapi.Caller, check func(name string) error) bool {
	for name := range g.logs {
		if check(name) != nil {
			return false
		}
	}
	if g.opaque > 0 || len(g.logs) == 0 && g.token != caller.Token() {
		return check(g.Name) == nil
	}
	return true
}

// checkUse refuses a caller that may not join the group, remove its members or commit for it.
func (g *group) checkUse(caller protoapi.Caller) error {
	if caller.IsAdmin() || g.isEmpty() && len(g.coordinator.lentLogs(g.Name)) == 0 {
		return nil
	}
	if !g.allows(caller, caller.CheckConsume) {
		return g.errForbidden(caller, "consume")
	}
	return nil
}

// checkSpeaksFor refuses a caller that may not keep a member's session alive.
func (g *group) checkSpeaksFor(caller protoapi.Caller, m *member) error {
	if caller.IsAdmin() {
		return nil
	}
	if caller.Token() != m.token || m.opaque {
		return g.checkUse(caller)
	}
	// The token may have lost permissions since the member joined. What a pattern has matched is matched again then.
	if g.isConsumer {
		return checkEach(m.named, caller.CheckConsume)
	}
	return checkEach(m.logs, caller.CheckConsume)
}

// isVisibleTo reports whether the caller may list and describe the group. An empty one shows nothing but its name, so
// it is enough to see one of its logs.
func (g *group) isVisibleTo(caller protoapi.Caller) bool {
	if caller.IsAdmin() {
		return true
	}
	if g.isEmpty() {
		for _, l := range g.coordinator.logs.LogsOfGroup(g.Name) {
			if caller.CheckView(l.Name) == nil {
				return true
			}
		}
	}
	return g.allows(caller, caller.CheckView)
}

// errForbidden does not name the logs, since the caller may have no right to know them.
func (g *group) errForbidden(caller protoapi.Caller, action string) error {
	return reason.GroupForbidden.Errorf(core.Forbidden, "token %q lacks the action %q for a log of group %q, or for "+
		"that name if the group has no logs; use another group, or ask the admin to allow it",
		caller.Token(), action, g.Name)
}

func checkEach(names []string, check func(name string) error) error {
	for _, name := range names {
		if err := check(name); err != nil {
			return err
		}
	}
	return nil
}
