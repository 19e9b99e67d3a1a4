package expr

import (
	"math"
	"reflect"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

// Filter selects messages. It is safe for concurrent use.
type Filter struct{ program }

// CompileFilter refuses source unless it is an expression that can be true or false.
func CompileFilter(source string, limits *core.Limits) (*Filter, error) {
	p, result, err := compile(source, limits)
	if err != nil {
		return nil, err
	}
	if result != reflect.Interface && result != reflect.Bool {
		return nil, p.compileError(0, "a filter must give true or false, and this never does; "+
			"compare it with something, as in value.total > 100")
	}
	return &Filter{p}, nil
}

// Match reports whether the message passes. An error, of kind Invalid, means that it does not.
func (f *Filter) Match(in *Input) (matched bool, err error) {
	defer in.finish(core.Invalid, &err)
	result := f.run(in)
	matched, ok := result.(bool)
	if !ok {
		fail("the filter gave %s; it must give true or false", describe(result))
	}
	return matched, nil
}

// Transform makes a new body for a message. It is safe for concurrent use.
type Transform struct{ program }

// CompileTransform refuses source unless it is an expression.
func CompileTransform(source string, limits *core.Limits) (*Transform, error) {
	p, _, err := compile(source, limits)
	if err != nil {
		return nil, err
	}
	return &Transform{p}, nil
}

// Apply returns the new body: JSON, in fresh memory. Its errors are of kind TransformFailed.
func (t *Transform) Apply(in *Input) (kind core.BodyKind, body []byte, err error) {
	defer in.finish(core.TransformFailed, &err)
	return core.JSON, in.encode(t.run(in)), nil
}

// Key makes a key for a message. It is safe for concurrent use.
type Key struct{ program }

// CompileKey refuses source unless it is an expression that can give a key.
func CompileKey(source string, limits *core.Limits) (*Key, error) {
	p, result, err := compile(source, limits)
	if err != nil {
		return nil, err
	}
	if result == reflect.Slice || result == reflect.Map || result == reflect.Struct {
		return nil, p.compileError(0, "a key must be a string, a number, a boolean or nil, and this never is; "+
			"pick one field, as in value.id")
	}
	return &Key{p}, nil
}

// Apply returns the key in fresh memory, or nil for none. Its errors are of kind TransformFailed.
func (k *Key) Apply(in *Input) (key []byte, err error) {
	defer in.finish(core.TransformFailed, &err)
	result := k.run(in)
	if result == nil {
		return nil, nil
	}
	text := in.keyText(result)
	if len(text) > k.limits.KeyBytes {
		fail("the key has %d bytes, and may have %d; shorten it, or raise --max-key", len(text), k.limits.KeyBytes)
	}
	// A binary header may become the key. In any other expression, such bytes are most likely half a character.
	if !k.isWide && !utf8.ValidString(text) {
		fail(notUTF8)
	}
	return []byte(text), nil
}

// Optional compiles a setting that may be unset, and names it in an error.
func Optional[T any](
	setting string, source *string, limits *core.Limits, compile func(string, *core.Limits) (*T, error),
) (*T, error) {
	if source == nil || *source == "" {
		return nil, nil
	}
	compiled, err := compile(*source, limits)
	if err != nil {
		return nil, core.AsError(err).In("%s", setting)
	}
	return compiled, nil
}

// ForStored returns limits for compiling a stored expression. They do not bound its length,
// since --max-expression may have been higher when it was accepted.
func ForStored(limits *core.Limits) *core.Limits {
	lifted := *limits
	lifted.ExpressionBytes = math.MaxInt32
	return &lifted
}
