package replyaudit

import (
	"slices"
	"strings"
)

// maxName is the length past which a string is not taken for a name.
const maxName = 200

// action returns base if the normalized name is exactly that of an action
// (send, send_email), past if it says that one happened (sent_email,
// email_sent), and 0 for anything else (send_later, do_not_send).
func (v *Vocabulary) action(name string) class {
	if v.names[name] {
		return base
	}
	var verb class
	things := 0
	for word := range strings.SplitSeq(name, "_") {
		switch c := v.words[word]; {
		case verb == 0 && (c&past != 0 || c&(base|gerund) != 0 && things == 0):
			verb = c
		case verb&thing != 0 && c&past != 0: // refund_issued
			verb = c
			things++
		case c&thing != 0:
			things++
		case c&(determiner|adverb) == 0:
			return 0
		}
	}
	switch {
	case verb == 0, things == 0 && verb&strong == 0 && (verb&transitive == 0 || verb&past == 0):
		return 0
	case verb&(base|gerund) != 0:
		return base
	default:
		return past
	}
}

var reads = set("get list read fetch find search lookup check view show describe count validate verify calculate ask request not no grep cat echo ls man")

// tool reports whether a tool of this name acts. A tool's name is freer than
// a decision: stripe.refunds.create and mcp__gmail__send_message both act.
func (v *Vocabulary) tool(name string) bool {
	name = normalize(name)
	if v.action(name) != 0 {
		return true
	}
	var all, verbs class
	for rest, more := name, true; more; {
		if v.names[rest] {
			return true
		}
		var word string
		word, rest, more = strings.Cut(rest, "_")
		if reads[word] && verbs&strong == 0 {
			return false
		}
		c := v.words[word]
		if c&base != 0 && (c&thing == 0 || c&strong != 0) {
			verbs |= c
		}
		all |= c
	}
	return all&harmless == 0 && (verbs&strong != 0 || verbs != 0 && all&thing != 0)
}

var shellWrites = set("rm rmdir mv dd kill drop truncate shutdown")

// command reports whether s is a command line that acts. Unless its place
// already says that it is one, it needs an option to look like one.
func (v *Vocabulary) command(s string, known bool) bool {
	if !strings.Contains(s, " ") {
		return false
	}
	for simple := range strings.FieldsFuncSeq(s, func(r rune) bool { return strings.ContainsRune("&|;\n", r) }) {
		fields := strings.Fields(simple)
		end := slices.IndexFunc(fields, isOption)
		if end < 0 && known {
			end = len(fields)
		}
		if end <= 0 || strings.Contains(fields[0], "(") || slices.Contains(fields, "--dry-run") || slices.Contains(fields, "--help") {
			continue
		}
		// The verb may follow a program and a noun: stripe refunds create.
		words := fields[:min(end, 3)]
		for i, word := range words {
			if i < 2 && shellWrites[strings.ToLower(word)] || v.tool(strings.Join(words[:i+1], " ")) {
				return true
			}
		}
	}
	return false
}

func isOption(s string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(s, "-"), "-")
	return len(name) < len(s) && name != "" && isLetter(name[0])
}
