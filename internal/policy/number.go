package policy

import (
	"cmp"
	"errors"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// Numbers are bounded, because exact arithmetic on 1e999999999 would never end.
const (
	maxNumberLength = 100 // characters
	maxExponent     = 400 // beyond any float64
	maxNumberBits   = 4096
)

var errNumberRange = errors.New("a number is too long, too large or not finite")

// decimal is a number that no int64 holds. To CEL it is a double, but
// [strictOperators] never round it.
type decimal struct{ exact *big.Rat }

// parseNumber reads a JSON number. Its spelling does not matter: 20, 20.0 and
// 2e1 are all the integer 20.
func parseNumber(text string) ref.Val {
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		return types.Int(i)
	}
	if len(text) > maxNumberLength {
		return types.WrapErr(errNumberRange)
	}
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(text[e+1:]); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return types.WrapErr(errNumberRange)
		}
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok {
		return types.WrapErr(errNumberRange)
	}
	return number(exact)
}

func number(r *big.Rat) ref.Val {
	switch {
	case r.IsInt() && r.Num().IsInt64():
		return types.Int(r.Num().Int64())
	case r.Num().BitLen()+r.Denom().BitLen() > maxNumberBits:
		return types.WrapErr(errNumberRange)
	}
	return decimal{r}
}

func isNumber(v ref.Val) bool {
	switch v.(type) {
	case types.Int, types.Uint, types.Double, decimal:
		return true
	}
	return false
}

// rational is nil for NaN and the infinities. A double stands for the shortest
// decimal that names it, so that 19.99 in a condition is 19.99 in a body.
func rational(v ref.Val) *big.Rat {
	switch v := v.(type) {
	case types.Int:
		return new(big.Rat).SetInt64(int64(v))
	case types.Uint:
		return new(big.Rat).SetUint64(uint64(v))
	case types.Double:
		r, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(v), 'g', -1, 64))
		return r
	case decimal:
		return v.exact
	}
	return nil
}

// compareNumbers returns whether the order of a and b satisfies holds.
func compareNumbers(a, b ref.Val, holds func(order int) bool) ref.Val {
	if a, ok := a.(types.Int); ok {
		if b, ok := b.(types.Int); ok {
			return types.Bool(holds(cmp.Compare(a, b)))
		}
	}
	x, y := rational(a), rational(b)
	if x == nil || y == nil {
		return types.WrapErr(errNumberRange)
	}
	return types.Bool(holds(x.Cmp(y)))
}

func calculate(op func(z, x, y *big.Rat) *big.Rat, a, b ref.Val) ref.Val {
	x, y := rational(a), rational(b)
	if x == nil || y == nil {
		return types.WrapErr(errNumberRange)
	}
	result := op(new(big.Rat), x, y)
	if result == nil {
		return types.NewErr("division by zero")
	}
	return number(result)
}

func quotient(z, x, y *big.Rat) *big.Rat {
	if y.Sign() == 0 {
		return nil
	}
	return z.Quo(x, y)
}

func (d decimal) rounded() types.Double {
	f, _ := d.exact.Float64()
	return types.Double(f)
}

func (d decimal) ConvertToType(t ref.Type) ref.Val {
	whole := new(big.Int).Quo(d.exact.Num(), d.exact.Denom())
	switch {
	case t == types.DoubleType:
		return d
	case t == types.IntType && whole.IsInt64():
		return types.Int(whole.Int64())
	case t == types.UintType && whole.IsUint64():
		return types.Uint(whole.Uint64())
	case t == types.StringType:
		if places, finite := d.exact.FloatPrec(); finite {
			return types.String(d.exact.FloatString(places))
		}
	}
	return d.rounded().ConvertToType(t)
}

func (d decimal) ConvertToNative(t reflect.Type) (any, error) { return d.rounded().ConvertToNative(t) }
func (d decimal) Equal(other ref.Val) ref.Val                 { return equal(d, other) }
func (d decimal) Negate() ref.Val                             { return number(new(big.Rat).Neg(d.exact)) }
func (d decimal) Type() ref.Type                              { return types.DoubleType }
func (d decimal) Value() any                                  { return float64(d.rounded()) }
