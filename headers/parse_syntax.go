package headers

import "strings"

// The characters of RFC 9651's grammar.
const (
	digits      = "0123456789"
	lowercase   = "abcdefghijklmnopqrstuvwxyz"
	letters     = lowercase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	keyChars    = lowercase + digits + "_-.*"
	tokenChars  = letters + digits + "!#$%&'*+-.^_`|~:/"
	base64Chars = letters + digits + "+/="
)

// wellFormed reports whether the lines are an RFC 9651 list or dictionary of
// items. The RFC has a reader ignore the whole field if any part is malformed.
func wellFormed(lines []string) bool {
	for _, line := range lines {
		for rest, more := strings.TrimSpace(line), true; more; {
			var ok bool
			if rest, ok = skipMember(strings.TrimLeft(rest, " \t")); !ok {
				return false
			}
			if rest, more = strings.CutPrefix(strings.TrimLeft(rest, " \t"), ","); !more && rest != "" {
				return false
			}
		}
	}
	return true
}

// skipMember skips an item or a key with its value, and then any parameters.
func skipMember(text string) (rest string, ok bool) {
	if rest, ok = skipKey(text); ok && strings.HasPrefix(rest, "=") {
		text = rest[1:]
	}
	rest, ok = skipItem(text)
	for ok && strings.HasPrefix(rest, ";") {
		if rest, ok = skipKey(strings.TrimLeft(rest[1:], " ")); ok && strings.HasPrefix(rest, "=") {
			rest, ok = skipItem(rest[1:])
		}
	}
	return rest, ok
}

func skipKey(text string) (rest string, ok bool) {
	return strings.TrimLeft(text, keyChars), startsWithAny(text, lowercase+"*")
}

func skipItem(text string) (rest string, ok bool) {
	switch {
	case startsWithAny(text, letters+"*"):
		return strings.TrimLeft(text, tokenChars), true
	case strings.HasPrefix(text, `"`), strings.HasPrefix(text, `%"`):
		_, rest, _ = strings.Cut(text, `"`)
		return skipString(rest)
	case strings.HasPrefix(text, ":"):
		return strings.CutPrefix(strings.TrimLeft(text[1:], base64Chars), ":")
	case strings.HasPrefix(text, "?0"), strings.HasPrefix(text, "?1"):
		return text[2:], true
	}
	_, _, rest, ok = cutDecimal(strings.TrimPrefix(strings.TrimPrefix(text, "@"), "-"))
	return rest, ok
}

// skipString skips what follows a string's opening quote.
func skipString(text string) (rest string, ok bool) {
	for i := 0; i < len(text) && ' ' <= text[i] && text[i] <= '~'; i++ {
		switch text[i] {
		case '"':
			return text[i+1:], true
		case '\\':
			if i++; !startsWithAny(text[i:], `"\`) {
				return "", false
			}
		}
	}
	return "", false
}

func startsWithAny(text, chars string) bool {
	return text != "" && strings.IndexByte(chars, text[0]) >= 0
}
