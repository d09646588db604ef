package sdks_test

import (
	"net/http"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

func openaiAPI() http.HandlerFunc {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/fine_tuning/jobs", listOf("fine_tuning.job", "after"))
	mux.HandleFunc("POST /v1/fine_tuning/jobs", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, 200, object{"id": "ftjob-1", "object": "fine_tuning.job"})
	})
	mux.HandleFunc("POST /v1/files", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, 200, object{"id": "file-1", "object": "file"})
	})
	return bearer(mux)
}

func TestOpenAI(t *testing.T) {
	t.Parallel()
	w := start(t, "OpenAI", "https", openaiAPI())
	openai := w.python(t, testkit.Token("bot"))
	openai(`[job.id for job in client.fine_tuning.jobs.list()]`).is(t, `["a", "b", "c"]`)
	w.wantAnswers(t, "forwarded", 3)
	w.shows(t, w.lifeOfAWrite(t, openai.doing(w.example(t)+".id"), nil))
}

func TestOpenAIUploadWithANewBoundary(t *testing.T) {
	t.Parallel()
	w := start(t, "OpenAI", "https", openaiAPI())
	upload := w.python(t, testkit.Token("bot")).doing(`client.files.create(file=("a.jsonl", b"{}"), purpose="fine-tune").id`)
	call := w.approve(t, w.pending(t, upload()))
	upload().is(t, `"file-1"`)
	w.wantRun(t, call, evidence.ViaTwin)
}
