package core

import "strings"

// A follower is a queue that the server feeds from one log, for one group of consumers. It is named LOG~~KIND.NAME, as
// in orders~~share.billing. No other name has the mark, except at its very start; see escape.go.
const followerMark = "~~"

// FollowerName returns the name of the queue that follows a log for one group, of a kind such as "share".
func FollowerName(log, kind, group string) string { return log + followerMark + kind + "." + group }

// SplitFollowerName undoes [FollowerName]. For any other name, ok is false and log is that name.
func SplitFollowerName(name string) (log, kind, group string, ok bool) {
	at := strings.LastIndex(name, followerMark) // the log's own name may end in a ~
	if at <= 0 {
		return name, "", "", false
	}
	kind, group, _ = strings.Cut(name[at+len(followerMark):], ".")
	return name[:at], kind, group, true
}

// CheckQueueName is [CheckName] for a queue that exists already, and so may be a follower.
func CheckQueueName(name string) error {
	log, kind, group, ok := SplitFollowerName(name)
	if ok && CheckName(log) == nil && CheckName(kind) == nil && CheckName(group) == nil {
		return nil
	}
	return CheckName(name)
}
