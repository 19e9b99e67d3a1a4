package core

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/tandem-mq/tandem/internal/remedy"
)

// Kind is the stable class of an error. It is an error itself, so that
// errors.Is(err, core.NotFound) works.
type Kind string

// The kinds of error. Every kind but OutcomeUnknown, Damaged and Internal means that nothing happened.
const (
	Invalid          Kind = "invalid"             // a malformed request, or a value out of range
	Unauthorized     Kind = "unauthorized"        // the token is missing, wrong or revoked
	Forbidden        Kind = "forbidden"           // the caller may not do this
	NotFound         Kind = "not_found"           // no such name, key or route
	MethodNotAllowed Kind = "method_not_allowed"  // the route takes other HTTP methods
	Conflict         Kind = "conflict"            // the present state rules the request out
	StaleReceipt     Kind = "stale_receipt"       // none of the receipts still holds its lease
	StaleCommit      Kind = "stale_commit"        // the member lost the partition, or the group was moved
	TooLarge         Kind = "too_large"           // past one of the limits
	OffsetOutOfRange Kind = "offset_out_of_range" // the log does not have that offset
	Unroutable       Kind = "unroutable"          // no binding takes the message, and the exchange rejects it
	TransformFailed  Kind = "transform_failed"    // a transform or a key expression failed on the message
	QueueFull        Kind = "queue_full"          // the queue is at its max_messages or max_bytes
	Busy             Kind = "busy"                // too much is under way; try again
	Internal         Kind = "internal"            // a fault in the server
	Damaged          Kind = "damaged"             // stored bytes fail their checksum
	Unavailable      Kind = "unavailable"         // the server is stopping, or reaches no leader; try again
	OutcomeUnknown   Kind = "outcome_unknown"     // the write may or may not have taken effect
	DiskFull         Kind = "disk_full"           // the server's disk is low
)

// Error returns the kind's name.
func (k Kind) Error() string { return string(k) }

// Code is the kind's HTTP status.
func (k Kind) Code() int {
	switch k {
	case Invalid:
		return 400
	case Unauthorized:
		return 401
	case Forbidden:
		return 403
	case NotFound:
		return 404
	case MethodNotAllowed:
		return 405
	case Conflict, StaleReceipt, StaleCommit:
		return 409
	case TooLarge:
		return 413
	case OffsetOutOfRange:
		return 416
	case Unroutable, TransformFailed:
		return 422
	case QueueFull, Busy:
		return 429
	case Unavailable:
		return 503
	case OutcomeUnknown:
		return 504
	case DiskFull:
		return 507
	default:
		return 500
	}
}

// Error is a failure as users see it: a kind, and a description that gives the cause and what to do about it.
type Error struct {
	Kind        Kind
	Description string
	// Details are further fields of the error's JSON, such as "earliest".
	Details map[string]any
	// Remedy is for use inside the server, where it becomes the end of the description. It is never sent.
	Remedy remedy.Remedy
}

// Errorf makes an Error. Pass users' text through [Quote].
func Errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Description: fmt.Sprintf(format, args...)}
}

// AsError returns the Error in err's chain. Any other error becomes one of kind Internal.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Kind: Internal, Description: err.Error()}
}

// Error returns the description.
func (e *Error) Error() string { return e.Description }

// Unwrap returns the error's kind.
func (e *Error) Unwrap() error { return e.Kind }

// With returns a copy that has one more detail field.
func (e *Error) With(name string, value any) *Error {
	details := map[string]any{name: value}
	maps.Copy(details, e.Details)
	return &Error{Kind: e.Kind, Description: e.Description, Details: details, Remedy: e.Remedy}
}

// In returns a copy whose description starts with the part of the request that is at fault, such as "messages[3]".
func (e *Error) In(format string, args ...any) *Error {
	place := fmt.Sprintf(format, args...)
	return &Error{Kind: e.Kind, Description: place + ": " + e.Description, Details: e.Details, Remedy: e.Remedy}
}

// Suggest returns a copy that carries a remedy.
func (e *Error) Suggest(r remedy.Remedy) *Error {
	return &Error{Kind: e.Kind, Description: e.Description, Details: e.Details, Remedy: r}
}

// MarshalJSON writes the details beside code, kind and description.
func (e *Error) MarshalJSON() ([]byte, error) {
	out := fmt.Appendf(nil, `{"code":%d,"kind":%q,"description":`, e.Kind.Code(), string(e.Kind))
	out = AppendJSONString(out, []byte(e.Description))
	if len(e.Details) == 0 {
		return append(out, '}'), nil
	}
	details, err := json.Marshal(e.Details)
	if err != nil {
		return nil, err
	}
	out = append(out, ',')
	return append(out, details[1:]...), nil // without its opening brace
}

// UnmarshalJSON leaves each detail as a json.RawMessage; see [Error.Detail].
func (e *Error) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	*e = Error{Details: map[string]any{}}
	for name, raw := range fields {
		var err error
		switch name {
		case "code":
		case "kind":
			err = json.Unmarshal(raw, &e.Kind)
		case "description":
			err = json.Unmarshal(raw, &e.Description)
		default:
			e.Details[name] = raw
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Detail decodes the named detail field into target and reports whether it could.
func (e *Error) Detail(name string, target any) bool {
	value, ok := e.Details[name]
	if !ok {
		return false
	}
	raw, err := json.Marshal(value)
	return err == nil && json.Unmarshal(raw, target) == nil
}

// Quote makes users' text safe and short enough for an error or a log line.
func Quote[T ~string | ~[]byte](text T) string {
	if len(text) > MaxQuotedBytes {
		return strconv.Quote(string(text[:MaxQuotedBytes])) + "..."
	}
	return strconv.Quote(string(text))
}

// Shorten cuts text to at most that many bytes, between two characters.
func Shorten(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes], "")
}
