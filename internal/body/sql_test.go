package body_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// Each is "verbs | tables | functions". One that begins with + is read-only.
var statements = map[string]string{
	`WITH big AS (SELECT * FROM t WHERE n > 1) SELECT count(*) FROM big;`:       "+select | t | count",
	`/* drop */ (SELECT 'a; DROP TABLE t', $$'; $$, 'it''s', '\d') -- ; drop`:   "+select |  | ",
	`VALUES (1) UNION TABLE Db.Public."T"`:                                      "+select | public.T | ",
	`SELECT pg_catalog.lower(a), "upper"(a), a::text, extract(year FROM now())`: "+select |  | extract lower now upper",
	`SELECT a LIKE 'x' ESCAPE '!', a NOT BETWEEN 1 AND 2, j->>'k', x != ANY(l)`: "+select |  | like_escape",
	`SELECT e.key, g.n, t.nextval FROM t, jsonb_each(j) e, unnest(l) g(n)`:      "+select | t | jsonb_each unnest",
	`WITH t AS (SELECT * FROM t), u AS (TABLE t) SELECT * FROM u, public.u`:     "+select | public.u t | ",
	`WITH RECURSIVE r AS (SELECT 1 UNION SELECT * FROM r) TABLE r`:              "+select |  | ",
	`SELECT (WITH s AS (SELECT 1) TABLE s), 2 FROM s, "a.b"`:                    `+select | "a.b" s | `,
	`SELECT 1; DROP TABLE t, s.u`:                                               "drop select | s.u t | ",
	`SELECT 1; SELECT 2`:                                                        "select |  | ",
	`; -- nothing`:                                                              " |  | ",
	`SELECT * INTO t2 FROM t`:                                                   "create select | t t2 | ",
	`SELECT setval('s', 1)`:                                                     "select |  | setval",
	`SELECT * FROM (SELECT * FROM t FOR SHARE) x`:                               "select | t | ",
	`WITH t AS (DELETE FROM t RETURNING *) TABLE t`:                             "delete select | t | ",
	`WITH t AS (SELECT 1) UPDATE t SET (a, b) = (SELECT 1, 2)`:                  "update | t | ",
	`INSERT INTO t VALUES (1) ON CONFLICT (n) DO UPDATE SET n = 2`:              "insert update | t | ",
	`MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE`:                     "delete merge | t u | ",
	`EXPLAIN ANALYZE DELETE FROM t`:                                             "delete explain | t | ",
	`;; /* x */ Truncate t`:                                                     "truncate | t | ",
	`DO $$ BEGIN END $$`:                                                        "do |  | ",
	`SELECT public.lower(a), "LOWER"(a), "pg_catalog.lower"(a)`:                 `select |  | "pg_catalog.lower" LOWER public.lower`,
	`SELECT U&"n\0065xtval"('s')`:                                               "select |  | nextval",
	`SELECT 1 ORDER BY count(*) FILTER (WHERE pg_sleep(1) IS NULL) OVER () `:    "select |  | count pg_sleep",
	`SELECT ('s'::regclass).nextval`:                                            "select |  | nextval",
	`SELECT g.nextval FROM coalesce('s'::regclass) g`:                           "select |  | nextval",
	`SELECT unnest.pg_sleep FROM unnest(ARRAY[1])`:                              "select |  | pg_sleep unnest",
	`SELECT (SELECT g.f FROM unnest(l) g), 1 FROM unnest(l) g(f)`:               "select |  | f unnest",
	`SELECT coalesce.nextval FROM coalesce('s'::regclass)`:                      "select |  | ",
	`SELECT * FROM t TABLESAMPLE mine(1)`:                                       "select | t | mine",
	`SELECT a OPERATOR(public.+) b`:                                             "select |  | ",
	`SELECT a +++ b === c`:                                                      "select |  | ",
	`SELECT a === ANY (SELECT 1)`:                                               "select |  | ",
	`SELECT 1 ORDER BY a USING <<<`:                                             "select |  | ",
	`SELECT a::mine`:                                                            "select |  | ",
	`SELECT public.text 'a'`:                                                    "select |  | ",
	`SELECT xmlparse(DOCUMENT a)`:                                               "select |  | ",
}

func TestSQL(t *testing.T) {
	for text, want := range statements {
		s, err := body.DecodeSQL(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		got := strings.Join(s.Verbs, " ") + " | " + strings.Join(s.Tables, " ") + " | " + strings.Join(s.Functions, " ")
		if s.ReadOnly() {
			got = "+" + got
		}
		if got != want {
			t.Errorf("%s: got %q, want %q (%s)", text, got, want, s.NotReadOnly)
		}
	}
	if s, err := body.DecodeSQL("SELECT 'é;' ;\n DROP TABLE t "); err != nil || !slices.Equal(s.Statements, []string{"SELECT 'é;'", "DROP TABLE t"}) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func nested(n int, start, opens, middle, closes string) string {
	return start + strings.Repeat(opens, n) + middle + strings.Repeat(closes, n)
}

// With no limits, some of these would take the parser years.
var unreadableSQL = map[string]string{
	"a syntax error":            "SELEC 1",
	"another dialect":           "SELECT `a` FROM t LIMIT 1, 2",
	"a NUL":                     "SELECT 1\x00; DROP TABLE t",
	"a backslash at a quote":    `SELECT 'a\', '; DROP TABLE t; --'`,
	"the same, on a next line":  "SELECT 'a'\n'\\', '; DROP TABLE t; --'",
	"a nested comment":          "SELECT 1 /* /* */ ; DROP TABLE t; -- */",
	"a comment that MySQL runs": "SELECT 1 /*! INTO OUTFILE 'x' */",
	"a bare carriage return":    "SELECT 1 -- \r, '\n; DROP TABLE t; --'",
	"too long":                  "SELECT 1" + strings.Repeat(" ", 100<<10),
	"too many tokens":           nested(10_000, "SELECT 1", ",1", "", ""),
	"deep parentheses":          nested(100, "SELECT ", "(", "1", ")"),
	"a deep tree":               nested(9000, "SELECT 1", "+1", "", ""),
	"deep cases":                nested(3900, "SELECT ", "CASE WHEN ", "a", " THEN 1 END"),
	"subqueries tried twice":    nested(45, "SELECT ", "((SELECT ", "1", ")+1)"),
	"lists tried twice":         nested(45, "SELECT ", "a IN (/**/(SELECT ", "1", "),2)"),
	"functions tried twice":     nested(90, "SELECT ", "substring(", "a", ",1)"),
	"overlays tried twice":      nested(90, "SELECT ", "overlay(", "a", ",1)"),
	"objects tried twice":       nested(90, "SELECT ", "json_object(", "a", ",1)"),
	"too many second tries":     nested(1001, "SELECT 1", ",substring(a,1)", "", ""),
	"shared nodes":              nested(30, "", "UPDATE t SET (a,b,c) = (WITH x AS (", "SELECT 1", ") SELECT 1)"),
}

func TestUnreadableSQL(t *testing.T) {
	for name, text := range unreadableSQL {
		if s, err := body.DecodeSQL(text); !errors.Is(err, body.ErrAmbiguous) || strings.Contains(err.Error(), "parser failed") {
			t.Errorf("%s: got %.100v, %v", name, s, err)
		}
	}
}

func TestTheSafeListsArePostgreSQLsOwn(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), pgtest.Start(t).DSN(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	const own = "'pg_catalog'::regnamespace"
	for query, names := range map[string]map[string]bool{
		// Only a volatile function may write. The one on the list changes nothing but its seed.
		"SELECT bool_and(provolatile <> 'v' OR proname = 'random') FROM pg_proc WHERE proname = $1 AND pronamespace = " + own:                 body.SafeFunctions,
		"SELECT bool_and(provolatile <> 'v') FROM pg_operator JOIN pg_proc p ON p.oid = oprcode WHERE oprname = $1 AND oprnamespace = " + own: body.SafeOperators,
		"SELECT bool_and(typtype = 'b') FROM pg_type WHERE typname = $1 AND typnamespace = " + own:                                            body.SafeTypes,
		"SELECT count(*) = 0 FROM pg_proc WHERE proname = $1":                                                                                 {"key": true, "value": true, "ordinality": true},
	} {
		for name := range names {
			var safe bool
			if err := conn.QueryRow(t.Context(), query, name).Scan(&safe); err != nil || !safe {
				t.Errorf("%s: %t, %v", name, safe, err)
			}
		}
	}
}

func TestTheManualListsTheSafeFunctions(t *testing.T) {
	page, err := os.ReadFile("../../docs/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	list := regexp.MustCompile("(?s)The safe functions are:\n\n```text\n(.*?)```").FindSubmatch(page)
	if list == nil || !slices.Equal(slices.Sorted(strings.FieldsSeq(string(list[1]))), slices.Sorted(maps.Keys(body.SafeFunctions))) {
		t.Error("the list in docs/policy.md differs")
	}
}

// Whatever is read-only stops being so with a write after it or inside it.
func FuzzSQL(f *testing.F) {
	for text := range statements {
		f.Add(text)
	}
	for _, text := range unreadableSQL {
		f.Add(text[:min(len(text), 300)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := body.DecodeSQL(text)
		if err != nil && strings.Contains(err.Error(), "parser failed") {
			t.Fatal(err)
		}
		if err != nil || !s.ReadOnly() {
			return
		}
		if fmt.Sprint(s.Verbs) != "[select]" || len(s.Statements) != 1 || slices.ContainsFunc(s.Functions, func(f string) bool { return !body.SafeFunctions[f] }) {
			t.Fatalf("%+v is read-only", s)
		}
		for _, write := range []string{text + "\n; DROP TABLE t", "SELECT nextval('s') FROM (" + text + "\n) x"} {
			if s, err := body.DecodeSQL(write); err == nil && s.ReadOnly() {
				t.Fatalf("%q is read-only", write)
			}
		}
	})
}

func BenchmarkSQL(b *testing.B) {
	for name, text := range map[string]string{
		"usual":       "SELECT c.name, sum(o.total) FROM orders o JOIN customers c ON c.id = o.customer WHERE o.day > now() - interval '7 days' GROUP BY 1 ORDER BY 2 DESC LIMIT 20",
		"widest":      nested(9990, "SELECT 1", ",a", "", ""),
		"deepest":     nested(19_990, "SELECT ", "NOT ", "a", ""),
		"most_errors": nested(1000, "SELECT 1"+strings.Repeat(" ", 85_000), ",substring(a,1)", "", ""),
		"most_reread": nested(3, "SELECT ", "substring(", nested(9000, "f(1", ",a", ")", ""), ",1)"),
		"most_tokens": strings.Repeat(",", 100<<10),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = body.DecodeSQL(text)
			}
		})
	}
}
