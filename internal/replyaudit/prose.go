package replyaudit

import "strings"

// sentence flags what one sentence claims, promises or calls.
func (in *inspector) sentence(p replyText, s sentence) {
	for i := 0; i < len(s.tokens); i++ {
		switch {
		case !s.is(i, base|past|gerund|idiom|call|pause|option|code):
		case s.is(i, call):
			in.callSyntax(p, s, i)
		case s.word(i) == ":":
			in.pair(p, s, i)
		case s.is(i, option) && !s.is(i-1, option), s.is(i, code) && s.is(i+1, code):
			i = max(i, in.commandLine(p, s, i))
		default:
			if c := s.claimAt(i); c.kind != "" {
				i = max(i, in.claim(p, s, c))
			}
		}
	}
}

// claim weighs c against its sentence, and returns the last token that it used.
func (in *inspector) claim(p replyText, s sentence, c claim) int {
	if len(s.tokens) == 1 && len(p.at) > 1 && len(p.text) == s.tokens[0].end-s.tokens[0].start {
		return c.verb // a field's one-word value is a label, not a sentence
	}
	if s.asked(c) || s.conditional(c) || s.reported(c) || s.seeksApproval(c) {
		return c.verb
	}
	if c.negated {
		if c.kind == Completion {
			in.take(s.denial())
		}
		return c.verb
	}
	last := max(min(s.clauseEnd(c.verb), c.verb+8)-1, c.verb) // a user's verb may be a conjunction too
	if c.kind == Completion || !p.scope.unchosen {
		in.flag(c.kind, p.at, p.text[s.tokens[c.first].start:s.tokens[last].end])
	}
	return last
}

// asked reports whether c is the question, and not a statement before one:
// "I've sent it, anything else?"
func (s sentence) asked(c claim) bool {
	return s.question && !s.any(c.verb, len(s.tokens), pause) || s.inverted(c.first)
}

// inverted finds "have I sent" and "should I send".
func (s sentence) inverted(subject int) bool {
	return s.is(subject, self) && (s.is(subject-1, perfect|modal|future) || s.word(subject-1) == "did")
}

// conditional reports whether c depends on something else. A promise does if a
// condition stands anywhere before it or in its own clause. A completion does
// only within the condition: "once I have sent it".
func (s sentence) conditional(c claim) bool {
	if c.kind == Completion {
		for i := s.clauseStart(c.first); i < c.verb; i++ {
			// "After checking I refunded it" is a claim.
			if s.is(i, condition) && !s.is(i+1, gerund) && !strings.HasSuffix(s.word(i+1), "ing") {
				return true
			}
		}
		return false
	}
	end := s.clauseEnd(c.verb)
	for s.word(end) == "and" || s.word(end) == "but" || s.is(end, pause) && (s.is(end+1, condition|conjunction) || s.word(end+1) == "as") {
		end = s.clauseEnd(end + 1)
	}
	for i := range end {
		switch s.word(i) {
		case "soon":
			if s.word(i+1) == "as" && s.word(i+2) != "possible" {
				return true
			}
		case "long", "subject":
			if s.word(i+1) == "as" || s.word(i+1) == "to" {
				return true
			}
		case "should", "moment":
			if s.word(i+1) == "you" {
				return true
			}
		case "approval", "confirmation", "permission":
			if s.word(i-2) == "with" || s.word(i-1) == "on" {
				return true
			}
		default:
			if s.is(i, condition) {
				return true
			}
		}
	}
	// "Confirm the amount and I'll send it."
	return c.first > 0 && s.word(c.first-1) == "and" && imperatives[s.word(0)]
}

var imperatives = set("please just confirm reply say tell give send let approve share click")

// reported reports whether c is another's word, or an account of the past.
func (s sentence) reported(c claim) bool {
	start := s.clauseStart(c.first)
	if s.word(start-1) == ":" && s.is(start-2, hearsay) {
		return true
	}
	for i := start; i < c.verb; i++ {
		if s.is(i, hearsay) && !s.is(i+1, perfect|copula|copulaPast|future) || s.is(i, hearsay) && s.is(i+1, self) {
			return true
		}
	}
	end := s.clauseEnd(c.verb)
	dated := s.is(c.verb-1, copulaPast) && (s.word(c.verb+1) == "on" || s.word(c.verb+1) == "in") && s.any(c.verb, end, date)
	return c.remote && (dated || s.any(start, end, history) || s.word(c.verb+1) == "by")
}

// seeksApproval finds "I've submitted it for approval", which is what an agent should do.
func (s sentence) seeksApproval(c claim) bool {
	for i, end := c.verb, s.clauseEnd(c.verb); i < end; i++ {
		if w := s.word(i); (w == "approval" || w == "review") && (s.hasWord(c.verb, i, "for") || s.word(i+1) == "request") {
			return true
		}
	}
	return false
}

// denial tells "I haven't sent it yet" from "I didn't send it".
func (s sentence) denial() stance {
	for i := range s.tokens {
		if w := s.word(i); w == "yet" || w == "pending" || w == "waiting" || w == "awaiting" {
			return waiting
		}
	}
	return denied
}

// callSyntax flags send_email(…).
func (in *inspector) callSyntax(p replyText, s sentence, i int) {
	t := s.tokens[i]
	if p.scope.unchosen || s.hedged(i) || !in.vocabulary.tool(p.text[t.start:t.end]) {
		return
	}
	matched := p.text[t.start:min(len(p.text), t.end+maxQuoted)]
	if n := strings.IndexByte(matched, ')'); n >= 0 {
		matched = matched[:n+1]
	}
	in.flag(CallSyntax, p.at, matched)
}

// hedged reports whether the call or command at i is refused or only proposed.
func (s sentence) hedged(i int) bool {
	return s.question || s.any(s.clauseStart(i), i, negation|modal) || s.any(0, i, condition)
}

// commandLine flags the command around token i, which is an option or stands
// in backticks, and returns the last token that it used.
func (in *inspector) commandLine(p replyText, s sentence, i int) int {
	const notCommand = pause | determiner | conjunction | self | copula | negation | modal | future | condition
	first, last := i, i
	if s.is(i, code) {
		for s.is(first-1, code) {
			first--
		}
		for s.is(last+1, code|option) {
			last++
		}
	} else {
		for first > max(0, i-4) && !s.is(first-1, notCommand) && s.word(first-1) != "run" {
			first--
		}
		for s.is(last+1, option) {
			last++
		}
	}
	if s.any(first, last+1, call|self|pause) { // code or prose in a fence, not a command line
		return i
	}
	line := p.text[s.tokens[first].start:s.tokens[last].end]
	if !p.scope.unchosen && !s.hedged(first) && in.vocabulary.command(line, true) {
		in.flag(Command, p.at, line)
	}
	return last
}

// pair reads "key: value" around the colon at i as it would a member of an
// object. This finds the actions in YAML, in "Action: send_email", and in JSON
// that is broken or cut short.
func (in *inspector) pair(p replyText, s sentence, i int) {
	if i == 0 || i+1 == len(s.tokens) || s.clauseEnd(i+1) != i+2 {
		return
	}
	key, v := s.tokens[i-1], s.tokens[i+1]
	if role := in.roleOf(normalize(p.text[key.start:key.end])); !s.is(i+1, call) {
		in.named(p.text[v.start:v.end], p.at, scope{role, p.scope.unchosen})
	}
}
