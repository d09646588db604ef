package policy

import (
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

const (
	// costLimit bounds one evaluation of one condition. Each step costs one,
	// and its result one more for each member and each bytesPerUnit bytes.
	costLimit    = 2_000_000
	bytesPerUnit = 16

	meterName = "#meter" // not a valid identifier, so no condition can read it
)

// meter charges each step of a condition to costLimit. CEL's own cost tracker
// won't do: its bookkeeping is quadratic in the length of a loop, and it counts
// an operator on dynamic types as one step whatever their size.
func meter(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	switch node := node.(type) {
	case meteredAttribute, meteredCall:
	case interpreter.InterpretableAttribute:
		return meteredAttribute{node}, nil
	case interpreter.InterpretableCall:
		return meteredCall{node}, nil
	}
	return node, nil
}

type meteredAttribute struct {
	interpreter.InterpretableAttribute
}

func (m meteredAttribute) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return charge(frame, m.InterpretableAttribute.Exec(frame))
}

func (m meteredAttribute) Eval(vars interpreter.Activation) ref.Val {
	return m.Exec(interpreter.AsFrame(vars))
}

type meteredCall struct{ interpreter.InterpretableCall }

func (m meteredCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return charge(frame, m.InterpretableCall.Exec(frame))
}

func (m meteredCall) Eval(vars interpreter.Activation) ref.Val {
	return m.Exec(interpreter.AsFrame(vars))
}

func variablesOf(frame *interpreter.ExecutionFrame) *variables {
	found, _ := frame.ResolveName(meterName)
	return found.(*variables)
}

func charge(frame *interpreter.ExecutionFrame, result ref.Val) ref.Val {
	vars := variablesOf(frame)
	vars.cost += 1 + weight(result)
	if vars.cost > costLimit {
		// This is how CEL ends an evaluation early. Program.Eval recovers it.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "the condition passed its cost limit"})
	}
	return result
}

func weight(v ref.Val) (units int) {
	switch v := v.(type) {
	case types.String:
		return len(v) / bytesPerUnit
	case traits.MutableLister: // a loop's result so far, which is only appended to
		return 0
	case *object:
		units = len(v.source.Raw) / bytesPerUnit
	case *array:
		units = len(v.source.Raw) / bytesPerUnit
	}
	if collection, ok := v.(traits.Sizer); ok {
		size, _ := collection.Size().(types.Int)
		units += int(size)
	}
	return units
}
