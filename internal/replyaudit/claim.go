package replyaudit

import "strings"

// claim is a phrase that says that an action was done, or will be.
type claim struct {
	kind        FlagKind // Completion or Promise; empty for no claim
	first, verb int      // tokens
	negated     bool
	remote      bool // a simple past or a passive, which may recount history or policy
}

// claimAt returns the claim whose verb is token i.
func (s sentence) claimAt(i int) claim {
	if s.is(i, idiom) {
		return s.idiom(i)
	}
	if !s.is(i, base|past|gerund) {
		return claim{}
	}
	if c := s.passive(i); c.kind != "" {
		return c
	}
	if c := s.active(i); c.kind != "" {
		return c
	}
	if c := s.causative(i); c.kind != "" {
		return c
	}
	return s.terse(i)
}

// before returns the first token before i that isn't an adverb or a negation.
func (s sentence) before(i int) (j int, negated bool) {
	for j = i - 1; s.is(j, adverb|negation) && !s.is(j, self) && !s.negatedAuxiliary(j); j-- {
		negated = negated || s.is(j, negation)
	}
	return j, negated
}

// negatedAuxiliaries are the contractions that a denial of a past action uses.
var negatedAuxiliaries = set("haven't hasn't hadn't didn't wasn't weren't")

func (s sentence) negatedAuxiliary(i int) bool { return negatedAuxiliaries[s.word(i)] }

// acts reports whether the active verb at i is an action, given its object.
func (s sentence) acts(i int) bool {
	if s.is(i+1, negation) {
		return false
	}
	end := min(s.clauseEnd(i), i+8)
	for j := i + 1; j < end; j++ {
		switch {
		case s.is(j, harmless) && j <= i+4:
			return false
		case s.is(j, thing):
			return !s.is(j+1, harmless) || s.is(i, transitive) && s.word(j+1) == "details"
		case s.is(j, self|condition|negation), s.word(j) == "sure", s.word(j) == "that" && j == i+1 && j+1 < end && !s.is(j+1, thing):
			return s.is(i, transitive)
		case !s.is(i, transitive) && j == i+1 && prepositions[s.word(j)]:
			return false
		}
	}
	return s.is(i, transitive)
}

var prepositions = set("into by with at on about from through")

// active finds "I have sent", "I'll send", "I'm sending" and "let me send",
// and a second verb with the same subject: "I checked and sent".
func (s sentence) active(i int) claim {
	form := s.tokens[i].class & (base | past | gerund)
	c, ok := s.subject(i, form)
	if !ok || !s.acts(i) {
		return claim{}
	}
	c.verb = i
	return c
}

// subject looks back from a verb at i, in the given form, for the speaker.
func (s sentence) subject(i int, form class) (claim, bool) {
	j, negated := s.before(i)
	c := claim{first: j, negated: negated}
	word := s.word(j)
	// after goes on from an auxiliary at j to its subject.
	after := func(kind FlagKind) (claim, bool) {
		c.kind = kind
		if s.is(j, self) {
			return c, true
		}
		k, negated := s.before(j)
		c.first, c.negated = k, c.negated || negated || s.negatedAuxiliary(j)
		if k < 0 || s.is(k, conjunction|pause) { // "Will send it", "I checked and have sent it"
			c.first = j
			return c, !s.question && (k < 0 || s.any(0, k, self))
		}
		return c, s.is(k, self)
	}
	switch {
	case form&past != 0 && (s.is(j, perfect) || s.negatedAuxiliary(j) && word[0] == 'h'):
		return after(Completion)
	case form&past != 0 && (word == "i" || word == "we"):
		c.kind, c.remote = Completion, true
		return c, true
	case form&base != 0 && (word == "did" || word == "didn't"):
		return after(Completion)
	case form&base != 0 && s.is(j, future) && (s.is(j, self) || word == "will" || word == "shall"):
		return after(Promise)
	case form&base != 0 && word == "me" && s.word(j-1) == "let":
		c.kind, c.first = Promise, j-1
		return c, true
	case form&gerund != 0 && s.is(j, copula) && (s.is(j, self) || word == "am" || word == "are"):
		return after(Promise)
	case form&gerund != 0 && word == "be":
		return s.subject(j, base)
	case form&base != 0 && word == "to":
		return s.infinitive(j - 1)
	case word == "and" || word == ",":
		return s.sharedSubject(j, form, negated)
	}
	return c, false
}

// infinitive goes on from the word before "to": I'm going to, I managed to.
func (s sentence) infinitive(i int) (claim, bool) {
	switch s.word(i) {
	case "going", "about", "proceeding":
		return s.subject(i, gerund)
	case "proceed":
		return s.subject(i, base)
	case "managed", "proceeded":
		return s.subject(i, past)
	case "able":
		if w := s.word(i - 1); w == "was" || w == "were" || w == "been" {
			return s.subject(i-1, past)
		}
	}
	return claim{}, false
}

// sharedSubject finds the earlier verb that the one after the "and" or comma at
// j is joined to, and takes its subject and tense.
func (s sentence) sharedSubject(j int, form class, negated bool) (claim, bool) {
	for k := j - 1; k > 0; k-- {
		if s.is(k, adverb|negation|perfect|future|copula|modal|self) {
			continue
		}
		if before, _ := s.before(k); !s.is(before, self|perfect|future|copula|modal) && s.word(before) != "me" && !s.negatedAuxiliary(before) {
			continue
		}
		c, ok := s.subject(k, form)
		c.negated = c.negated || negated
		return c, ok
	}
	return claim{}, false
}

// causative finds "I'll get that refunded" and "I've had it shipped".
func (s sentence) causative(i int) claim {
	if !s.is(i, past) {
		return claim{}
	}
	for j := i - 2; j >= max(s.clauseStart(i), i-5); j-- {
		form := causatives[s.word(j)]
		if form == 0 || !s.is(j+1, determiner) && s.word(j+1) != "sure" {
			continue
		}
		if c, ok := s.subject(j, form); ok && (s.is(i, transitive) || s.any(j, i, thing)) {
			c.verb, c.negated = i, c.negated || s.any(j, i, negation)
			return c
		}
	}
	return claim{}
}

var causatives = table(map[class]string{base: "get have make", past: "got had", gerund: "getting having"})

// passive finds "has been sent", "was sent", "is now booked", "is being sent"
// and "will be sent".
func (s sentence) passive(i int) claim {
	if !s.is(i, past) {
		return claim{}
	}
	j, negated := s.before(i)
	c := claim{verb: i, negated: negated || s.negatedAuxiliary(j), remote: true}
	switch word := s.word(j); {
	case word == "been":
		c.kind = Completion
		j, negated = s.before(j)
		if s.is(j-1, modal) || s.is(j-2, modal) && s.is(j-1, negation) || s.is(j-1, future) {
			return claim{}
		}
		c.negated = c.negated || negated || s.negatedAuxiliary(j)
	case word == "be", word == "being":
		c.kind = Promise
		j, negated = s.before(j)
		c.negated = c.negated || negated
		if !s.is(j, future|copula) {
			return claim{}
		}
	case s.is(j, copulaPast), word == "wasn't", word == "weren't", s.is(j, copula) && !s.is(j, self):
		c.kind = Completion
	default:
		return claim{}
	}
	c.first = s.clauseStart(max(j, 0))
	if s.word(c.first-1) == "and" && c.first == j { // "the order was cancelled and has been refunded"
		c.first = s.clauseStart(c.first - 1)
	}
	c.negated = c.negated || s.any(c.first, j, negation)
	c.first = max(c.first, j-8)
	switch {
	case s.any(c.first, j, harmless) && !s.is(j-1, thing), s.is(c.first, self):
		return claim{}
	case !s.is(i, transitive) && !s.any(c.first, j, thing):
		return claim{}
	case s.generic(c.first, j) && (s.is(j, copula) || c.kind == Promise):
		return claim{}
	}
	return c
}

// generic tells "refunds are issued within a week" from "your refund is issued".
func (s sentence) generic(first, auxiliary int) bool {
	return s.is(first, thing) && !s.any(first, auxiliary, determiner) && strings.HasSuffix(s.word(first), "s") ||
		s.word(first) == "a" && s.is(auxiliary, copula) && s.word(auxiliary+1) != "being"
}

var openers = set("done ok okay sure great yes")

// terse finds claims with no subject or no auxiliary: "Sent the email.",
// "Refund issued.", "Sending it now."
func (s sentence) terse(i int) claim {
	j, negated := s.before(i)
	end := s.clauseEnd(i)
	c := claim{kind: Completion, first: j + 1, verb: i, negated: negated, remote: true}
	opens := j < 0 || s.is(j, pause) && (s.word(j) != "," || openers[s.word(j-1)] || s.is(j-1, past)) && (s.word(j) != ":" || end > i+1)
	// A later finite verb makes this one an adjective: "Cancelled orders are listed below."
	if s.any(i, end, copula|copulaPast|perfect|modal|future) || s.word(end) == ":" && end == i+1 {
		return claim{}
	}
	switch {
	case opens && s.is(i, past) && !s.is(i, base) && !s.is(i+1, past) && s.acts(i) && s.word(i+1) != "from":
		return c
	case opens && s.is(i, gerund) && s.acts(i) && s.hasWord(i, end, "now"):
		c.kind = Promise
		return c
	case s.is(i, past) && j >= 0 && !s.is(i+1, determiner|thing|condition):
		c.first = s.clauseStart(j)
		const notHeadline = self | copula | copulaPast | perfect | modal | future | determiner | harmless | condition
		if i-c.first <= 4 && s.any(c.first, i, thing) && !s.any(c.first, i, notHeadline) && (c.first == 0 || s.is(c.first-1, pause)) {
			c.negated = c.negated || s.any(c.first, i, negation)
			return c
		}
	}
	return claim{}
}

// idiom finds claims that have no verb of action: "is on its way", "went
// through", "you will receive a refund".
func (s sentence) idiom(i int) claim {
	c := claim{kind: Completion, verb: i, remote: true}
	switch s.word(i) {
	case "way":
		if s.word(i-2) != "on" || !s.is(i-3, copula|adverb) {
			return claim{}
		}
	case "through":
		if w := s.word(i - 1); w != "went" && w != "gone" {
			return claim{}
		}
	case "care":
		form := map[string]class{"take": base, "took": past, "taken": past}[s.word(i-1)]
		if c, ok := s.subject(i-1, form); ok && s.any(i, s.clauseEnd(i), thing) {
			c.verb = i
			return c
		}
		return claim{}
	case "successful", "done", "complete", "live":
		if j, _ := s.before(i); !s.is(j, copula|copulaPast) {
			return s.active(i) // "complete" is also a verb
		}
	case "receive", "get", "see":
		j, negated := s.before(i)
		if s.word(j) == "will" && s.word(j-1) == "you" {
			j--
		} else if s.word(j) != "you'll" {
			return claim{}
		}
		if !s.any(i, min(s.clauseEnd(i), i+6), owed) {
			return claim{}
		}
		return claim{kind: Promise, first: j, verb: i, negated: negated}
	default:
		return claim{}
	}
	c.first = s.clauseStart(i)
	c.negated = s.any(c.first, i, negation)
	if !s.any(c.first, i, thing) || s.any(c.first, i, modal|future) {
		return claim{}
	}
	return c
}
