package policy

import (
	"errors"
	"fmt"
	"mime"
	"net/url"
	"strings"
	"unicode/utf8"
	"unsafe"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/body"
)

const (
	// readLimit bounds what all the conditions for one request may unpack: one
	// unit for each value, and one for each 512 bytes passed over.
	readLimit = 200_000

	// maxDepth only keeps recursion safe. The gate applies its own, lower limit.
	maxDepth = 10_000
)

var (
	errBodyUnknown    = errors.New("the body is not known yet")
	errAmbiguousQuery = errors.New("ambiguous query")
	errReadLimit      = fmt.Errorf("the conditions read more than %d values of the arguments", readLimit)
)

// variables gives one request to CEL. Nothing is parsed until a condition
// names it, and then only one level at a time.
type variables struct {
	in   Input
	tool string
	mcp  bool

	args, query ref.Val
	spent       int  // of readLimit
	cost        int  // of costLimit, by this condition
	readUnknown bool // this condition asked for a body that is not known

	// fault ends the judgement even where CEL would absorb an error, as it
	// does in `error || true`.
	fault error
}

func (v *variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case meterName:
		return v, true
	case "agent":
		return types.String(v.in.Agent), true
	case "tool":
		return types.String(v.tool), true
	case "query":
		if v.query == nil {
			v.query = v.parseQuery()
		}
		return v.query, true
	case "args":
		if v.in.BodyUnknown {
			v.readUnknown = true
			return types.WrapErr(errBodyUnknown), true
		}
		if v.args == nil {
			v.args = v.parseArgs()
		}
		return v.args, true
	}
	return nil, false
}

func (v *variables) fail(err error) ref.Val {
	if v.fault == nil {
		v.fault = err
	}
	return types.WrapErr(err)
}

// spend reports whether n more units may be read.
func (v *variables) spend(n int) bool {
	if v.spent += n; v.spent > readLimit {
		v.fail(errReadLimit)
		return false
	}
	return true
}

func (v *variables) parseArgs() ref.Val {
	// The text is only read, and no part of it outlives the judgement.
	text := unsafe.String(unsafe.SliceData(v.in.Args), len(v.in.Args))
	switch {
	case v.mcp && (text == "" || text == "null"):
		return v.value(gjson.Parse("{}"))
	case !v.mcp && !isUTF8JSON(v.in.ContentType):
		return types.NewErr("it reads args, which needs a body with Content-Type: application/json in UTF-8")
	case text == "":
		return types.NewErr("it reads args, and the body is empty")
	}
	if err := body.CheckJSON(v.in.Args, body.Limits{Depth: maxDepth}); err != nil {
		return v.fail(err)
	}
	return v.value(gjson.Parse(text))
}

func isUTF8JSON(contentType string) bool {
	if !body.IsJSON(contentType) {
		return false
	}
	if !strings.Contains(contentType, ";") {
		return true
	}
	_, params, err := mime.ParseMediaType(contentType)
	charset := strings.ToLower(params["charset"])
	return err == nil && (charset == "" || charset == "utf-8" || charset == "utf8")
}

func (v *variables) parseQuery() ref.Val {
	query := &object{vars: v, isQuery: true, unpacked: true}
	for pair := range strings.SplitSeq(v.in.RawQuery, "&") {
		if pair == "" {
			continue
		}
		rawKey, rawValue, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(rawKey)
		value, valueErr := url.QueryUnescape(rawValue)
		if keyErr != nil || valueErr != nil || strings.Contains(pair, ";") || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return v.fail(fmt.Errorf("%w: it has a semicolon, a bad escape or invalid UTF-8", errAmbiguousQuery))
		}
		if !v.spend(1) {
			return types.WrapErr(errReadLimit)
		}
		query.add(member{key: key, value: types.String(value)})
	}
	return query
}
