package call

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/body"
)

func contentTypeOf(b *approval.Binding) string { return b.Field(approval.Header, "content-type") }

var errCharset = errors.New("JSON in another charset")

// boundContentType returns a Content-Type as it is bound: without charset=utf-8
// or extra space, and with the type and the parameters' names in lowercase.
// Values and their order stay as they are, which package mime would not ensure.
func boundContentType(value string) (string, error) {
	if strings.Contains(value, "\n") {
		return "", errors.New("the request has more than one")
	}
	mediaType, rest, _ := strings.Cut(value, ";")
	bound := strings.ToLower(strings.Trim(mediaType, " \t"))
	if strings.ContainsAny(bound, ", \t\"") {
		return "", errors.New("it must name one media type")
	}
	isJSON := body.IsJSON(bound)
	var seen []string
	for rest != "" {
		var parameter string
		parameter, rest = cutParameter(rest)
		if parameter == "" {
			continue
		}
		name, text, _ := strings.Cut(parameter, "=")
		name = strings.ToLower(name)
		if !httpguts.ValidHeaderFieldName(name) || slices.Contains(seen, name) || len(seen) == 16 {
			return "", errors.New("a parameter is malformed or repeated, or there are more than 16")
		}
		seen = append(seen, name)
		if name == "charset" && (strings.EqualFold(text, "utf-8") || strings.EqualFold(text, `"utf-8"`)) {
			continue
		}
		if isJSON && strings.HasPrefix(name, "charset") && !strings.EqualFold(text, "utf8") {
			return "", errCharset
		}
		bound += "; " + name + "=" + text
	}
	return bound, nil
}

// cutParameter cuts at the first semicolon that is not in quotes.
func cutParameter(s string) (parameter, rest string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\' && quoted:
			i++
		case s[i] == '"':
			quoted = !quoted
		case s[i] == ';' && !quoted:
			return strings.Trim(s[:i], " \t"), s[i+1:]
		}
	}
	return strings.Trim(s, " \t"), ""
}
