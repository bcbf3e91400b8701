package policy

import (
	"regexp"
	"strconv"
	"strings"
)

var statusSyntax = regexp.MustCompile(`^(?:([1-5]\d\d)(?: ?- ?([1-5]\d\d))?|([1-5])[xX][xX])$`)

// readStatuses reads a list such as [401, 5xx, 200-299].
func readStatuses(v value) (counts func(status int) bool, label string) {
	items := v.filled().items()
	if len(items) == 0 {
		return nil, ""
	}
	var listed [600]bool
	var texts []string
	for _, item := range items {
		span := convert(item, "a status such as 401, 5xx or 400-404", parseStatuses)
		for status := span[0]; status <= span[1]; status++ {
			listed[status] = true
		}
		texts = append(texts, item.text())
	}
	return func(status int) bool { return status >= 0 && status < len(listed) && listed[status] }, strings.Join(texts, ", ")
}

// parseStatuses returns the first status and the last.
func parseStatuses(text string) (span [2]int, err error) {
	parts := statusSyntax.FindStringSubmatch(text)
	switch {
	case parts == nil || parts[2] != "" && parts[2] < parts[1]:
		return span, strconv.ErrSyntax
	case parts[3] != "":
		parts[1], parts[2] = parts[3]+"00", parts[3]+"99"
	case parts[2] == "":
		parts[2] = parts[1]
	}
	span[0], _ = strconv.Atoi(parts[1]) // the syntax has only digits
	span[1], _ = strconv.Atoi(parts[2])
	return span, nil
}
