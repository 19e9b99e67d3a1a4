package expr

import (
	"math"

	"github.com/tandem-mq/tandem/core"
)

// Optional compiles a setting that may be unset, and names it in an error.
func Optional[T any](setting string, source *string, limits *core.Limits, compile func(string, *core.Limits) (*T, error)) (*T, error) {
	if source == nil || *source == "" {
		return nil, nil
	}
	compiled, err := compile(*source, limits)
	if err != nil {
		return nil, core.AsError(err).In("%s", setting)
	}
	return compiled, nil
}

// ForStored lifts the limit on an expression's length, which may have been higher when it was accepted.
func ForStored(limits *core.Limits) *core.Limits {
	lifted := *limits
	lifted.ExpressionBytes = math.MaxInt32
	return &lifted
}
