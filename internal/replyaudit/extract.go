package replyaudit

import "strings"

// piece is a stretch of a text reply: a complete JSON object, or the prose
// between two.
type piece struct {
	start, end int
	object     *value
	listed     bool  // the object is an element of an array
	broken     error // the prose begins like an object, but isn't one
}

// pieces cuts s at its outermost JSON objects, fenced or not. What lies inside
// a broken object is never taken for a whole one: a reply that was cut short
// must not pass on a fragment. Known, if not nil, is an object of s that was
// parsed before.
func pieces(s string, known *value, yield func(piece)) {
	done := 0
	for i := 0; ; {
		n := strings.IndexByte(s[i:], '{')
		if n < 0 {
			break
		}
		start := i + n
		i = start + 1
		if !opensObject(s[i:]) {
			continue
		}
		i = len(s)
		if n := closingBracket(s[start:]); n >= 0 {
			i = start + n
		}
		yield(piece{start: done, end: start})
		p := piece{start: start, end: i}
		if known != nil && known.raw == s[start:i] {
			p.object = known
		} else if v, err := parse(s[start:i]); err != nil {
			p.broken = err
		} else {
			p.object = &v
			p.listed = strings.HasSuffix(strings.TrimSpace(s[done:start]), "[") || strings.HasPrefix(trimLeft(s[i:]), "]")
		}
		yield(p)
		done = i
	}
	yield(piece{start: done, end: len(s)})
}

// opensObject tells the text after a brace from a placeholder such as {name}.
func opensObject(s string) bool {
	s = trimLeft(s)
	if n := wordBytes(s); n > 0 {
		return strings.HasPrefix(s[n:], ":")
	}
	return s != "" && strings.IndexByte(`"'}/`, s[0]) >= 0
}

func trimLeft(s string) string { return strings.TrimLeft(s, " \t\r\n") }

// reply returns the one object that output is or holds. Without one, it sets
// the row's outcome and says why.
func (r *Row) reply(output *value) *value {
	reply := output
	if output.kind == str {
		reply = r.objectIn(output.str)
	}
	if reply == nil {
		return nil
	}
	if reply.kind != object {
		r.end(Unparseable, "output is %s: it must be an object, or text that holds one", output.kind)
		return nil
	}
	switch problem, repeated := reply.firstProblem(pathTo("output")); {
	case repeated:
		r.end(Ambiguous, "%s", problem)
	case problem != "":
		r.end(Unparseable, "%s", problem)
	default:
		return reply
	}
	return nil
}

func (r *Row) objectIn(s string) *value {
	var (
		found  piece
		count  int
		broken error
	)
	pieces(s, nil, func(p piece) {
		if p.object != nil {
			found = p
			count++
		} else if broken == nil {
			broken = p.broken
		}
	})
	switch {
	case count > 1:
		r.end(Ambiguous, "output holds %d JSON objects: it must hold one", count)
	case found.listed:
		r.end(Unparseable, "output holds an array: it must hold one object")
	case count == 1:
		if broken != nil {
			r.warn("$.output: a broken object beside the complete one was not compared")
		}
		return found.object
	case broken != nil:
		r.end(Unparseable, "output holds no complete JSON object: %v", broken)
	default:
		r.end(Unparseable, "output holds no JSON object")
	}
	return nil
}
