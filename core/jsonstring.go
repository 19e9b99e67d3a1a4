package core

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The one-letter escapes, and what each stands for.
const (
	escapeLetters = `"\/bfnrt`
	escapedBytes  = "\"\\/\b\f\n\r\t"
)

// plainPrefix counts the leading bytes that are printable ASCII and need no escape. It tests eight at a time.
func plainPrefix(data []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		// Each term sets the high bit of the first byte of its kind. A subtraction does so where the byte was
		// too small, and an exclusive or makes a zero of the byte that is looked for.
		control := word - ones*' '
		quote := (word ^ ones*'"') - ones
		backslash := (word ^ ones*'\\') - ones
		special := (word | control | quote | backslash) & highs
		if special != 0 {
			return i + bits.TrailingZeros64(special)/8
		}
	}
	for ; i < len(data); i++ {
		if c := data[i]; c < ' ' || c >= utf8.RuneSelf || c == '"' || c == '\\' {
			break
		}
	}
	return i
}

// skipString consumes a string, and reports whether it has any escapes.
func (s *Scanner) skipString() (escaped bool, err error) {
	if !s.take('"') {
		return false, s.Expected("a string in double quotes")
	}
	for {
		s.pos += plainPrefix(s.data[s.pos:])
		rest := s.data[s.pos:]
		switch {
		case len(rest) == 0:
			return false, s.Expected("a closing quote")
		case rest[0] == '"':
			s.pos++
			return escaped, nil
		case rest[0] == '\\':
			_, size := unescape(rest)
			if size == 0 {
				return false, s.Expected(`an escape such as \\, \n or \u00e9`)
			}
			s.pos += size
			escaped = true
		case rest[0] < ' ':
			return false, s.Expected("a closing quote, or an escape in place of a control character")
		default:
			r, size := utf8.DecodeRune(rest)
			if r == utf8.RuneError && size == 1 {
				return false, s.Expected("UTF-8 (save or convert the text as that)")
			}
			s.pos += size
		}
	}
}

// unescape reads the escape that data starts with; size is 0 if there is none.
func unescape(data []byte) (r rune, size int) {
	if len(data) < 2 || data[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(escapeLetters, data[1]); i >= 0 {
		return rune(escapedBytes[i]), 2
	}
	if data[1] != 'u' || len(data) < 6 {
		return 0, 0
	}
	code, err := strconv.ParseUint(string(data[2:6]), 16, 16)
	if err != nil {
		return 0, 0
	}
	return rune(code), 6
}

// String reads a string. Unless it has escapes, the result shares the input's memory.
func (s *Scanner) String() ([]byte, error) {
	s.Peek()
	start := s.pos
	escaped, err := s.skipString()
	if err != nil {
		return nil, err
	}
	raw := s.data[start+1 : s.pos-1]
	if !escaped {
		return raw, nil
	}

	text := make([]byte, 0, len(raw))
	for {
		at := bytes.IndexByte(raw, '\\')
		if at < 0 {
			return append(text, raw...), nil
		}
		text = append(text, raw[:at]...)
		raw = raw[at:]

		r, size := unescape(raw)
		if utf16.IsSurrogate(r) {
			low, lowSize := unescape(raw[size:])
			// Half a pair is refused. To replace it with U+FFFD, as most decoders do, would alter the text.
			r = utf16.DecodeRune(r, low)
			if r == utf8.RuneError {
				s.pos -= len(raw) + 1
				return nil, s.Expected("a whole surrogate pair")
			}
			size += lowSize
		}
		text = utf8.AppendRune(text, r)
		raw = raw[size:]
	}
}

// AppendJSONString appends text in quotes. Bytes that are not UTF-8 become U+FFFD.
func AppendJSONString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		plain := plainPrefix(text)
		dst = append(dst, text[:plain]...)
		text = text[plain:]
		if len(text) == 0 {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(text)
		if r >= utf8.RuneSelf {
			dst = utf8.AppendRune(dst, r)
		} else if i := strings.IndexByte(escapedBytes, text[0]); i >= 0 {
			dst = append(dst, '\\', escapeLetters[i])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		}
		text = text[size:]
	}
}
