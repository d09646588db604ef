package policy

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/countersign-proxy/countersign/internal/body"
)

// readLimit bounds what all the conditions for one request may unpack: one
// unit for each value, and one for each 512 bytes passed over.
const readLimit = 200_000

var (
	errBodyUnknown = errors.New("the body is not known yet")
	errReadLimit   = fmt.Errorf("the conditions read more than %d values of the arguments", readLimit)
)

// variables gives one request to CEL. Nothing is parsed until a condition
// names it, and then only one level at a time.
type variables struct {
	in     Input
	policy *Policy
	tool   *Tool

	args, query ref.Val
	others      map[string]ref.Val // what has been read of the variables in [parsers]
	sql         map[string]ref.Val // the results of sql(), by text
	formatDoubt error              // see [variables.bodyDoubt]
	note        string             // see [Step]

	spent       int  // of readLimit
	cost        int  // of costLimit, by this condition
	readUnknown bool // this condition asked for a body that is not known
	needsBody   bool // it did so through another variable than args, which no || or && can excuse

	// fatal ends the judgement even where CEL would absorb an error, as it
	// does in `error || true`.
	fatal error
}

var spareVariables = sync.Pool{New: func() any { return new(variables) }}

// release ends the use of v, and of every value that it has given.
func (v *variables) release() {
	*v = variables{}
	spareVariables.Put(v)
}

func (v *variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case meterName:
		return v, true
	case "agent":
		return types.String(v.in.Agent), true
	case "tool":
		return types.String(cmp.Or(v.in.Name, v.tool.Name)), true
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
		return v.arguments(), true
	case "host":
		return types.String(hostname(v.in.Host)), true
	}
	value, read := v.others[name]
	if parse := parsers[name]; !read && parse != nil {
		if v.others == nil {
			v.others = map[string]ref.Val{}
		}
		value = parse(v)
		v.others[name] = value
	}
	return value, value != nil
}

// parsers makes the variables that most conditions don't read.
var parsers = map[string]func(*variables) ref.Val{
	"method": (*variables).parseMethod,
	"path":   (*variables).parsePath,
	"header": (*variables).parseHeader,
	"form":   (*variables).parseForm,

	string(body.GraphQL): (*variables).parseGraphQL,
	string(body.Git):     (*variables).parseGit,
}

// unknown is the value of a variable that depends on a body that is not known.
func (v *variables) unknown() ref.Val {
	v.needsBody = true
	return types.WrapErr(errBodyUnknown)
}

func (v *variables) arguments() ref.Val {
	if v.args == nil {
		v.args = v.parseArgs()
	}
	return v.args
}

func (v *variables) fail(err error) ref.Val {
	if v.fatal == nil {
		v.fatal = err
	}
	return types.WrapErr(err)
}

// spend reports whether n more units may be read.
func (v *variables) spend(n int) bool {
	v.spent += n
	if v.spent > readLimit {
		v.fail(errReadLimit)
		return false
	}
	return true
}

func (v *variables) parseArgs() ref.Val {
	args := v.in.Args
	switch {
	case v.policy.mcp && (len(args) == 0 || string(args) == "null"):
		args = []byte("{}")
	case !v.policy.mcp && body.FormatOf(v.in.ContentType) != body.JSON:
		return types.NewErr("it reads args, which needs a body with Content-Type: application/json in UTF-8")
	case len(args) == 0:
		return types.NewErr("it reads args, and the body is empty")
	}
	if v.in.Checked {
		return v.value(body.CheckedRoot(args))
	}
	root, err := body.Body{Bytes: args, Format: body.JSON}.Root()
	if err != nil {
		return v.fail(err)
	}
	return v.value(root)
}

func (v *variables) parseQuery() ref.Val {
	root, err := body.Query(v.in.RawQuery).Root()
	if err != nil {
		return v.fail(err)
	}
	return &object{vars: v, source: root, isQuery: true}
}
