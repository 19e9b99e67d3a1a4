package core

import (
	"strconv"
	"strings"
)

// Other brokers take names that no URL or NATS subject can carry, such as celery@host.pidbox, a..b or jobs.*.
// Such a name is stored escaped, word by word, so that a pattern such as jobs.# still covers it:
//
//   - A byte other than A-Z a-z 0-9 _ - and the dot becomes ~ and two upper-case hex digits.
//   - An empty word becomes a lone ~.
//   - A name that is only too long has its last byte escaped.
//
// Every escaped name thus has a ~, and no plain one does. Each name has one spelling, which is all that CheckName
// accepts. No word has two ~ in a row, so a first word that starts with ~~ is free to stand for a virtual host.

const (
	escapeMark  = "~"
	escapeBytes = len("~00")
)

// EscapeName returns the name under which another protocol's name is stored. A plain name is its own. [CheckName]
// accepts the result unless the name is empty or has more than [MaxForeignNameBytes].
func EscapeName(foreign string) string {
	if foreign == "" || isPlainName(foreign) {
		return foreign
	}

	stored := make([]byte, 0, len(foreign)+4*escapeBytes)
	for word := range strings.SplitSeq(foreign, ".") {
		stored = appendEscapedWord(stored, word)
		stored = append(stored, '.')
	}
	stored = stored[:len(stored)-1]

	if last := len(foreign) - 1; len(stored) == len(foreign) {
		stored = appendEscapedByte(stored[:last], foreign[last])
	}
	return string(stored)
}

func appendEscapedWord(dst []byte, word string) []byte {
	if word == "" {
		return append(dst, escapeMark...)
	}
	for i := range len(word) {
		if isWordByte(word[i]) {
			dst = append(dst, word[i])
		} else {
			dst = appendEscapedByte(dst, word[i])
		}
	}
	return dst
}

func appendEscapedByte(dst []byte, c byte) []byte {
	const hex = "0123456789ABCDEF"
	return append(dst, escapeMark[0], hex[c>>4], hex[c&15])
}

// UnescapeName undoes [EscapeName].
func UnescapeName(stored string) string {
	if !IsEscapedName(stored) {
		return stored
	}

	foreign := make([]byte, 0, len(stored))
	for word := range strings.SplitSeq(stored, ".") {
		if word != escapeMark {
			foreign = appendUnescapedWord(foreign, word)
		}
		foreign = append(foreign, '.')
	}
	return string(foreign[:len(foreign)-1])
}

// appendUnescapedWord leaves a ~ that starts no escape as it is.
func appendUnescapedWord(dst []byte, word string) []byte {
	for word != "" {
		c, size := word[0], 1
		if c == escapeMark[0] && len(word) >= escapeBytes {
			if code, err := strconv.ParseUint(word[1:escapeBytes], 16, 8); err == nil {
				c, size = byte(code), escapeBytes
			}
		}
		dst = append(dst, c)
		word = word[size:]
	}
	return dst
}

// IsEscapedName reports whether a valid name is an escaped one, which the first format of the store cannot hold.
func IsEscapedName(name string) bool { return strings.Contains(name, escapeMark) }

// checkEscapedName is CheckName for a name with a ~ in it.
func checkEscapedName(name string) error {
	foreign := UnescapeName(name)
	if len(foreign) > MaxForeignNameBytes {
		return Errorf(Invalid, "%s is not a valid name: it has %d bytes and the limit is %d; shorten it",
			Quote(foreign), len(foreign), MaxForeignNameBytes)
	}
	if spelling := EscapeName(foreign); spelling != name {
		return Errorf(Invalid, "%s is not a valid name: %s; another broker's name %s is spelled %s here",
			Quote(name), nameRule, Quote(foreign), Quote(spelling))
	}
	return nil
}
