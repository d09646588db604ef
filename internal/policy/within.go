package policy

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/countersign-proxy/countersign/internal/body"
)

// oddFilePath matches what some tools expand, decode, trim or divide a path at:
// a control character, a backslash, ~, a drive or a scheme, a variable, an escaped
// dot or slash, and a segment of dots and spaces other than "." and "..".
var oddFilePath = regexp.MustCompile(`[\p{Cc}\\]|^[~\pZ\x{FEFF}"']|^[A-Za-z][A-Za-z0-9+.-]*:|\$[{(A-Za-z_]|(?i:%(2e|2f|5c|25|00))|(^|/)(\pZ[.\pZ]*|\.+\pZ[.\pZ]*)(/|$)`)

// trimmedEnd matches what some tools take off the end of a path.
var trimmedEnd = regexp.MustCompile(`[\pZ\x{FEFF}"']+$`)

// within reports whether a path is dir or lies below it, once both are cleaned.
// It looks at no file system.
func within(pathValue, dirValue ref.Val) ref.Val {
	p, isText := pathValue.(types.String)
	d, alsoText := dirValue.(types.String)
	if !isText || !alsoText {
		return types.NewErr("within needs two strings, not %s and %s", kindOf(pathValue), kindOf(dirValue))
	}
	file, dir := path.Clean(string(p)), path.Clean(string(d))
	holds := func(file string) bool {
		return dir == "." && !climbs(file) || file == dir || strings.HasPrefix(file, strings.TrimSuffix(dir, "/")+"/")
	}
	var why string
	switch {
	case d == "":
		return types.NewErr("within needs a directory, and got an empty string")
	case p == "":
		why = "is empty"
	case oddFilePath.MatchString(string(p)):
		why = "has something that tools expand, decode or trim"
	case path.IsAbs(file) != path.IsAbs(dir), climbs(file), climbs(dir):
		why = fmt.Sprintf("may or may not be in %.60q, which depends on the tool's working directory", dir)
	case holds(file) != holds(path.Clean(trimmedEnd.ReplaceAllString(string(p), ""))):
		why = "ends with something that tools trim"
	default:
		return types.Bool(holds(file))
	}
	return types.WrapErr(unclearError{fmt.Errorf("%w path: %.100q %s", body.ErrAmbiguous, string(p), why)})
}

func climbs(clean string) bool { return clean == ".." || strings.HasPrefix(clean, "../") }
