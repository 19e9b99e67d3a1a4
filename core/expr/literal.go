package expr

import (
	"strconv"
	"strings"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"
)

// maskLongIntegers overwrites with zeros each decimal integer that the parser
// would refuse as too large. It returns their digits by offset in characters.
func maskLongIntegers(source string) (string, map[int]string) {
	tokens, err := lexer.Lex(file.NewSource(source))
	if err != nil {
		return source, nil // the parser reports it
	}

	masked := []rune(source)
	literals := map[int]string{}
	for _, token := range tokens {
		digits := strings.TrimLeft(strings.ReplaceAll(token.Value, "_", ""), "0")
		if token.Kind != lexer.Number || digits == "" || !allDigits(digits) {
			continue
		}
		if _, err := strconv.Atoi(digits); err != nil {
			literals[token.From] = digits
			copy(masked[token.From:], []rune(strings.Repeat("0", len(token.Value))))
		}
	}
	return string(masked), literals
}

func allDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }
