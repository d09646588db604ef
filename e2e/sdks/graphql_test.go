package sdks_test

import (
	"net/http"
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
