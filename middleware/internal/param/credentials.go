package param

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"strings"
	"unicode"
)

// Servers accept many spellings of one credential: the scheme in any case, any
// space after it, and often anything after the token. This file reduces them to one.

// Bearer returns the token of an Authorization: Bearer header.
func Bearer(r *http.Request) (v Value) {
	anyToken := false
	for _, line := range r.Header["Authorization"] {
		token := ""
		if rest, usual := strings.CutPrefix(line, "Bearer "); usual {
			token, _ = cutWord(rest)
		} else if scheme, rest := cutWord(line); strings.EqualFold(scheme, "Bearer") {
			token, _ = cutWord(rest)
		}
		v.Add(token)
		anyToken = anyToken || token != ""
	}
	v.InDoubt = v.InDoubt && anyToken
	return v
}

// BasicUser returns the user of an Authorization: Basic header.
func BasicUser(r *http.Request) (v Value) {
	const mostRead = 512 // in Base64, so that a long password is not decoded
	anyUser := false
	for _, line := range r.Header["Authorization"] {
		user := ""
		if scheme, rest := cutWord(line); strings.EqualFold(scheme, "Basic") {
			var buffer [mostRead]byte
			token, _ := cutWord(rest)
			n, err := base64.RawStdEncoding.Decode(buffer[:], []byte(strings.TrimRight(token[:min(len(token), mostRead)], "=")))
			name, _, whole := bytes.Cut(buffer[:n], []byte(":"))
			if err != nil && !whole { // many decoders skip what is not Base64, and find a user all the same
				v.AddDoubtful()
				anyUser = true
			}
			user = string(name)
		}
		v.Add(user)
		anyUser = anyUser || user != ""
	}
	v.InDoubt = v.InDoubt && anyUser
	return v
}

// HoldsCredentials reports whether the header with this canonical name has a
// scheme and credentials.
func HoldsCredentials(name string) bool {
	return name == "Authorization" || name == "Proxy-Authorization"
}

// Credentials is [Header] for one that [HoldsCredentials].
func Credentials(r *http.Request, name string) (v Value) {
	for _, line := range r.Header[name] {
		v.Add(UsualSpelling(line))
	}
	return v
}

// UsualSpelling returns credentials as clients usually write them.
func UsualSpelling(credentials string) string {
	written, rest := cutWord(credentials)
	if rest == "" || len(written) > maxScheme { // a bare key, whose case matters
		return written
	}
	scheme := usualScheme(written)
	switch token, _ := cutWord(rest); scheme { // other schemes may have spaces in their credentials
	case "Basic":
		rest = usualBase64(token)
	case "Bearer", "ApiKey", "Api-Key", "Bot", "DPoP", "JWT", "Negotiate", "NTLM", "SSWS":
		rest = token
	case "Token":
		if !strings.HasPrefix(token, "token=") { // Rails has parameters
			rest = token
		}
	}
	if after, ok := strings.CutPrefix(credentials, scheme); ok && after[0] == ' ' && after[1:] == rest {
		return credentials
	}
	return scheme + " " + rest
}

const maxScheme = 32

// unusualCase are the schemes, registered or widespread, that are not usually
// written with one capital for each word.
var unusualCase = [...]string{
	"ApiKey", "AWS", "AWS4-HMAC-SHA256", "DPoP", "GNAP", "HMAC", "HOBA", "JWT", "NTLM", "OAuth",
	"PrivateToken", "SCRAM-SHA-1", "SCRAM-SHA-256", "SharedKey", "SSWS", "vapid",
}

func usualScheme(written string) string {
	for _, scheme := range unusualCase {
		if len(scheme) == len(written) && strings.EqualFold(scheme, written) {
			return scheme
		}
	}
	return http.CanonicalHeaderKey(written)
}

// usualBase64 pads text, and clears the bits of its last character that
// decoders ignore: "YQ", "YQ==" and "YR==" all stand for "a".
func usualBase64(text string) string {
	unpadded := strings.TrimRight(text, "=")
	whole := len(unpadded) &^ 3
	var decoded [2]byte
	n, err := base64.RawStdEncoding.Decode(decoded[:], []byte(unpadded[whole:]))
	if err != nil {
		return text
	}
	var buffer [4]byte
	end := base64.StdEncoding.AppendEncode(buffer[:0], decoded[:n])
	if text[whole:] == string(end) {
		return text
	}
	return text[:whole] + string(end)
}

// cutWord splits s at its first space, of any kind, and drops the spaces around
// both parts.
func cutWord(s string) (word, rest string) {
	s = strings.TrimSpace(s)
	for i := range len(s) {
		if s[i]-'!' <= '~'-'!' { // printable ASCII, which is nearly all that comes
			continue
		}
		if n := strings.IndexFunc(s[i:], unicode.IsSpace); n >= 0 {
			return s[:i+n], strings.TrimSpace(s[i+n:])
		}
		break
	}
	return s, ""
}
