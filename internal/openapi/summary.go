package openapi

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-proxy/countersign/internal/body"
)

// A summary is read on a phone, above the whole request.
const (
	maxWords  = 90 // characters of the description's own
	maxFields = 3  // of the body
)

var (
	markup     = regexp.MustCompile(`<[^<>]*>|\]\([^()]*\)`)
	identifier = regexp.MustCompile(`^[A-Za-z_]\w{0,59}$`)
	reserved   = strings.Fields("true false null in as break const continue else for function if import let loop package namespace return var void while")
)

// isIdentifier reports whether CEL takes the name after a dot.
func isIdentifier(name string) bool {
	return identifier.MatchString(name) && !slices.Contains(reserved, name)
}

// summaryOf says what the operation does, and then to what.
func summaryOf(op node, fallback string, parameters []string) string {
	var values []string
	for _, name := range parameters {
		values = append(values, name+" {path."+name+"}")
	}
	variable, fields := bodyFields(op.get("requestBody").resolve().get("content"))
	for _, name := range fields {
		values = append(values, name+" {"+variable+"."+name+"}")
	}
	words := cmp.Or(sentence(op.get("summary").text()), sentence(op.get("description").text()), sentence(op.get("operationId").text()), sentence(fallback))
	if values == nil {
		return words
	}
	return words + ": " + strings.Join(values, ", ")
}

// sentence returns the first of a text, with nothing that a Caddyfile or a summary would act on.
func sentence(s string) string {
	s = markup.ReplaceAllString(s[:min(len(s), 2000)], "")
	s, _, _ = strings.Cut(strings.TrimSpace(strings.ReplaceAll(s, "\r", "")), "\n\n")
	s = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r), r == unicode.ReplacementChar, strings.ContainsRune("{}`\"\\[]*<>", r):
			return -1
		}
		return r
	}, s)
	s, _, _ = strings.Cut(strings.Join(strings.Fields(s), " "), ". ")
	if runes := []rune(s); len(runes) > maxWords {
		s = string(runes[:maxWords-1]) + "…"
	}
	return strings.TrimSuffix(s, ".")
}

// bodyFields returns the first few plain values that a body must have, and the variable that holds them.
func bodyFields(content node) (variable string, fields []string) {
	for _, mediaType := range slices.Sorted(maps.Keys(content.members())) {
		switch {
		case body.IsJSON(mediaType):
			variable = "args"
		case mediaType == "application/x-www-form-urlencoded", mediaType == "multipart/form-data":
			variable = "form"
		default:
			continue
		}
		schema := content.get(mediaType).get("schema").resolve()
		for _, part := range append([]node{schema}, schema.get("allOf").items()...) {
			part = part.resolve()
			for _, required := range part.get("required").items() {
				name := required.text()
				if len(fields) < maxFields && isIdentifier(name) && !slices.Contains(fields, name) && isPlain(part.get("properties").get(name).resolve()) {
					fields = append(fields, name)
				}
			}
		}
		break
	}
	return variable, fields
}

// isPlain reports whether a property is one value that the client sends and that people may see.
func isPlain(property node) bool {
	kind := property.get("type").text()
	for _, listed := range property.get("type").items() { // 3.1
		if listed.text() != "null" {
			kind = listed.text()
		}
	}
	return slices.Contains([]string{"string", "integer", "number", "boolean"}, kind) && property.get("readOnly").value != true &&
		!slices.Contains([]string{"password", "binary", "byte"}, property.get("format").text())
}
