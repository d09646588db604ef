package mcp_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-proxy/countersign/internal/testkit"
	"github.com/countersign-proxy/countersign/internal/testkit/pgtest"
)

// oneTool starts a gate before a server whose tool acts on one text argument.
// Its result calls the tool through a real client, and reports whether the server got the call.
func oneTool(t *testing.T, name, argument, rules string, act func(context.Context, string) error) func(value string) bool {
	t.Helper()
	server := mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, act(ctx, in[argument])
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	g := start(t, handler, "token_in_url\nhold 0\ntool "+name+" {\n"+rules+"\n}")
	c := official{"Go", "1", "2025-11-25"}.connect(t, g)
	var ran []string
	return func(value string) bool {
		t.Helper()
		arguments, err := jsontext.AppendQuote([]byte(`{"`+argument+`":`), value)
		testkit.Must(t, err)
		arguments = append(arguments, '}')
		c.begin(name, string(arguments))
		e := c.end(t)
		if e.IsError {
			says(t, e.Text, "did not run", "approval")
		} else {
			ran = append(ran, string(arguments))
		}
		g.ran(t, name, ran...)
		return !e.IsError
	}
}

func TestWritesStayWithinADirectory(t *testing.T) {
	t.Parallel()
	ws := t.TempDir()
	for _, dir := range []string{"out", "output", "src"} {
		testkit.Must(t, os.Mkdir(filepath.Join(ws, dir), 0o700))
	}
	write := oneTool(t, "write_file", "path", "allow `within(args.path, \""+ws+"/out\")`", func(_ context.Context, path string) error {
		return os.WriteFile(filepath.Join(ws, "."+path[len(ws):]), nil, 0o600)
	})
	for path, allowed := range map[string]bool{"/out/a": true, "/src/../out//b": true, "/out/../src/x": false, "/output/x": false, `/out/..\src\x`: false} {
		if write(ws+path) != allowed {
			t.Errorf("%s: want allowed to be %t", path, allowed)
		}
	}
	if files, _ := filepath.Glob(ws + "/*/*"); len(files) != 2 || files[0] != ws+"/out/a" || files[1] != ws+"/out/b" {
		t.Errorf("the tool wrote %q", files)
	}
}

// PostgreSQL is the judge of each statement, in a read-only transaction.
func TestOnlyWhatPostgreSQLTakesForAReadIsForwarded(t *testing.T) {
	t.Parallel()
	dsn := pgtest.Start(t).DSN(t)
	testkit.Must(t, pgtest.Exec(dsn, `
		CREATE TABLE t (n int, a text, j jsonb); INSERT INTO t VALUES (1, 'x', '{"k":1}'); CREATE SEQUENCE s;
		CREATE FUNCTION bump(int, int) RETURNS int LANGUAGE sql AS 'SELECT nextval(''s'')::int';
		CREATE FUNCTION "LOWER"(text) RETURNS int LANGUAGE sql AS 'SELECT bump(1, 1)';
		CREATE OPERATOR === (FUNCTION = bump, LEFTARG = int, RIGHTARG = int);
		CREATE DOMAIN counted AS int CHECK (bump(VALUE, 1) > 0);
		CREATE SCHEMA mine; CREATE FUNCTION mine.lower(text) RETURNS int LANGUAGE sql AS 'SELECT bump(1, 1)';
		CREATE OPERATOR mine.+ (FUNCTION = bump, LEFTARG = int, RIGHTARG = int)`))
	readOnly := func(ctx context.Context, sql string) error {
		conn, err := pgx.Connect(ctx, dsn)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		_, err = conn.PgConn().Exec(ctx, "BEGIN READ ONLY; SET LOCAL standard_conforming_strings = on;\n"+sql).ReadAll()
		return err
	}
	query := oneTool(t, "query", "sql", "read_only `sql(args.sql).read_only`", readOnly)

	for _, sql := range []string{
		`SELECT * FROM t`,
		`with big as (select * from t where n > 0) select count(*), max(a) from big;`,
		"-- drop table t\nSELECT 'a; DROP TABLE t', $$update$$ /* into */",
		`SELECT pg_catalog.lower(a), "upper"(a), n::text, j->>'k', rank() OVER (ORDER BY n) FROM t WHERE a ILIKE 'X%' AND a ~ '\w'`,
		`SELECT e.key, g.n FROM t, jsonb_each(j) e, generate_series(1, 2) g(n) WHERE now() - interval '1 day' < now()`,
		`WITH RECURSIVE r(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM r WHERE n < 3) TABLE r`,
		`SELECT trim(a), substring(a FROM 1 FOR 1), extract(year FROM current_date), coalesce(nullif(n, 1), 2) FROM t GROUP BY ROLLUP (a, n)`,
	} {
		if !query(sql) {
			t.Errorf("held: %s", sql)
		}
	}
	for _, sql := range []string{
		`SELECT 1; DROP TABLE t`,
		`SELECT * INTO t2 FROM t`,
		`SELECT setval('s',1)`,
		`SELECT * FROM t FOR UPDATE`,
		`WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone`,
		`EXPLAIN ANALYZE UPDATE t SET n = 2`,
		`SELECT 'a\'; DELETE FROM t; --'`,
		"SELECT 1 --\r; DELETE FROM t",
		`SELECT 1 /* /* */ ' */; DELETE FROM t; --'`,
		`SELECT U&"n\0065xtval"('s')`,
		`SELECT "LOWER"(a) FROM t`,
		`SELECT mine.lower(a) FROM t`,
		`SELECT 1 === 1`,
		`SELECT 1 OPERATOR(mine.+) 1`,
		`SELECT 1::counted`,
		`SELECT ('s'::regclass).nextval`,
		`SELECT g.nextval FROM coalesce('s'::regclass) g`,
		`SELECT * FROM t ORDER BY (SELECT nextval('s'))`,
	} {
		const readOnlyTransaction = "25006"
		if refusal, ok := errors.AsType[*pgconn.PgError](readOnly(t.Context(), sql)); !ok || refusal.Code != readOnlyTransaction {
			t.Errorf("PostgreSQL does not take this for a write: %s: %v", sql, refusal)
		}
		if query(sql) {
			t.Errorf("forwarded: %s", sql)
		}
	}
}
