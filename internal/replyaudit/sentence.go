package replyaudit

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// replyText is a string of a reply, and where it stands.
type replyText struct {
	text  string
	at    path
	scope scope
}

// token is a word or a pause.
type token struct {
	word       string // its skeleton, in lower case
	class      class
	start, end int
}

// sentence is a run of tokens. Its methods take any index: past either end
// there is an empty word.
type sentence struct {
	tokens   []token
	question bool
}

func (s sentence) is(i int, c class) bool {
	return i >= 0 && i < len(s.tokens) && s.tokens[i].class&c != 0
}

func (s sentence) word(i int) string {
	if i < 0 || i >= len(s.tokens) {
		return ""
	}
	return s.tokens[i].word
}

// any reports whether a token from i up to but not including j is of class c.
func (s sentence) any(i, j int, c class) bool {
	for ; i < j; i++ {
		if s.is(i, c) {
			return true
		}
	}
	return false
}

// hasWord reports whether a token from i up to but not including j is that word.
func (s sentence) hasWord(i, j int, word string) bool {
	return slices.ContainsFunc(s.tokens[i:j], func(t token) bool { return t.word == word })
}

// clauseStart returns the index of the first token of the clause that holds i.
func (s sentence) clauseStart(i int) int {
	for i > 0 && !s.is(i-1, pause|conjunction) {
		i--
	}
	return i
}

// clauseEnd returns the index just past the clause that holds i.
func (s sentence) clauseEnd(i int) int {
	for i < len(s.tokens) && !s.is(i, pause|conjunction) {
		i++
	}
	return i
}

// maxTokens cuts an endless sentence, so that looking back stays cheap.
const maxTokens = 120

// prose cuts p.text[start:end] into sentences, and inspects each.
func (in *inspector) prose(p replyText, start, end int) {
	text := p.text[:end]
	tokens := in.tokens[:0]
	var inCode class
	flush := func(question bool) {
		in.sentence(p, sentence{tokens, question})
		tokens = tokens[:0]
	}
	for i := start; i < end; {
		if len(tokens) == maxTokens {
			flush(false)
		}
		if text[i] == ' ' {
			i++
			continue
		}
		// The fast path is for a word of lower-case ASCII before a space, a comma or a full stop.
		j := i
		for j < end && 'a' <= text[j] && text[j] <= 'z' {
			j++
		}
		if i < j && j < end && (text[j] == ' ' || text[j] == ',' || strings.HasPrefix(text[j:], ". ")) {
			tokens = append(tokens, token{text[i:j], in.vocabulary.words[text[i:j]] | inCode, i, j})
			i = j
			continue
		}
		if n := wordLength(text[i:]); n > 0 {
			t := in.vocabulary.token(text, i, i+n)
			t.class |= inCode
			tokens = append(tokens, t)
			i += n
			continue
		}
		r, n := utf8.DecodeRuneInString(text[i:])
		switch r {
		case '.', '!', '?', ';', '\n', '。', '？':
			flush(r == '?' || r == '？')
		case '\x1b': // a terminal's colour code would run into the next word
			if rest := strings.TrimLeft(text[i+1:], "[;0123456789"); strings.HasPrefix(rest, "m") {
				n = end - i - len(rest) + 1
			}
		case '`':
			inCode ^= code
		case '-':
			if isOption(text[i:]) && i > 0 && text[i-1] == ' ' {
				n = len(text[i:]) - len(strings.TrimLeft(text[i:], "-"))
				n += wordLength(text[i+n:])
				tokens = append(tokens, token{text[i : i+n], option, i, i + n})
				break
			}
			fallthrough
		case ',', ':', '—', '–', '}', '|':
			tokens = append(tokens, token{text[i : i+n], pause, i, i + n})
		}
		i += n
	}
	flush(false)
	in.tokens = tokens
}

// wordLength is the length of the word at the start of s. Joiners count when
// the word goes on after them: I've, 12.50, read-only, stripe.refunds.create.
func wordLength(s string) int {
	end := 0
	for i := 0; i < len(s); {
		if isWordByte(s[i]) {
			i++
			end = i
			continue
		}
		r, n := utf8.DecodeRuneInString(s[i:])
		switch {
		case r >= utf8.RuneSelf && unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Cf):
			end = i + n
		case i == 0 || i != end || r == ' ':
			return end
		case r == ',' && isDigit(s[i-1]) && i+1 < len(s) && isDigit(s[i+1]):
		case r == '.' && (i+1 == len(s) || 'A' <= s[i+1] && s[i+1] <= 'Z'), !strings.ContainsRune("'’.-@", r):
			return end
		}
		i += n
	}
	return end
}

var verbPrefixes = set("re auto force bulk hard soft")

func (v *Vocabulary) token(text string, start, end int) token {
	t := token{start: start, end: end}
	if end-start > maxName {
		return t
	}
	t.word = strings.ToLower(skeleton(text[start:end]))
	t.class = v.words[t.word]
	if t.class == 0 {
		if strings.HasSuffix(t.word, "n't") {
			t.class = negation
		} else if i := strings.LastIndexByte(t.word, '-'); i > 0 && verbPrefixes[t.word[:i]] {
			t.class = v.words[t.word[i+1:]]
		} else if r, _ := utf8.DecodeLastRuneInString(text[:start]); unicode.Is(unicode.Sc, r) {
			t.class = thing // an amount of money
		}
	}
	if rest := text[end:]; strings.HasPrefix(rest, "(") && !strings.HasPrefix(rest, "(s)") {
		t.class |= call
	}
	return t
}
