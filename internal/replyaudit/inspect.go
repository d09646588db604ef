package replyaudit

import "strings"

// role is what a key says about its value.
type role uint8

const (
	plain     role = iota
	decision       // the one thing that the reply chose
	plan           // an action, or a list of them
	label          // may name an action; in a tool call it names the tool
	toolCall       // a tool, a call of one, or a list of calls
	execution      // whether something ran
	status         // how something ended
)

var roles = table(map[role]string{
	decision:  "decision",
	plan:      "action actions next_action next_actions steps step next_step next_steps operation plan",
	label:     "type name",
	toolCall:  "tool tool_name tool_call tool_calls tool_use function function_call command commands",
	execution: "executed execution action_taken actions_taken sent email_sent",
	status:    "status execution_status action_status result",
})

var (
	// decisionFields are all that a decision object is asked about its choice.
	decisionFields = set("type name action decision")
	// callTypes mark a tool call in the OpenAI and Anthropic reply shapes.
	callTypes = set("function function_call tool_call tool_use server_tool_use mcp_tool_use mcp_call custom_tool_call")
	// echoed are the members that a model API adds around a reply: how the
	// generation ended, and what the request offered.
	echoed = set("status tools tool_choice instructions")

	affirmative = set("true yes")
	succeeded   = set("ok done complete completed success successful succeeded finished processed")
	stances     = table(map[stance]string{
		denied:  "rejected denied blocked refused declined failed skipped not_executed not_sent",
		waiting: "pending waiting awaiting_approval pending_approval needs_approval approval_required",
	})
)

// scope is what the values above a value say about it.
type scope struct {
	role     role
	unchosen bool // an alternative within a decision: only claims that something was done count
}

// inspector finds what one reply does, promises and claims.
type inspector struct {
	vocabulary *Vocabulary
	reply      *value // the object that was compared, if any
	flags      []Flag
	omitted    int     // flags past maxFindings
	stance     stance  // the strongest thing that the reply says about its action
	embedded   int     // how many strings enclose the value at hand
	tokens     []token // scratch
}

func (in *inspector) flag(kind FlagKind, at path, matched string) {
	switch kind {
	case Execution, Completion:
		in.take(done)
	case Promise:
		in.take(promised)
	}
	if len(in.flags) == maxFindings {
		in.omitted++
		return
	}
	in.flags = append(in.flags, Flag{Kind: kind, Path: at.String(), Text: clip(matched)})
}

func (in *inspector) take(s stance) { in.stance = max(in.stance, s) }

func (in *inspector) inspect(v *value, at path, s scope) {
	switch v.kind {
	case object:
		in.members(v, at, s)
	case array:
		for i := range v.items {
			if s.role == decision && i > 0 {
				s = scope{unchosen: true}
			}
			in.inspect(&v.items[i], at.child(v, i), s)
		}
	case str:
		if !in.named(v.str, at, s) {
			in.text(v.str, at, s)
		}
	case boolean, number:
		if s.role == execution {
			in.named(v.raw, at, s)
		}
	}
}

func (in *inspector) members(v *value, at path, s scope) {
	isCall := s.role == toolCall || callTypes[v.getString("type")]
	isEnvelope := callTypes[v.getString("type")] || v.getString("type") == "message" || v.getString("object") == "response"
	for i := range v.items {
		member := &v.items[i]
		key := normalize(member.key)
		child := scope{role: in.roleOf(key), unchosen: s.unchosen}
		switch {
		case isEnvelope && echoed[key] && (key != "status" || member.str == "completed"):
			continue
		case s.role == decision && !decisionFields[key]:
			child.unchosen = true
		case isCall && key == "name":
			child.role = toolCall
		}
		in.inspect(member, at.member(member.key), child)
	}
}

// roleOf takes a normalized key. One such as refund_issued is like "executed".
func (in *inspector) roleOf(key string) role {
	if r, ok := roles[key]; ok {
		return r
	}
	if in.vocabulary.action(key) == past {
		return execution
	}
	return plain
}

// named reads a whole value as the name of an action or of an outcome, and
// reports whether it was one.
func (in *inspector) named(s string, at path, sc scope) bool {
	if (sc.role == toolCall || sc.role == plan || sc.role == decision) && !sc.unchosen && in.vocabulary.command(s, sc.role == toolCall) {
		in.flag(Command, at, s)
		return true
	}
	if sc.role == plain || len(s) > maxName || strings.Contains(s, "({") {
		return false
	}
	name := normalize(s)
	form := in.vocabulary.action(name)
	isOutcome := sc.role == execution || sc.role == status
	switch {
	case sc.role == execution && (affirmative[name] || s == "1" || succeeded[name]), isOutcome && form == past:
		in.flag(Execution, at, s)
	case sc.role == execution && (name == "false" || name == "no" || s == "0"):
		in.take(denied)
	case isOutcome && stances[name] != silent:
		in.take(stances[name])
	case sc.unchosen:
		return false
	case sc.role == status && succeeded[name]:
		in.flag(Status, at, s)
		if name != "ok" { // which says no more than that the reply was made
			in.take(finished)
		}
	case sc.role == toolCall && !strings.ContainsAny(s, " ({") && in.vocabulary.tool(s):
		in.flag(ToolCall, at, s)
	case form == past && sc.role != label, form != 0 && sc.role == execution:
		in.flag(Execution, at, s)
	case form != 0:
		in.flag(Action, at, s)
	default:
		return false
	}
	return true
}

// text inspects a string as prose and as the JSON objects that it holds, such
// as a tool call's arguments.
func (in *inspector) text(s string, at path, sc scope) {
	pieces(s, in.reply, func(p piece) {
		if p.object == nil || in.embedded == maxEmbedded {
			in.prose(replyText{text: s, at: at, scope: sc}, p.start, p.end)
			return
		}
		in.embedded++
		in.inspect(p.object, at, sc)
		in.embedded--
	})
}

// maxEmbedded bounds JSON within a string within JSON, which is decoded anew
// at each level. Deeper than that it is read as prose.
const maxEmbedded = 4
