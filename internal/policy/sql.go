package policy

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/countersign-proxy/countersign/internal/body"
)

const (
	sqlFunction = "sql"
	sqlCost     = 500 // of readLimit for each text, and one more for each byte
)

// bindSQL gives sql() the request's variables, which an ordinary function can't have.
func bindSQL(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if call, ok := node.(interpreter.InterpretableCall); ok && call.Function() == sqlFunction {
		return sqlCall{call}, nil
	}
	return node, nil
}

type sqlCall struct{ interpreter.InterpretableCall }

func (c sqlCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	switch argument := c.Args()[0].Exec(frame).(type) {
	case types.String:
		return variablesOf(frame).parseSQL(string(argument))
	case *types.Err:
		return argument
	default:
		return types.NewErr("sql needs a string, not %s", kindOf(argument))
	}
}

func (c sqlCall) Eval(vars interpreter.Activation) ref.Val { return c.Exec(interpreter.AsFrame(vars)) }

// parseSQL parses each text once for a request, however many conditions ask.
func (v *variables) parseSQL(text string) ref.Val {
	if parsed := v.sql[text]; parsed != nil {
		return parsed
	}
	if !v.spend(sqlCost + min(len(text), readLimit/2)) {
		return types.WrapErr(errReadLimit)
	}
	if v.sql == nil {
		v.sql = map[string]ref.Val{}
	}
	s, err := body.DecodeSQL(text)
	if err != nil {
		v.sql[text] = types.WrapErr(unclearError{err})
		return v.sql[text]
	}
	if !s.ReadOnly() && v.note == "" {
		v.note = "the SQL is not read-only: " + s.NotReadOnly
	}
	v.sql[text] = v.record().set("read_only", types.Bool(s.ReadOnly())).
		set("verbs", texts(s.Verbs)).set("tables", texts(s.Tables)).set("functions", texts(s.Functions))
	return v.sql[text]
}
