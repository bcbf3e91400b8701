// Package layername holds the rule for the names of layers, which end up in
// store keys, headers and metric labels.
package layername

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const maxLen = 64

// Validate reports why name cannot name a layer.
func Validate(name string) error {
	switch {
	case name == "":
		return errors.New("a name is required")
	case len(name) > maxLen:
		return fmt.Errorf("a name has at most %d bytes, not %d", maxLen, len(name))
	case strings.ContainsFunc(name, forbidden):
		return fmt.Errorf("%q may hold only letters, digits, '-', '_' and '.'", name)
	}
	return nil
}

func forbidden(r rune) bool {
	return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune("-_.", r)
}
