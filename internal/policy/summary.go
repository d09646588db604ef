package policy

import (
	"errors"
	"fmt"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const (
	maxSummary       = 1000 // bytes, as it is written
	maxSummaryValues = 16
)

// A SummaryPart is a stretch of a tool's summary: the operator's words, or one expression's value.
type SummaryPart struct {
	Text       string // the words, or the value in full, which is the agent's text
	Expression string // empty for words
	Err        error  // why there is no value: [ErrMissing], or something else that may quote the request
}

// ErrMissing says that the request does not have what an expression of a summary names.
var ErrMissing = errors.New("missing")

type summaryPart struct {
	source     string
	expression *condition // nil for words
}

func (t *Tool) compileSummary() error {
	if len(t.Summary) > maxSummary {
		return fmt.Errorf("summary: it has %d bytes, and the limit is %d", len(t.Summary), maxSummary)
	}
	values := 0
	for rest := t.Summary; rest != ""; {
		source, isExpression, after, err := cutSummary(rest)
		part := summaryPart{source: source}
		if err == nil && isExpression {
			values++
			part.expression, err = t.compileValue(source)
		}
		if err != nil {
			return fmt.Errorf("summary: %w", err)
		}
		t.summary, rest = append(t.summary, part), after
	}
	if values > maxSummaryValues {
		return fmt.Errorf("summary: it has %d values, and the limit is %d", values, maxSummaryValues)
	}
	return nil
}

func (t *Tool) compileValue(source string) (*condition, error) {
	c, _, err := compileExpression(source)
	if err == nil {
		err = t.checkUsage(&c.usage)
	}
	if err != nil {
		return nil, fmt.Errorf("bad value {%s}: %w", source, err)
	}
	return c, nil
}

// cutSummary takes the words or the expression that s starts with. In words, {{ and }} are one brace.
func cutSummary(s string) (source string, isExpression bool, rest string, _ error) {
	if s[0] == '{' && !strings.HasPrefix(s, "{{") {
		end := closingBrace(s)
		if end < 0 {
			return "", false, "", errors.New("a { is never closed: for a brace in the sentence, write {{")
		}
		return strings.TrimSpace(s[1:end]), true, s[end+1:], nil
	}
	var words strings.Builder
	for ; s != ""; s = s[1:] {
		switch {
		case strings.HasPrefix(s, "{{"), strings.HasPrefix(s, "}}"):
			s = s[1:]
		case s[0] == '{':
			return words.String(), false, s, nil
		case s[0] == '}':
			return "", false, "", errors.New("a } closes nothing: for a brace in the sentence, write }}")
		}
		words.WriteByte(s[0])
	}
	return words.String(), false, "", nil
}

// closingBrace returns where the brace that starts s is closed, or -1. It passes over CEL's strings.
func closingBrace(s string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth == 1:
			return i
		case c == '}':
			depth--
		}
	}
	return -1
}

// HasSummaries reports whether any tool has a summary.
func (p *Policy) HasSummaries() bool {
	for _, t := range p.tools {
		if t.summary != nil {
			return true
		}
	}
	return false
}

// Summarize fills in the summary of the request's tool. Each value stands or fails alone.
// A request that some server would take for another tool gets none, since it might be untrue.
func (p *Policy) Summarize(in Input) (parts []SummaryPart) {
	t := in.Tool
	if t == nil || t.oddPath || len(t.lookalikes) > 0 {
		return nil
	}
	var vars *variables
	for _, part := range t.summary {
		if part.expression == nil {
			parts = append(parts, SummaryPart{Text: part.source})
			continue
		}
		if vars == nil || vars.fatal != nil || vars.needsBody {
			vars = &variables{in: in, policy: p, tool: t}
		}
		value, err := part.expression.spell(vars)
		parts = append(parts, SummaryPart{Text: value, Expression: part.source, Err: err})
	}
	return parts
}

// spell evaluates the expression, and writes its value as text.
func (c *condition) spell(vars *variables) (string, error) {
	vars.cost = 0
	out, _, err := c.program.Eval(vars)
	var text strings.Builder
	if err == nil {
		err = spell(&text, out)
	}
	switch {
	case vars.fatal != nil:
		return "", vars.fatal
	case err == nil:
		return text.String(), nil
	// CEL has no other sign of these than its words.
	case strings.HasPrefix(err.Error(), "no such key"), strings.HasPrefix(err.Error(), "index out of bounds"):
		return "", ErrMissing
	}
	return "", err
}

// spell writes a part of a JSON body as the agent did, and a list that the gate made with commas.
func spell(text *strings.Builder, value ref.Val) error {
	if o, ok := value.(*object); ok && o.source.Kind != "" {
		text.Write(o.source.Raw)
		return nil
	}
	switch v := value.(type) {
	case *types.Err:
		return v
	case *array:
		text.Write(v.source.Raw)
	case *types.Optional:
		if !v.HasValue() {
			return ErrMissing
		}
		return spell(text, v.GetValue())
	case null, types.Null:
		text.WriteString("null")
	case traits.Iterable:
		return spellMembers(text, value, v.Iterator())
	default:
		s, ok := value.ConvertToType(types.StringType).(types.String)
		if !ok {
			return fmt.Errorf("%s can't be written as text", kindOf(value))
		}
		text.WriteString(string(s))
	}
	return nil
}

func spellMembers(text *strings.Builder, collection ref.Val, members traits.Iterator) error {
	for separator := ""; members.HasNext() == types.True; separator = ", " {
		text.WriteString(separator)
		member := members.Next()
		if m, ok := collection.(traits.Mapper); ok {
			fmt.Fprint(text, member.Value(), ": ")
			member = m.Get(member)
		}
		if err := spell(text, member); err != nil {
			return err
		}
	}
	return nil
}
