package policy_test

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/policy"
)

// What a condition came to, seen through a policy that denies if it holds and
// otherwise falls to an allow.
const (
	yes       = evidence.Deny
	no        = evidence.Allow
	failed    = policy.Failed
	ambiguous = policy.Ambiguous
)

type fataler interface{ Fatal(...any) }

func compile(t fataler, mcp bool, tools ...policy.Tool) *policy.Policy {
	p, err := policy.Compile(policy.Config{Tools: tools}, mcp, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func post(name, path string, rules ...policy.Rule) policy.Tool {
	return policy.Tool{Name: name, Methods: []string{"POST"}, Path: path, Rules: rules}
}

func evaluate(t fataler, condition string, in policy.Input) policy.Verdict {
	p := compile(t, false, post("refund", "/", policy.Rule{Effect: yes, If: condition}, policy.Rule{Effect: no}))
	in.Tool, in.Agent = p.Match("POST", "/"), "bot"
	return p.Judge(in)
}

func body(json string) policy.Input {
	return policy.Input{ContentType: "application/json", Args: []byte(json)}
}

func TestConditionsOnArguments(t *testing.T) {
	for _, c := range []struct {
		condition, body string
		want            evidence.Effect
	}{
		// Numbers are exact, however they are spelled.
		{`args.n > 9007199254740992`, `{"n":9007199254740993}`, yes},
		{`args.n > 9007199254740992`, `{"n":9007199254740992}`, no},
		{`args.n == 9007199254740992`, `{"n":9007199254740993.0}`, no},
		{`args.n > 9007199254740992.0`, `{"n":9007199254740993}`, yes},
		{`args.n == 18446744073709551615u`, `{"n":18446744073709551615}`, yes},
		{`args.n > 18446744073709551615u`, `{"n":18446744073709551616}`, yes},
		{`args.a == args.b`, `{"a":100000000000000000000000001,"b":100000000000000000000000000}`, no},
		{`args.n > 20`, `{"n":20.00000000000000000001}`, yes},
		{`args.n == 20`, `{"n":2e1}`, yes},
		{`args.n in [10, 20]`, `{"n":20.0}`, yes},
		{`args.n == 19.99`, `{"n":19.990}`, yes},
		{`args.n < 0`, `{"n":-0}`, no},
		{`args.n < 0`, `{"n":-1e-400}`, yes},
		{`args.price * args.count == 0.3`, `{"price":0.1,"count":3}`, yes},
		{`args.n + 1 > 0`, `{"n":9223372036854775807}`, yes},
		{`args.n / 100 > 10`, `{"n":1050}`, yes},
		{`-args.n > 1 && int(args.n) == -2 && string(args.n) == "-2.5"`, `{"n":-2.5}`, yes},
		{`args.n % 2 == 0`, `{"n":4.0}`, yes},
		{`args.n / args.d > 1`, `{"n":1,"d":0}`, failed},
		{`args.n > 1`, `{"n":1e999999999}`, failed},
		{`args.n > 1`, `{"n":` + strings.Repeat("9", 101) + `}`, failed},
		{`double(args.n) > 1`, `{"n":"NaN"}`, failed},
		{`double(args.n) > 19.98`, `{"n":"19.99"}`, yes},
		{`args.l.exists(n, n > 1)`, `{"l":[0,1e999]}`, failed},

		// A missing field or a wrong type never counts as false.
		{`args.n > 10`, `{}`, failed},
		{`args.n > 10`, `{"n":"11"}`, failed},
		{`args.n > 10`, `{"n":null}`, failed},
		{`args.n > 10`, `{"n":[11]}`, failed},
		{`args.n > 10`, `[{"n":11}]`, failed},
		{`args.n > 10`, `"n"`, failed},
		{`args.n == 5`, `{"n":"5"}`, failed},
		{`args.n != 5`, `{"n":"5"}`, failed},
		{`args.force == true`, `{"force":"true"}`, failed},
		{`args.force == true`, `{"force":null}`, failed},
		{`args.force`, `{"force":1}`, failed},
		{`!args.force`, `{"force":0}`, failed},
		{`args.to in ["a", "b"]`, `{"to":["a"]}`, failed},
		{`args.to in {"a": 1}`, `{"to":["a"]}`, failed},
		{`"admin" in args.roles`, `{"roles":"admin"}`, failed},
		{`"admin" in args.roles`, `{"roles":[["admin"]]}`, failed},
		{`"admin" in args.roles + ["x"]`, `{"roles":[["admin"]]}`, failed},
		{`args.l == [1, 2]`, `{"l":[1,"2"]}`, failed},
		{`args.s.startsWith("a")`, `{"s":1}`, failed},
		{`args.s.matches("^a")`, `{"s":["a"]}`, failed},
		{`has(args.options.force)`, `{"options":"force"}`, failed},
		{`has(args.options.force)`, `{"options":null}`, failed},
		{`has(args.force)`, `[{"force":true}]`, failed},
		{`args.?n.orValue(0) > 10`, `{"n":"11"}`, failed},
		{`args.?n == optional.of(5)`, `{"n":"5"}`, failed},
		{`args.l.exists(i, i.n > 10)`, `{"l":[{"n":1},{}]}`, failed},
		{`args.l[2] == 1`, `{"l":[1]}`, failed},

		// What a policy's author writes on purpose works.
		{`has(args.n) && args.n > 10`, `{}`, no},
		{`args.?n.orValue(0) > 10`, `{}`, no},
		{`args.n == null`, `{"n":null}`, yes},
		{`args.n != null`, `{"n":{}}`, yes},
		{`args.n == args.m`, `{"n":null,"m":null}`, yes},
		{`type(args.n) == string`, `{"n":5}`, no},
		{`type(args.l) == list && type(args) == map`, `{"l":[]}`, yes},
		{`args.to == "é\n"`, `{"t\u006f":"\u00e9\n"}`, yes},
		{`args.sql.contains(";")`, `{"sql":"\ud800\u003b"}`, yes}, // half a surrogate pair hides nothing after it
		{`args["a.b*"] == 1 && args["@this"] == 2`, `{"a":{"b":0},"a.b*":1,"@this":2}`, yes},
		{`args.to.lowerAscii().endsWith("@example.com")`, `{"to":"A@Example.com"}`, yes},
		{`args.to.split("@")[1] in ["example.com"]`, `{"to":"a@example.com"}`, yes},
		{`args.l.join(",") == "a,b"`, `{"l":["a","b"]}`, yes},
		{`args.l.all(i, i.n <= args.max)`, ` {"l":[{"n":1},{"n":2.5}],"max":3} `, yes},
		{`size(args.l.filter(n, n > 1).map(n, n * 2)) == 2`, `{"l":[1,2,3]}`, yes},
		{`args.exists(key, !(key in ["a", "b"]))`, `{"a":1,"c":2}`, yes},
		{`args == {"a": [1, {"b": 2.5}]}`, `{"a":[1.0,{"b":2.50}]}`, yes},
		{`"a" in args && size(args) == 1 && args[0 == 0 ? "a" : "b"]`, `{"a":true}`, yes},
		{`args[0].n == 1`, `[{"n":1}]`, yes},
		{`timestamp(args.at) - timestamp("2030-01-01T00:00:00Z") > duration("1h")`, `{"at":"2030-01-02T00:00:00Z"}`, yes},
		{`agent == "bot" && tool + "s" == "refunds"`, `not even JSON`, yes},

		// A key that some parser would read in its place.
		{`args.n > 10`, `{"n":1,"N":11}`, ambiguous},
		{`args.n > 10`, `{"n":1,"n":11}`, ambiguous},
		{`args.n > 10 || true`, `{"n":1,"N":11}`, ambiguous},
		{`args.status == "x"`, `{"status":"y","ſtatus":"x"}`, ambiguous},
		{`args.k3 > 10`, wide(40, `"K3":11`), ambiguous},
		{`args.k30 > 10`, wide(40, `"K3":11`), yes},
		{`args.exists(key, key == "x")`, `{"a":1,"A":2}`, ambiguous},
		{`has(args.force)`, `{"Force":true}`, failed},
		{`"force" in args`, `{"Force":true}`, failed},
		{`args.n > 10`, `{"n":11,"x":1,"X":2}`, yes},
		{`args.n > 10`, `{"n":1}{"n":11}`, failed},
		{`args.n > 10`, ``, failed},
	} {
		if v := evaluate(t, c.condition, body(c.body)); v.Effect != c.want {
			t.Errorf("%s on %.60s: got %s (%s), want %s", c.condition, c.body, v.Effect, v.Message, c.want)
		}
	}
}

func wide(n int, last string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `"k%d":%d,`, i, i)
	}
	return "{" + b.String() + last + "}"
}

func TestArgsNeedsJSONInUTF8(t *testing.T) {
	for contentType, want := range map[string]evidence.Effect{
		"application/json; charset=UTF-8":   yes,
		"application/json; charset=utf8":    yes,
		"application/vnd.api+json":          yes,
		"":                                  failed,
		"text/plain":                        failed,
		"application/x-www-form-urlencoded": failed,
		"application/json; charset=utf-7":   failed,
		"application/json; charset=utf-8; charset=utf-7": failed,
	} {
		if v := evaluate(t, `args.n == 1`, policy.Input{ContentType: contentType, Args: []byte(`{"n":1}`)}); v.Effect != want {
			t.Errorf("%q: got %s, want %s", contentType, v.Effect, want)
		}
	}
}

func TestConditionsOnTheQuery(t *testing.T) {
	const condition = `has(query.limit) && int(query.limit) > 100`
	for query, want := range map[string]evidence.Effect{
		"": no, "limit=100": no, "limit=101": yes, "l%69mit=%31%30%31": yes, "tag=a&tag=b&&limit=101": yes,
		"limit=many": failed, "limit": failed, "Limit=101": failed,
		"limit=1&limit=101": ambiguous, "limit=1&LIMIT=101": ambiguous, "x=1;limit=101": ambiguous, "limit=%zz": ambiguous,
	} {
		if v := evaluate(t, condition, policy.Input{RawQuery: query}); v.Effect != want {
			t.Errorf("%q: got %s (%s), want %s", query, v.Effect, v.Message, want)
		}
	}
}

func TestCostIsLimited(t *testing.T) {
	list := func(n int) string { return `{"l":[` + strings.Repeat("1,", n) + `2]}` }
	text := `{"s":"` + strings.Repeat("a", 1<<20) + `","l":[` + strings.Repeat("1,", 1000) + `2]}`
	for _, c := range []struct {
		condition, body string
		want            evidence.Effect
	}{
		{`args.l.all(n, n > 0)`, list(100_000), yes},
		{`size(args.l.map(n, n + 1).filter(n, n > 2)) == 1`, list(50_000), yes},
		{`[args.s].all(s, args.l.all(n, s.matches("^a")))`, text, failed},
		{`args.l.all(a, args.l.all(b, a + b > 0))`, list(5_000), failed},
		{`args.l.all(n, !(3 in args.l))`, list(50_000), failed},
		{`args.l.all(n, args.l == args.l)`, list(50_000), failed},
		{`size(args.l) < 10`, list(3_000_000), failed},
		{`size(args.l) < 10 || true`, list(300_000), failed},
		{`args.s.contains("a")`, text, yes},
		{`args.l.all(n, size(args.s) > 0)`, text, failed},
		{`args.l.all(n, args.s.contains("a"))`, text, failed},
		{`args.l.all(n, args.s.lowerAscii() != "")`, text, failed},
	} {
		if v := evaluate(t, c.condition, body(c.body)); v.Effect != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.condition, v.Effect, v.Message, c.want)
		}
	}
}

func TestNumbersCompareAsTheyDoOnPaper(t *testing.T) {
	number := rapid.StringMatching(`-?(0|900719925474099[0-9]|[1-9][0-9]{0,24})(\.[0-9]{1,20})?(e-?[0-9])?`)
	p := compile(t, false, post("t", "/",
		policy.Rule{Effect: yes, If: `args.a < args.b`, Name: "-1"},
		policy.Rule{Effect: yes, If: `args.a == args.b`, Name: "0"},
		policy.Rule{Effect: yes, If: `args.a > args.b`, Name: "1"},
	))
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		in := body(`{"a":` + a + `,"b":` + b + `}`)
		in.Tool = p.Match("POST", "/")
		if got, want := p.Judge(in).Rule, fmt.Sprint(x.Cmp(y)); got != want {
			t.Fatalf("order is %q, want %s", got, want)
		}
	})
}

func FuzzJudge(f *testing.F) {
	f.Add(`{"n":5,"l":[{"s":"a"}],"o":{"k":null}}`, "a=1&b=2", "/x/a%2Fb;c")
	p := compile(f, false, post("t", "/x/**",
		policy.Rule{Effect: yes, If: `args.n * 1.5 > 10 || has(query.a) && query.a == "2"`},
		policy.Rule{Effect: yes, If: `args.l.exists(i, i.s in ["b"]) || args.o == {"k": 1}`},
		policy.Rule{Effect: no},
	))
	f.Fuzz(func(t *testing.T, json, query, path string) {
		in := body(json)
		in.Tool, in.RawQuery = p.Match("POST", path), query
		v := p.Judge(in)
		if strings.Contains(v.Message, "internal error") || v.Effect == no && strings.Contains(path, ";") {
			t.Fatalf("%+v", v)
		}
	})
}

func BenchmarkJudge(b *testing.B) {
	p := compile(b, false,
		policy.Tool{Name: "order", Methods: []string{"GET"}, Path: "/orders/*", ReadOnly: true},
		post("refund", "/refunds",
			policy.Rule{Effect: evidence.Deny, If: `args.amount > 10000`},
			policy.Rule{Effect: evidence.Ask, If: `args.amount > 1000`},
			policy.Rule{Effect: evidence.Allow, If: `args.amount <= 20`},
		))
	in := body(`{"order":"A-1","amount":15,"note":"` + strings.Repeat("x", 980) + `"}`)
	for _, c := range []struct {
		name, method, path string
		want               evidence.Effect
	}{{"read_only", "GET", "/orders/1", policy.Forward}, {"three_conditions", "POST", "/refunds", evidence.Allow}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				in.Tool = p.Match(c.method, c.path)
				if p.Judge(in).Effect != c.want {
					b.Fatal(p.Judge(in))
				}
			}
		})
	}
}
