package sdks_test

import (
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestRulesOnAnUpload(t *testing.T) {
	t.Parallel()
	tool := bearer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, 200, object{"id": "file-1"}) }))
	w := start(t, "OpenAI", "http", tool, "tool read", "tool upload POST /v1/files {\n"+
		"allow `form.purpose == \"batch\" && form.file.filename.endsWith(\".jsonl\") && form.file.size <= 3`\n}\ntool read")
	openai := w.python(t, testkit.Token("bot"))
	openai(`client.files.create(file=("a.jsonl", b"{}\r\n"), purpose="batch").id`).fails(t, "Countersign (pending)")
	openai(`client.files.create(file=("a.jsonl", b"{}\n"), purpose="fine-tune").id`).fails(t, "Countersign (pending)")
	w.wantWrites(t, 0)
	openai(`client.files.create(file=("é a.jsonl", b"{}\n"), purpose="batch").id`).is(t, `"file-1"`)
	w.wantWrites(t, 1)
}
