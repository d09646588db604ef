package sdks_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

var graphqlAPI = bearer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, 200, object{"data": object{"cancel": true}})
}))

func TestGraphQL(t *testing.T) {
	t.Parallel()
	w := start(t, "GraphQL", "http", graphqlAPI)
	w.shows(t, w.lifeOfAWrite(t, w.python(t, testkit.Token("bot")).doing(w.example(t)), nil))
}

func TestAGraphQLBatchShowsTheMessage(t *testing.T) {
	t.Parallel()
	w := start(t, "GraphQL", "http", graphqlAPI)
	gql := w.python(t, testkit.Token("bot"))
	w.pending(t, gql(`client.execute_batch([gql.gql("mutation { cancel(order: %d) }" % n) for n in (7, 8)])`))
	w.wantWrites(t, 0)
}

func TestGraphQLQueriesPassAndMutationsWait(t *testing.T) {
	t.Parallel()
	w := start(t, "GraphQL", "http", graphqlAPI)
	gql := w.python(t, testkit.Token("bot"))
	both := func(name string) outcome {
		return gql(`client.execute(gql.GraphQLRequest("query A { orders } mutation B { orders: cancel }", operation_name="` + name + `"))`)
	}
	get := func(document string) testkit.Reply {
		return w.Send(t, testkit.Request{Method: "GET", Path: w.url + "/graphql?query=" + url.QueryEscape(document)})
	}
	gql(`client.execute(gql.gql('{ search(text: "mutation testing") }'))`).succeeds(t)
	both("A").succeeds(t)
	get("{ orders }").Want(t, http.StatusOK, "forwarded")
	ref := w.pending(t, both("B"))
	get("mutation { cancel }").Want(t, http.StatusPreconditionRequired, "pending")
	if got := w.tool.Received(""); len(got) != 3 || !strings.Contains(got[0].Body, "mutation testing") || !strings.Contains(got[1].Body, `"A"`) {
		t.Fatalf("the tool received %v", got)
	}
	w.Approve(t, "dana", ref)
	both("B").succeeds(t)
	w.wantWrites(t, 3) // two of them are the queries' POSTs
	w.Check(t)
}

func TestRulesOnGraphQLArguments(t *testing.T) {
	t.Parallel()
	w := start(t, "GraphQL", "http", graphqlAPI, "body graphql", "body graphql\nallow `graphql.fields == [\"refund\"] && graphql.args.refund.amount <= 20`")
	gql := w.python(t, testkit.Token("bot"))
	refund := func(fields, amount string) outcome {
		return gql(`client.execute(gql.GraphQLRequest("mutation($n: Int) { ` + fields + ` }", variable_values={"n": ` + amount + `}))`)
	}
	refund("refund(amount: $n)", "21").fails(t, "Countersign (pending)")
	refund("a: refund(amount: $n) b: refund(amount: 900)", "1").fails(t, "Countersign (pending)")
	gql(`client.execute_batch([gql.gql("mutation { refund(amount: 1) }")])`).fails(t, "Countersign (bad_request)", "batch")
	w.wantWrites(t, 0)
	refund("refund(amount: $n)", "20").succeeds(t)
	w.wantWrites(t, 1)
}
