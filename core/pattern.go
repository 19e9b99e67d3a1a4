package core

import (
	"slices"
	"strings"
)

// Pattern matches dotted names and routes: * is one word, # is zero or more,
// and a final > is one or more. The empty pattern matches only the empty route.
type Pattern struct {
	text string
	// words has each > written as * #, and no # twice in a row.
	words []string
}

// The wildcards in [Pattern.Words].
const (
	OneWord  = "*"
	AnyWords = "#"
)

const patternRule = "a pattern is words joined by single dots; " +
	"a whole word may be * (one word), # (zero or more) or, at the end, > (one or more)"

// HasWildcard reports whether text is meant as a pattern and not as a name.
func HasWildcard(text string) bool { return strings.ContainsAny(text, "*#>") }

// IsLongPattern reports whether a pattern is longer than the first format of the store allows, as only one with
// escapes may be.
func IsLongPattern(text string) bool { return len(text) > MaxNameBytes }

// ParsePattern parses a pattern. It refuses a misleading one, such as "a*", in which * would not be a wildcard.
func ParsePattern(text string) (Pattern, error) {
	// A pattern must be able to spell out an escaped name, and what lies under it.
	spellsEscaped := IsEscapedName(text) && len(UnescapeName(text)) <= MaxForeignNameBytes+len(".#")
	if IsLongPattern(text) && !spellsEscaped {
		return Pattern{}, Errorf(Invalid, "a pattern has at most %d bytes; shorten %s", MaxNameBytes, Quote(text))
	}
	pattern := Pattern{text: text}
	words := Words(text)
	for i, word := range words {
		switch {
		case word == ">" && i == len(words)-1:
			pattern.words = append(pattern.words, OneWord, AnyWords)
		case word == AnyWords && i > 0 && words[i-1] == AnyWords: // adds nothing
		case word == OneWord || word == AnyWords || isLiteralWord(word):
			pattern.words = append(pattern.words, word)
		default:
			return Pattern{}, Errorf(Invalid, "%s is not a valid pattern, because of the word %s: %s",
				Quote(text), Quote(word), patternRule)
		}
	}
	return pattern, nil
}

func isLiteralWord(word string) bool {
	return word != "" && !HasWildcard(word) && !strings.ContainsFunc(word, isBlank)
}

func isBlank(r rune) bool { return r <= ' ' || r == 0x7f }

// Words splits a route. The empty route has none.
func Words(route string) []string {
	if route == "" {
		return nil
	}
	return strings.Split(route, ".")
}

// String returns the pattern as it was written.
func (p Pattern) String() string { return p.text }

// Words returns the pattern's literal words and wildcards.
func (p Pattern) Words() []string { return p.words }

// Match reports whether the pattern matches a route or a name.
// It takes at most len(pattern) x len(route) steps, since it only ever backtracks to the latest #.
func (p Pattern) Match(route string) bool {
	end := len(route) + 1
	if route == "" {
		end = 0
	}
	wordAt := func(at int) string {
		word, _, _ := strings.Cut(route[at:], ".")
		return word
	}

	next := 0     // the pattern's next word
	lastAny := -1 // the pattern's latest #
	retryAt := 0  // where in route the words that this # has taken end
	for at := 0; at < end; {
		word := wordAt(at)
		switch {
		case next < len(p.words) && p.words[next] == AnyWords:
			lastAny = next
			retryAt = at
			next++
		case next < len(p.words) && (p.words[next] == OneWord || p.words[next] == word):
			at += len(word) + 1
			next++
		case lastAny >= 0:
			// Let the # take one more word, and go on from there.
			retryAt += len(wordAt(retryAt)) + 1
			at = retryAt
			next = lastAny + 1
		default:
			return false
		}
	}
	return next == len(p.words) || next == len(p.words)-1 && p.words[next] == AnyWords
}

// Covers reports whether p matches every name that other does. It compares word by word, and so errs
// toward false where only counting words would show it, as for "# *" over "* #".
func (p Pattern) Covers(other Pattern) bool {
	// covered[j] says that p's words so far cover the first j of other's.
	covered := make([]bool, len(other.words)+1)
	covered[0] = true
	for _, word := range p.words {
		if word == AnyWords {
			for j := range other.words {
				covered[j+1] = covered[j+1] || covered[j]
			}
			continue
		}
		for j, theirs := range slices.Backward(other.words) {
			covered[j+1] = covered[j] && theirs != AnyWords && (word == OneWord || word == theirs)
		}
		covered[0] = false
	}
	// No name is empty, so ">" is as wide as "#".
	return covered[len(other.words)] || p.text == ">"
}
