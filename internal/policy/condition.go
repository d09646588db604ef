package policy

import (
	"errors"
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

// costLimit bounds one evaluation of one condition, in CEL's units: about one
// for each operation, and one for each ten bytes of text that it goes through.
const costLimit = 2_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("args", cel.DynType),
		cel.Variable("query", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("agent", cel.StringType),
		cel.Variable("tool", cel.StringType),
		cel.OptionalTypes(),
		cel.EnableErrorOnBadPresenceTest(true),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(),
	)
})

type condition struct{ program cel.Program }

func compileCondition(source string) (*condition, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("bad condition `%s`: column %d: %s", source, first.Location.Column()+1, first.Message)
	}
	if kind := ast.OutputType().Kind(); kind != types.BoolKind && kind != types.DynKind {
		return nil, fmt.Errorf("bad condition `%s`: it gives %s, and must give true or false", source, ast.OutputType())
	}
	program, err := env.Program(ast,
		cel.CustomDecoratorV2(strictOperators),
		cel.OptimizeRegex(interpreter.MatchesRegexOptimization),
		cel.CostTracking(operatorCosts{}),
		cel.CostLimit(costLimit),
	)
	if err != nil {
		return nil, fmt.Errorf("bad condition `%s`: %w", source, err)
	}
	return &condition{program}, nil
}

func (c *condition) eval(vars *variables) (bool, error) {
	vars.readUnknown = false
	out, _, err := c.program.Eval(vars)
	switch {
	case vars.fault != nil:
		return false, vars.fault
	case err != nil && vars.readUnknown:
		return false, errBodyUnknown
	case err != nil:
		return false, err
	}
	matched, ok := out.(types.Bool)
	if !ok {
		return false, errors.New("the condition gave " + kindOf(out) + ", not true or false")
	}
	return bool(matched), nil
}

// operatorCosts charges for operators whose operand types are known only at
// run time, which CEL would count as one step whatever their size.
type operatorCosts struct{}

func (operatorCosts) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	var cost uint64
	switch function {
	case operators.In:
		if _, isMap := args[1].(traits.Mapper); !isMap {
			cost = weight(args[1])
		}
		cost += weight(args[0])
	case operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		cost = min(weight(args[0]), weight(args[1]))
	case "size":
		if s, ok := args[0].(types.String); ok {
			cost = weight(s)
		}
	case operators.Add:
		if s, ok := args[0].(types.String); ok {
			cost = weight(s) + weight(args[1])
		}
	default:
		return nil
	}
	cost++
	return &cost
}

func weight(v ref.Val) uint64 {
	switch v := v.(type) {
	case types.String:
		return uint64(len(v) / 10)
	case *object:
		return uint64(len(v.raw))
	case *array:
		return uint64(len(v.raw))
	case traits.Sizer:
		size, _ := v.Size().(types.Int)
		return uint64(size)
	}
	return 0
}
