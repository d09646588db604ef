package policy

import (
	"math/big"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// strictOperators replaces CEL's operators where the standard ones would let a
// request slip past a rule. In standard CEL "5" == 5 is false, not an error,
// and an integer is rounded before it is compared with a double.
func strictOperators(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := node.(interpreter.InterpretableCall)
	if !ok {
		return node, nil
	}
	op := binaryOperators[call.Function()]
	if op == nil {
		return node, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(),
		func(args ...ref.Val) ref.Val { return op(args[0], args[1]) }), nil
}

var binaryOperators = map[string]func(a, b ref.Val) ref.Val{
	operators.Equals:        equal,
	operators.NotEquals:     notEqual,
	operators.In:            func(a, b ref.Val) ref.Val { return contains(b, a) },
	operators.Less:          ordering(func(order int) bool { return order < 0 }),
	operators.LessEquals:    ordering(func(order int) bool { return order <= 0 }),
	operators.Greater:       ordering(func(order int) bool { return order > 0 }),
	operators.GreaterEquals: ordering(func(order int) bool { return order >= 0 }),
	operators.Add:           arithmetic("add", (*big.Rat).Add, traits.Adder.Add),
	operators.Subtract:      arithmetic("subtract", (*big.Rat).Sub, traits.Subtractor.Subtract),
	operators.Multiply:      arithmetic("multiply", (*big.Rat).Mul, traits.Multiplier.Multiply),
	operators.Divide:        arithmetic("divide", quotient, traits.Divider.Divide),
}

// equal is an error for values of different kinds, at any depth. Only a null
// that the condition itself spells out may be compared with anything.
func equal(a, b ref.Val) ref.Val {
	switch {
	case types.IsError(a):
		return a
	case types.IsError(b):
		return b
	case a == types.NullValue || b == types.NullValue:
		return types.Bool(a.Type() == b.Type())
	case kindOf(a) != kindOf(b):
		return mismatch("compare", a, b)
	case isNumber(a):
		return compareNumbers(a, b, func(order int) bool { return order == 0 })
	}
	switch a := a.(type) {
	case traits.Lister:
		return equalMembers(a, b, func(yield func(ref.Val) bool) {
			size, _ := a.Size().(types.Int)
			for i := types.Int(0); i < size && yield(i); {
				i++
			}
		})
	case traits.Mapper:
		return equalMembers(a, b, each(a))
	case *types.Optional:
		if b, ok := b.(*types.Optional); ok && a.HasValue() && b.HasValue() {
			return equal(a.GetValue(), b.GetValue())
		}
	}
	return a.Equal(b)
}

type collection interface {
	traits.Sizer
	traits.Indexer
}

func equalMembers(a collection, b ref.Val, keys func(func(ref.Val) bool)) ref.Val {
	other, ok := b.(collection)
	if !ok || a.Size() != other.Size() {
		return types.False
	}
	for key := range keys {
		if same := equal(a.Get(key), other.Get(key)); same != types.True {
			return same
		}
	}
	return types.True
}

func notEqual(a, b ref.Val) ref.Val {
	same := equal(a, b)
	if same, ok := same.(types.Bool); ok {
		return !same
	}
	return same
}

// contains is true if any member is equal, and else an error if any could not
// be compared.
func contains(container, v ref.Val) ref.Val {
	switch container := container.(type) {
	case *object:
		return container.Contains(v)
	case traits.Iterable:
		return anyEqual(container, v)
	}
	return types.NewErr("in needs a list or an object, not %s", kindOf(container))
}

func anyEqual(members traits.Iterable, v ref.Val) ref.Val {
	var result ref.Val = types.False
	for member := range each(members) {
		if same := equal(v, member); same == types.True {
			return same
		} else if same != types.False {
			result = same
		}
	}
	return result
}

func each(members traits.Iterable) func(func(ref.Val) bool) {
	return func(yield func(ref.Val) bool) {
		for it := members.Iterator(); it.HasNext() == types.True; {
			if !yield(it.Next()) {
				return
			}
		}
	}
}

func ordering(holds func(order int) bool) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if isNumber(a) && isNumber(b) {
			return compareNumbers(a, b, holds)
		}
		if comparer, ok := a.(traits.Comparer); ok {
			if order, ok := comparer.Compare(b).(types.Int); ok {
				return types.Bool(holds(int(order)))
			}
		}
		return mismatch("compare", a, b)
	}
}

// arithmetic is exact for numbers, and CEL's own for text, lists and times.
func arithmetic[T any](verb string, exact func(z, x, y *big.Rat) *big.Rat, standard func(T, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if isNumber(a) && isNumber(b) {
			return calculate(exact, a, b)
		}
		if operand, ok := a.(T); ok && !isNumber(a) {
			return standard(operand, b)
		}
		return mismatch(verb, a, b)
	}
}

func mismatch(verb string, a, b ref.Val) ref.Val {
	return types.NewErr("can't %s %s and %s", verb, kindOf(a), kindOf(b))
}

// kindOf names a value's type as the author of a JSON document would.
func kindOf(v ref.Val) string {
	switch v.Type() {
	case types.IntType, types.UintType, types.DoubleType:
		return "a number"
	case types.StringType:
		return "a string"
	case types.BoolType:
		return "a boolean"
	case types.ListType:
		return "a list"
	case types.MapType:
		return "an object"
	case types.NullType:
		return "null"
	}
	return v.Type().TypeName()
}
