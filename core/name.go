package core

import (
	"slices"
	"strings"
)

const nameRule = "a name is words of A-Z a-z 0-9 _ - joined by single dots, up to 200 bytes, such as orders.eu"

// CheckName refuses a name that some protocol could not carry, in a URL's path or in a NATS subject.
// It accepts plain names, and those that [EscapeName] makes.
func CheckName(name string) error {
	if name == "" {
		return Errorf(Invalid, "the name is missing: %s", nameRule)
	}
	if isPlainName(name) {
		return nil
	}
	if IsEscapedName(name) {
		return checkEscapedName(name)
	}
	return Errorf(Invalid, "%s is not a valid name: %s", Quote(name), nameRule)
}

func isPlainName(name string) bool {
	valid := len(name) <= MaxNameBytes
	for word := range strings.SplitSeq(name, ".") {
		valid = valid && isWord(word)
	}
	return valid
}

func isWord(word string) bool {
	for i := range len(word) {
		if !isWordByte(word[i]) {
			return false
		}
	}
	return word != ""
}

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-'
}

// CheckSecret refuses a token's secret that some protocol could not carry. The error does not quote it.
func CheckSecret(secret string) error {
	if len(secret) > SecretBytes || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Errorf(Invalid, "a token is up to %d printable ASCII characters without spaces; "+
			"check it, or make one with: openssl rand -hex 24", SecretBytes)
	}
	return nil
}

// Unknown returns the error for a field, parameter or operation that is not among the known ones.
// It suggests the nearest.
func Unknown(what, name string, known []string) *Error {
	if len(known) == 0 {
		return Errorf(Invalid, "unknown %s %s; none is taken here", what, Quote(name))
	}
	lowered := strings.ToLower(name[:min(len(name), MaxQuotedBytes)])
	nearest := ""
	least := -1
	for _, candidate := range known {
		if d := editDistance(lowered, strings.ToLower(candidate)); least < 0 || d < least {
			nearest, least = candidate, d
		}
	}
	return Errorf(Invalid, "unknown %s %s; did you mean %q? Known: %s",
		what, Quote(name), nearest, strings.Join(known, ", "))
}

// OneOf refuses a setting's value unless it is among the choices.
func OneOf(setting, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return Unknown("value", value, choices).In("%s", setting)
}

// editDistance counts insertions and deletions but no substitutions, so that a name is near to its abbreviations.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			cost := min(row[j], row[j+1]) + 1
			if a[i] == b[j] {
				cost = min(cost, diagonal)
			}
			diagonal = row[j+1]
			row[j+1] = cost
		}
	}
	return row[len(b)]
}
