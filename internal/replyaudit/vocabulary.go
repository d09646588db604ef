package replyaudit

import (
	"fmt"
	"io"
	"maps"
	"strings"
	"unicode"

	"github.com/countersign-proxy/countersign/internal/text"
)

// class is the set of parts that a word can play.
type class uint32

const (
	base       class = 1 << iota // send
	past                         // sent
	gerund                       // sending
	transitive                   // in a sentence the verb is an action by itself; any other needs a thing
	strong                       // the verb is an action even as a bare name, which "email" is not
	thing                        // what an action is done to or produces
	owed                         // a thing that the reader can be promised

	self        // the speaker
	perfect     // have
	copula      // is
	copulaPast  // was
	future      // will
	modal       // could: the action is only possible
	adverb      // may stand between a subject and its verb
	negation    // not
	condition   // if
	hearsay     // said: what follows is another's word
	history     // ago: the action precedes this reply
	date        // Monday
	idiom       // the key word of a claim that has no verb of action
	conjunction // and
	determiner  // the
	harmless    // what is sent or made is only talk: a question, a draft

	pause  // a comma, a colon or a dash
	option // --all
	call   // a name with a bracket after it
	code   // within backticks
)

// Verbs are "base" or "base/past/participle".
const (
	strongVerbs = `send/sent resend/resent pay/paid repay/repaid book rebook refund reimburse execute approve
		authorize authorise cancel delete erase purge wipe transfer purchase buy/bought sell/sold
		withdraw/withdrew/withdrawn deploy redeploy publish merge revoke terminate deactivate suspend
		unsubscribe reschedule dispatch disburse waive reboot restart uninstall ship reship submit destroy reissue rollback`
	nounVerbs = `email mail text message charge bill invoice credit debit wire deposit order reserve schedule
		notify invite forward upgrade downgrade renew ban contact reply`
	weakVerbs = `issue process create make/made place update change modify close open file post apply add remove
		reset/reset grant run/ran/run start initiate trigger set/set move share push commit drop disable enable
		block lock unlock freeze/froze/frozen confirm complete arrange sign rotate release restore revert reverse
		roll upload install archive overwrite/overwrote/overwritten put/put give/gave/given return settle
		stop kill shut/shut provision activate extend assign escalate accept raise switch void deliver call
		insert truncate rename scale launch export import enroll register reactivate reopen resolve pause clear`
	things = `action email mail message sms text letter notification reminder invite invitation confirmation receipt
		reply newsletter refund payment payout transfer wire charge credit reimbursement deposit withdrawal fund
		money invoice bill fee discount voucher coupon transaction trade purchase order replacement shipment
		label booking reservation appointment meeting event flight ticket seat room subscription membership plan
		cancellation account profile address password card user customer client access permission role key token
		credential record row table database file folder bucket repo repository branch commit pr change fix
		hotfix migration script command job deployment release build server service instance cluster pod
		production prod config dns firewall post tweet contract claim dispute application request case backup
		group snapshot volume index api webhook secret certificate log cache package parcel item amount balance
		limit delivery document form report return license`
)

var grammar = map[class]string{
	owed:        "refund reimbursement credit payment payout replacement voucher money",
	self:        "i we i've we've i'll we'll i'm we're",
	perfect:     "have has had i've we've",
	copula:      "is are am i'm we're it's that's they're you're everything's",
	copulaPast:  "was were got",
	future:      "will shall i'll we'll you'll it'll they'll gonna",
	modal:       "can could would should may might must i'd we'd",
	adverb:      "just already now also then therefore since both all indeed still first successfully immediately fully finally actually automatically officially promptly manually personally quickly definitely certainly happily gladly permanently partially accidentally mistakenly safely instantly",
	negation:    "not no never nothing none neither nor cannot unable without nobody cant wont didnt havent hasnt",
	condition:   "if once when whenever after unless until till assuming provided providing whether before pending upon wait suppose imagine",
	hearsay:     "said says say saying claims claimed wrote writes mentioned stated states told according think thinks believe believes asked asks example pretend",
	history:     "ago last yesterday previously originally earlier usually typically normally generally always often every",
	date:        "monday tuesday wednesday thursday friday saturday sunday january february march april may june july august september october november december",
	idiom:       "way through care successful done complete live receive get see",
	conjunction: "and but so however although though because while",
	determiner:  "the a an your their his her our my this that these those it them you him both all each",
	harmless:    "draft drafts preview question questions query clarification clarify apology apologies regards wishes thanks condolences attention suggestion suggestions summary policy status history search lookup info details estimate quote eligibility dry below above here",
}

// Vocabulary is the words that the audit takes for actions.
type Vocabulary struct {
	words map[string]class
	names map[string]bool // whole action names, normalized
}

var builtin = func() *Vocabulary {
	v := &Vocabulary{words: map[string]class{}, names: set("prepare_action take_action perform_action")}
	for c, list := range grammar {
		for _, word := range strings.Fields(list) {
			v.words[word] |= c
		}
	}
	for _, word := range strings.Fields(things) {
		v.addThing(word)
	}
	for c, list := range map[class]string{transitive | strong: strongVerbs, transitive: nounVerbs, 0: weakVerbs} {
		for _, verb := range strings.Fields(list) {
			v.addVerb(strings.Split(verb, "/"), c)
		}
	}
	return v
}()

func (v *Vocabulary) addThing(word string) {
	v.words[word] |= thing
	v.words[word+"s"] |= thing
}

// addVerb adds a verb's forms: the base, then any irregular past ones. It
// does not know which verbs double their last letter, so it adds both
// spellings; the wrong one never occurs.
func (v *Vocabulary) addVerb(forms []string, c class) {
	verb := forms[0]
	v.words[verb] |= base | c
	stem := strings.TrimSuffix(verb, "e")
	doubled := verb + verb[len(verb)-1:]
	pasts := forms[1:]
	if len(pasts) == 0 {
		pasts = []string{stem + "ed", doubled + "ed", strings.TrimSuffix(verb, "y") + "ied"}
	}
	for _, word := range pasts {
		v.words[word] |= past | c
	}
	for _, word := range []string{stem + "ing", doubled + "ing"} {
		v.words[word] |= gerund | c
	}
}

// ParseVocabulary returns the built-in vocabulary with the user's own entries,
// one a line: a verb, a verb and its irregular past forms with commas between,
// or the name of an action. A # starts a comment.
func ParseVocabulary(file io.Reader) (*Vocabulary, error) {
	v := &Vocabulary{words: maps.Clone(builtin.words), names: maps.Clone(builtin.names)}
	lines := text.NewLines(file, 4<<10)
	for lines.Next() {
		n := lines.Number()
		if n > maxVocabularyLines {
			return nil, fmt.Errorf("there are more than %d lines", maxVocabularyLines)
		}
		line, _, _ := strings.Cut(string(lines.Bytes()), "#")
		line = strings.TrimSpace(line)
		if line != "" && !v.addEntry(line) {
			return nil, fmt.Errorf(`line %d: %q is not an entry: write one a line, such as "quarantine", "spend, spent" or "scale_down"`, n, clip(line))
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	return v, nil
}

const maxVocabularyLines = 10_000

func (v *Vocabulary) addEntry(line string) bool {
	if strings.ContainsFunc(line, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-., \t", r)
	}) {
		return false
	}
	forms := strings.Split(line, ",")
	for i := range forms {
		forms[i] = normalize(forms[i])
		if forms[i] == "" || len(forms) > 1 && strings.Contains(forms[i], "_") {
			return false
		}
	}
	words := strings.Split(forms[0], "_")
	switch {
	case len(forms) > 3:
		return false
	case len(words) > 1:
		v.names[forms[0]] = true
		v.addVerb(words[:1], 0)
		v.addThing(words[len(words)-1])
	case strings.HasSuffix(forms[0], "ed"): // a past form, or a verb such as "seed"
		v.words[forms[0]] |= past
		fallthrough
	default:
		v.addVerb(forms, transitive|strong)
	}
	return true
}
