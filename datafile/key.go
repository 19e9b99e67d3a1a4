package datafile

import (
	"fmt"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// maxListedFields bounds how many of a record's fields an error lists.
const maxListedFields = 20

// keyAt returns the text of a field of valid JSON. The path is a name, or names joined by dots.
func keyAt(body []byte, path string) ([]byte, error) {
	value := findPath(body, path)
	if value == nil {
		return nil, errNoField(body, path)
	}
	switch value[0] {
	case '"':
		scanner := core.Scan(value, maxDepth)
		return scanner.String()
	case '{', '[', 'n':
		return nil, fmt.Errorf("--key: field %s is %s, and a key is a string, a number or a boolean",
			core.Quote(path), core.Quote(value))
	}
	return value, nil
}

// findPath returns the JSON at path, or nil. A field whose own name has the dots wins over a nested one.
func findPath(object []byte, path string) (found []byte) {
	var nested []byte
	eachField(object, func(name, value []byte) {
		if string(name) == path {
			found = value
		} else if n := len(name); len(path) > n && path[n] == '.' && path[:n] == string(name) {
			nested = findPath(value, path[n+1:])
		}
	})
	if found == nil {
		return nested
	}
	return found
}

// eachField visits the fields of a JSON object. It does nothing for any other value.
func eachField(object []byte, visit func(name, value []byte)) {
	if object[0] != '{' {
		return
	}
	scanner := core.Scan(object, maxDepth)
	_ = scanner.Object(func(name []byte) error {
		value, err := scanner.Value()
		visit(name, value)
		return err
	})
}

func errNoField(body []byte, path string) error {
	var names []string
	eachField(body, func(name, _ []byte) {
		if len(names) < maxListedFields {
			names = append(names, core.Shorten(string(name), core.MaxQuotedBytes))
		}
	})
	if names == nil {
		return fmt.Errorf("--key names the field %s, but this value has no fields%s", core.Quote(path), fixedKeyAdvice)
	}
	return errUnknownKey("field", path, names)
}

const fixedKeyAdvice = "; to give every message the same key, use --fixed-key"

func errUnknownKey(what, name string, known []string) error {
	unknown := core.Unknown(what, strings.TrimSpace(name), known[:min(len(known), maxListedFields)])
	return fmt.Errorf("--key: %w%s", unknown, fixedKeyAdvice)
}
