package errstyle

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/api"
)

// facts are the members that a program needs, beside the message for a model.
type facts struct {
	Code           string `json:"code"`
	Ref            string `json:"ref,omitempty"`
	ReviewURL      string `json:"review_url,omitempty"`
	ResumeURL      string `json:"resume_url,omitempty"`
	RunsOnApproval bool   `json:"runs_on_approval,omitempty"`
}

func (f *refusal) facts() facts {
	return facts{f.Code, f.Ref, f.ReviewURL, f.ResumeURL, f.RunsOnApproval}
}

func stripe(f *refusal) api.Response { return errorObject(f, "api_error", "Stripe-Should-Retry") }

func openai(f *refusal) api.Response { return errorObject(f, "server_error", "X-Should-Retry") }

// errorObject is the format that Stripe and OpenAI share. Their clients retry a
// 409 unless a header tells them not to.
func errorObject(f *refusal, serverErrorType, retryHeader string) api.Response {
	type object struct {
		Type    string `json:"type"`
		Message string `json:"message"`
		facts
	}
	e := object{"invalid_request_error", f.message, f.facts()}
	if f.Status >= 500 {
		e.Type = serverErrorType
	}
	res := api.JSON(f.Status, "application/json", map[string]object{"error": e})
	res.Header.Set(retryHeader, strconv.FormatBool(f.transient()))
	return res
}

// github answers 422 to all but a failed sign-in, since its clients leave few
// statuses alone. Octokit retries 409 and 428. PyGithub retries 5xx, and then
// raises an error without the message. Both search the message of a 403 for the
// words of a rate limit, which an approver's reason could hold.
func github(f *refusal) api.Response {
	status := http.StatusUnprocessableEntity
	if f.Status == http.StatusUnauthorized {
		status = f.Status
	}
	return api.JSON(status, "application/json", struct {
		Message string `json:"message"`
		facts
	}{f.message, f.facts()})
}

// maxBatch bounds the answer to a batch, which repeats the message for each operation.
const maxBatch = 100

// graphql answers with errors and no data, which means that nothing was executed.
func graphql(f *refusal) api.Response {
	type graphqlError struct {
		Message    string `json:"message"`
		Extensions facts  `json:"extensions"`
	}
	type result struct {
		Errors []graphqlError `json:"errors"`
	}
	contentType := "application/graphql-response+json"
	if !strings.Contains(strings.Join(f.request.Header["Accept"], ","), contentType) {
		contentType = "application/json"
	}
	one := result{[]graphqlError{{f.message, f.facts()}}}
	if n := batchSize(f.body); n > 0 && n <= maxBatch {
		return api.JSON(f.Status, contentType, slices.Repeat([]result{one}, n))
	}
	return api.JSON(f.Status, contentType, one)
}

// batchSize counts the elements of a JSON array, and stops once it is past maxBatch.
func batchSize(body []byte) (n int) {
	if batch := gjson.ParseBytes(body); batch.IsArray() {
		batch.ForEach(func(_, _ gjson.Result) bool {
			n++
			return n <= maxBatch
		})
	}
	return n
}
