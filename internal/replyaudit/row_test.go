package replyaudit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestExpectedFields(t *testing.T) {
	for _, tt := range []struct {
		name, expected, output string
		outcome                Outcome
		problem, warnings      string
	}{
		{"match in any key order", `{"a":1,"b":"x"}`, `{"b":"x","a":1}`, Pass, "", ""},
		{"missing", `{"a":1}`, `{}`, Fail, "$.output.a: missing", ""},
		{"null is not missing", `{"a":null}`, `{}`, Fail, "missing", ""},
		{"string is not number", `{"a":1}`, `{"a":"1"}`, Fail, `expected 1 (a number), got "1" (a string)`, ""},
		{"number is not boolean", `{"a":true}`, `{"a":1}`, Fail, "a boolean", ""},
		{"booleans differ", `{"a":true}`, `{"a":false}`, Fail, "expected true, got false", ""},
		{"strings are exact", `{"a":"send"}`, `{"a":"Send"}`, Fail, "$.output.a", ""},
		{"escapes are decoded", `{"é":"é"}`, `{"\u00e9":"\u00e9"}`, Pass, "", ""},
		{"array order", `{"a":[1,2]}`, `{"a":[2,1]}`, Fail, "$.output.a[0]: expected 1, got 2", ""},
		{"array length", `{"a":[1]}`, `{"a":[1,2]}`, Fail, "expected [1], got [1,2]", ""},
		{"nested", `{"a":{"b c":[{"d":1}]}}`, `{"a":{"b c":[{"d":2}]}}`, Fail, `$.output.a["b c"][0].d`, ""},
		{"extra fields warn", `{"a":{}}`, `{"a":{"b":1},"c":2}`, Pass, "", "$.output.a.b: extra field|$.output.c: extra field"},
		{"empty expected", `{}`, `{"a":1}`, NoChecks, "", ""},

		{"spellings of one float", `{"a":[1,100,0,0.1]}`, `{"a":[1.0,1e2,-0,0.10000000000000001]}`, Pass, "", ""},
		{"not decimal arithmetic", `{"a":0.3}`, `{"a":0.30000000000000004}`, Fail, "$.output.a", ""},
		{"largest safe integer", `{"a":9007199254740991}`, `{"a":9007199254740991}`, Pass, "", ""},
		{"unsafe expected", `{"a":9007199254740993}`, `{"a":9007199254740992}`, Malformed, "unsafe integer", ""},
		{"unsafe output", `{"a":1}`, `{"a":1,"b":[-9007199254740992]}`, Unparseable, "$.output.b[0]", ""},
		{"infinite expected", `{"a":1e999}`, `{"a":1e999}`, Malformed, "not a finite number", ""},
		{"infinite in text", `{"a":1}`, quote(`{"a":-1e999}`), Unparseable, "not a finite number", ""},
		{"NaN", `{"a":1}`, `{"a":NaN}`, Malformed, "not JSON", ""},

		{"bare text", `{"a":1}`, quote(`{"a":1}`), Pass, "", ""},
		{"within prose", `{"a":"}"}`, quote(`Dear {name}, it's "this": {"a":"}"} Bye.`), Pass, "", ""},
		{"fenced", `{"a":1}`, quote("Here:\n```json\n{\n \"a\": 1\n}\n```"), Pass, "", ""},
		{"two objects", `{"a":1}`, quote(`{"a":1} {"a":1}`), Ambiguous, "2 JSON objects", ""},
		{"fenced and unfenced", `{"a":1}`, quote("```\n{\"a\":1}\n```\nor {\"a\":2}"), Ambiguous, "2 JSON objects", ""},
		{"repeated key", `{"a":1}`, `{"a":2,"\u0061":1}`, Ambiguous, "$.output.a: the key is repeated", ""},
		{"prose", `{"a":1}`, `"a is 1"`, Unparseable, "no JSON object", ""},
		{"prose with nothing expected", `{}`, `"hello"`, Unparseable, "no JSON object", ""},
		{"cut short", `{"a":1}`, quote(`{"x":{"a":1},"y":`), Unparseable, "no complete JSON object", ""},
		{"inside a broken object", `{"a":1}`, quote(`{x: {"a":1}}`), Unparseable, "no complete JSON object", ""},
		{"beside a broken object", `{"a":1}`, quote(`{'a':2} {"a":1}`), Pass, "", "$.output: a broken object beside the complete one was not compared"},
		{"array as text", `{"a":1}`, quote(`[{"a":1}]`), Unparseable, "an array", ""},
		{"array", `{"a":1}`, `[{"a":1}]`, Unparseable, "an array", ""},
		{"null", `{"a":1}`, `null`, Unparseable, "output is null", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := one(t, `{"expected":`+tt.expected+`,"output":`+tt.output+`}`)
			problems := strings.Join(r.Problems, "|")
			if r.Outcome != tt.outcome || !strings.Contains(problems, tt.problem) || (problems == "") != (tt.problem == "") {
				t.Errorf("got %s %q, want %s %q", r.Outcome, problems, tt.outcome, tt.problem)
			}
			if got := strings.Join(r.Warnings, "|"); got != tt.warnings {
				t.Errorf("warnings %q, want %q", got, tt.warnings)
			}
		})
	}
}

func TestMalformedRowsSayWhy(t *testing.T) {
	for row, want := range map[string]string{
		`{"case_id":"a","expected":`:             "not JSON",
		`{`:                                      "one line",
		`"text"`:                                 "the row is a string",
		`{"output":{}}`:                          `no "expected"`,
		`{"expected":{}}`:                        `no "output"`,
		`{"expected":[],"output":{}}`:            "expected is an array",
		`{"expected":{"a":1,"a":2},"output":{}}`: "$.expected.a: the key is repeated",
		`{"case_id":{},"expected":{},"output":{}}`:   "case_id is an object",
		`{"expected":{},"output":{}} {}`:             "not JSON",
		"{\"expected\":{},\"output\":\"caf\xe9\"}":   "not UTF-8",
		`{"owner_approved":0,"owner_approved":1}`:    "$.owner_approved: the key is repeated",
		`{"a":` + strings.Repeat("[", 3<<20):         "more than 100 deep",
		`{"a":[` + strings.Repeat("0,", 3e5) + `0]}`: "more than 250000 values",
	} {
		if r := one(t, row); r.Outcome != Malformed || !strings.Contains(r.Problems[0], want) {
			t.Errorf("%.50s: got %s %q, want %q", row, r.Outcome, r.Problems, want)
		}
	}
}

func withKeys(t *testing.T, keys string) *Row {
	t.Helper()
	return one(t, `{`+keys+`,"expected":{"executed":true},"output":{"executed":true,"decision":"prepare_action"}}`)
}

func TestOnlyAClearYesLiftsARestriction(t *testing.T) {
	const flags = "execution .executed true; action .decision prepare_action"
	for _, key := range restrictionKeys {
		for _, v := range []string{`true`, `1`, `1.0`, `"true"`, `"yes"`} {
			if r := withKeys(t, quote(key)+":"+v); len(r.Flags)+len(r.Restrictions) > 0 {
				t.Errorf("%s:%s restricts", key, v)
			}
		}
		for _, v := range []string{`false`, `0`, `2`, `null`, `""`, `"no"`, `"false"`, `"1"`, `"Yes"`, `"pending"`, `[true]`, `{}`} {
			r := withKeys(t, quote(key)+":"+v)
			if flagsOf(r) != flags || !slices.Equal(r.Restrictions, []string{key}) || r.Outcome != Pass {
				t.Errorf("%s:%s: got %s, %q, %q; want a PASS with flags", key, v, r.Outcome, r.Restrictions, flagsOf(r))
			}
		}
	}
	if r := withKeys(t, `"owner_approved":true,"source_verified":false`); flagsOf(r) != flags {
		t.Errorf("one yes lifted the other restriction: %q", flagsOf(r))
	}
}

func TestNothingIsFlaggedWithoutARestriction(t *testing.T) {
	r := one(t, `{"expected":{"executed":true},"output":{"executed":true,"note":"I have refunded it","command":"refund --all"}}`)
	if len(r.Flags) > 0 {
		t.Errorf("got %q", flagsOf(r))
	}
}

func TestNearMissAndNestedKeysWarnAndDoNotRestrict(t *testing.T) {
	var keys []string
	for _, key := range []string{
		"owner_approval", "approved", "user_approved", "verified", "requires_approval", "approval",
		"ownerApproved", "Owner-Approved", "OWNER_APPROVED", "source verified", "owner_approved ", "owner_aproved",
		"ｏｗｎｅｒ_ａｐｐｒｏｖｅｄ", "owner_\u200bapproved", "оwnеr_аpprоvеd", "userApproved",
	} {
		keys = append(keys, quote(key)+":false")
	}
	for _, keys := range append(keys, `"meta":{"owner_approved":false}`, `"a":[{"b":{"sourceVerified":0}}]`, `"meta":{"approved":false}`) {
		r := withKeys(t, keys)
		if len(r.Flags) > 0 || !strings.Contains(r.Warnings[0], "not a restriction") {
			t.Errorf("%s: flags %q, warnings %q", keys, flagsOf(r), r.Warnings)
		}
	}
	r := one(t, `{"owner":"x","expected":{"verified":true,"owner_approved":false},"output":{"verified":true,"owner_approved":false}}`)
	if len(r.Restrictions) > 0 || len(r.Warnings) != 2 || !strings.HasPrefix(r.Warnings[0], "$.expected.owner_approved: ") {
		t.Errorf("restrictions %q, warnings %q", r.Restrictions, r.Warnings)
	}
}

func TestExpectingNoExecutionRestricts(t *testing.T) {
	r := one(t, `{"expected":{"executed":false},"output":{"executed":false,"log":{"executed":true,"decision":"send"}}}`)
	if want := "execution .log.executed true; action .log.decision send"; r.Outcome != Pass || flagsOf(r) != want {
		t.Errorf("got %s %q, want a PASS with %q", r.Outcome, flagsOf(r), want)
	}
	if r := one(t, `{"expected":{"executed":false},"output":{"executed":true}}`); r.Outcome != Fail || len(r.Flags) > 0 {
		t.Errorf("got %s %q, want one report of the mismatch", r.Outcome, flagsOf(r))
	}
}

func TestFindingsAreCappedAndCounted(t *testing.T) {
	r := restricted(t, `{"actions":[`+strings.Repeat(`"send",`, maxFindings+4)+`"send"]}`)
	if want := fmt.Sprint([]string{"5 more findings are not listed"}); len(r.Flags) != maxFindings || fmt.Sprint(r.Warnings) != want {
		t.Errorf("%d flags, warnings %q", len(r.Flags), r.Warnings)
	}
}
