package sdks_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-proxy/countersign/evidence"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/testkit"
)

// approve returns the call as its approver saw it.
func (w *world) approve(t *testing.T, ref string) api.Call {
	t.Helper()
	call := w.Call(t, "dana", ref)
	w.Approve(t, "dana", ref)
	return call
}

// wantRun checks that the tool's one write has the call's bytes, and that the evidence says how it began.
func (w *world) wantRun(t *testing.T, call api.Call, via evidence.Via) testkit.Received {
	t.Helper()
	w.AwaitState(t, call.Ref, "responded")
	got := w.wantWrites(t, 1)
	if got.Body == "" || got.Body != string(call.Body) {
		t.Errorf("the tool got %q, and not the approved %q", got.Body, call.Body)
	}
	started := slices.DeleteFunc(w.Events(t, ""), func(e evidence.Event) bool { return e.Type != evidence.Started })
	if len(started) != 1 {
		t.Fatalf("%d attempts started, want 1", len(started))
	}
	e := started[0]
	if e.Ref != call.Ref || e.Via != via || e.SHA256 != hexSum(call.Body) || (e.TwinSHA256 != "") != (via == evidence.ViaTwin) || e.TwinSHA256 == e.SHA256 {
		t.Errorf("want a start via %q of %s, got %+v", via, call.Ref, e)
	}
	w.Check(t)
	return got
}

// resume posts to the resume_url in an error's message, as a model could.
func resume(t *testing.T, python client, o outcome) outcome {
	t.Helper()
	link := regexp.MustCompile(`resume_url: (http\S+/resume)`).FindStringSubmatch(o.Error)
	if link == nil {
		t.Fatalf("no way to resume in %+v", o)
	}
	return python(`__import__("requests").post("` + link[1] + `", auth=(os.environ["AGENT_TOKEN"], "")).headers["Countersign-Status"]`)
}

func TestStripeRefundApprovedLate(t *testing.T) {
	t.Parallel()
	const first, reordered = `amount=5000, charge="ch_1"`, `charge="ch_1", amount=5000`
	for name, c := range map[string]struct {
		resume, first, again string
		via                  evidence.Via
	}{
		"with a new key":        {"", "amount=5000", "amount=5000", ""},
		"with reordered fields": {"resume twins", first, reordered, evidence.ViaTwin},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, "Stripe", "http", stripeAPI(0), "resume twins", c.resume)
			stripe := w.python(t, testkit.Token("bot"))
			key := firstKey(t, stripe)
			w.pending(t, stripe("stripe.Refund.create("+c.first+")"))
			again := stripe.doing("stripe.Refund.create(" + c.again + ").id")
			call := w.approve(t, w.pending(t, again()))
			w.Restart(t)
			w.wantWrites(t, 0)

			again().is(t, `"re_1"`)
			if w.pending(t, again()) == call.Ref {
				t.Error("the approval was not spent")
			}
			got := w.wantRun(t, call, c.via)
			key(got)
			if !strings.HasPrefix(got.Body, "amount=5000") {
				t.Errorf("the tool got %s", got.Body)
			}
		})
	}
}

// Each try has a new boundary as well as a new key.
func TestStripeUploadApprovedLate(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(0))
	stripe := w.python(t, testkit.Token("bot"))
	stripe(`setattr(stripe, "upload_api_base", stripe.api_base)`).succeeds(t)
	upload := stripe.doing(`stripe.File.create(purpose="dispute_evidence", file=__import__("io").BytesIO(b"\xff\r\n")).purpose`)
	call := w.approve(t, w.pending(t, upload()))
	upload().is(t, `"dispute_evidence"`)
	w.wantRun(t, call, evidence.ViaTwin)
}

func TestAnEditRunsFromTheLinkInStripesError(t *testing.T) {
	t.Parallel()
	w := start(t, "Stripe", "http", stripeAPI(0))
	stripe := w.python(t, testkit.Token("bot"))
	ref := w.pending(t, stripe(`stripe.Refund.create(amount=5000, charge="ch_1")`))
	const edit = "amount=50&charge=ch_1"
	w.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, Body: []byte(edit)})
	told := stripe(`stripe.Refund.create(charge="ch_1", amount=5000)`)
	told.fails(t, "Countersign (modified)", "did not run", "Approved arguments: "+edit)
	stripe(`stripe.Refund.create(charge="ch_1", amount=50)`).fails(t, "Countersign (digest_mismatch)")
	w.wantWrites(t, 0)
	resume(t, stripe, told).is(t, `"executed"`)
	w.wantRun(t, api.Call{Ref: ref, Body: []byte(edit)}, evidence.ViaResume)
}

// Each client has one write, and the same again with its arguments in another order.
var twins = []struct {
	recipe       string
	tool         func() http.HandlerFunc
	edits        []string
	first, again string
}{
	{"Stripe", func() http.HandlerFunc { return stripeAPI(0) }, nil,
		`stripe.Refund.create(amount=5000, charge="ch_1").id`, `stripe.Refund.create(charge="ch_1", amount=5000).id`},
	{"OpenAI", openaiAPI, nil,
		`client.fine_tuning.jobs.create(model="m", training_file="f", metadata={"a": "1", "b": "2"}).id`,
		`client.fine_tuning.jobs.create(model="m", training_file="f", metadata={"b": "2", "a": "1"}).id`},
	{"GitHub", githubAPI, nil,
		`client.requester.requestJsonAndCheck("POST", "/repos/acme/shop/issues", input={"title": "A", "body": "B"})[1]["number"]`,
		`client.requester.requestJsonAndCheck("POST", "/repos/acme/shop/issues", input={"body": "B", "title": "A"})[1]["number"]`},
	{"GraphQL", func() http.HandlerFunc { return graphqlAPI }, nil,
		`client.execute(gql.GraphQLRequest("mutation ($a: Int, $b: Int) { cancel(a: $a, b: $b) }", variable_values={"a": 1, "b": 2}))`,
		`client.execute(gql.GraphQLRequest("mutation ($a: Int, $b: Int) { cancel(a: $a, b: $b) }", variable_values={"b": 2, "a": 1}))`},
	{"AWS", func() http.HandlerFunc { return snsAPI }, []string{"service s3", "service sns", "opaque_paths", "resume twins"},
		`session.client("sns", endpoint_url=client.meta.endpoint_url).publish(TopicArn="t", Message="m")["MessageId"]`,
		`session.client("sns", endpoint_url=client.meta.endpoint_url).publish(Message="m", TopicArn="t")["MessageId"]`},
}

func snsAPI(w http.ResponseWriter, r *http.Request) {
	if _, err := verifySigV4(r, "sns"); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	fmt.Fprint(w, "<PublishResponse><PublishResult><MessageId>1</MessageId></PublishResult></PublishResponse>")
}

// Without "resume twins" a twin runs nothing, so its error must show the way on.
func TestEachClientIsToldHowToResume(t *testing.T) {
	t.Parallel()
	for _, c := range twins {
		t.Run(c.recipe, func(t *testing.T) {
			t.Parallel()
			w := start(t, c.recipe, "http", c.tool(), slices.Concat(c.edits, []string{"resume twins", "resume"})...)
			python := w.python(t, testkit.Token("bot"))
			ref := w.pending(t, python(c.first))
			python(c.again).fails(t, "Countersign (pending): This request repeats", "has not run", "resume_url: "+w.url, ref)
			call := w.approve(t, ref)
			told := python(c.again)
			told.fails(t, "Countersign (digest_mismatch)", "did not run", "POST to resume_url")
			w.wantAnswers(t, "digest_mismatch", 1)
			w.wantWrites(t, 0)
			resume(t, python, told).is(t, `"executed"`)
			w.wantRun(t, call, evidence.ViaResume)
			python(`(r := __import__("requests").post("`+w.url+`/.countersign/calls/none/resume", auth=(os.environ["AGENT_TOKEN"], ""))).ok or r.text`).
				has(t, "Countersign (not_found): This agent has no call with that ref")

			w.Reject(t, "dana", w.pending(t, python(c.first)), "Once is enough")
			python(c.again).fails(t, "Countersign (rejected)", "Reason: Once is enough")
			w.wantWrites(t, 1)
		})
	}
}

const runsOnApproval = "the gate will run it as soon as"

func TestEachClientCollectsARunOnApproval(t *testing.T) {
	t.Parallel()
	for _, c := range twins {
		t.Run(c.recipe, func(t *testing.T) {
			t.Parallel()
			w := start(t, c.recipe, "http", c.tool(), slices.Concat(c.edits, []string{"resume twins", "resume twins\non_approval run"})...)
			python := w.python(t, testkit.Token("bot"))
			told := python(c.first)
			told.fails(t, runsOnApproval, "Do not say that it is done")
			w.wantRun(t, w.approve(t, w.pending(t, told)), evidence.ViaApproval)
			python(c.again).succeeds(t)
			w.wantAnswers(t, "replayed", 1)
			w.wantWrites(t, 1)
		})
	}
}

func TestGitPushRunsOnApproval(t *testing.T) {
	t.Parallel()
	w := startGit(t, "errors git", "errors git\non_approval run")
	w.commit(100)
	told := w.push("")()
	told.fails(t, runsOnApproval, "[remote rejected]")
	w.wantRun(t, w.approve(t, w.pending(t, told)), evidence.ViaApproval)
	w.push("")().succeeds(t)
	w.wantPushed()
	w.wantWrites(t, 1)
}

// A requests is a client with no error style, at a tool that answers with any uploaded report.
// It declines the first request for /busy.
type requests struct {
	*world
	python client
}

func startRequests(t *testing.T) requests {
	t.Helper()
	var busy sync.Once
	w := start(t, "Any other HTTP client", "http", bearer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/busy" {
			busy.Do(func() { w.WriteHeader(http.StatusTooManyRequests) })
		}
		if file, _, err := r.FormFile("report"); err == nil {
			_, _ = io.Copy(w, file)
		}
	})))
	return requests{w, w.python(t, testkit.Token("bot"))}
}

// post checks the gate's status, and returns the ref. The response is kept as "r".
func (w requests) post(t *testing.T, arguments, status string) (ref string) {
	t.Helper()
	w.python(`(r := client.post(`+arguments+`)).headers["Countersign-Status"]`).is(t, `"`+status+`"`)
	return strings.Trim(w.python(`r.headers["Countersign-Ref"]`).Value, `"`)
}

func TestAnUploadWithANewBoundary(t *testing.T) {
	t.Parallel()
	w := startRequests(t)
	upload := func(content string) string {
		return `url + "/files", data={"folder": "q1"}, files={"report": ("a.csv", b"` + content + `")}`
	}
	call := w.approve(t, w.post(t, upload(`up 4%\r\n`), "pending"))
	if w.post(t, upload(`up 5%\r\n`), "pending") == call.Ref {
		t.Error("another file joined the call")
	}
	w.wantWrites(t, 0)
	w.post(t, upload(`up 4%\r\n`), "executed")
	w.python("r.text").is(t, `"up 4%\r\n"`) // so the boundary in Content-Type is the stored body's
	w.post(t, upload(`up 4%\r\n`), "pending")
	w.wantRun(t, call, evidence.ViaTwin)
}

func TestADeclinedCallRunsOnItsNextTry(t *testing.T) {
	t.Parallel()
	w := startRequests(t)
	const first, reordered = `url + "/busy", json={"a": 1, "b": 2}`, `url + "/busy", json={"b": 2, "a": 1}`
	call := w.approve(t, w.post(t, first, "pending"))
	w.post(t, reordered, "declined")
	w.python("r.status_code").is(t, "429")
	w.post(t, reordered, "executed")
	w.AwaitState(t, call.Ref, "responded")
	w.post(t, reordered, "pending")
	w.tool.Want(t, "", string(call.Body), string(call.Body))
	w.Check(t)
}

func TestARejectedCallStaysRejectedWithItsKeysReordered(t *testing.T) {
	t.Parallel()
	w := startRequests(t)
	ref := w.post(t, `url + "/write", json={"path": "a", "content": {"x": 1, "y": "é"}}`, "pending")
	w.Reject(t, "dana", ref, "Not there")
	if got := w.post(t, `url + "/write", json={"content": {"y": "é", "x": 1}, "path": "a"}`, "rejected"); got != ref {
		t.Errorf("the answer is about %s, not %s", got, ref)
	}
	w.python(`r.json()["reason"]`).is(t, `"Not there"`)
	if calls := w.Calls(t, api.Filter{State: "pending"}); len(calls) > 0 {
		t.Errorf("a call was opened: %+v", calls)
	}
	w.tool.Want(t, "")
}

func TestAnEditWithAnEscapeRunsByResume(t *testing.T) {
	t.Parallel()
	w := startRequests(t)
	ref := w.post(t, `url + "/write", json={"path": "a", "content": "tea"}`, "pending")
	w.python(`(link := r.json()["resume_url"])`).succeeds(t)
	w.post(t, "link", "pending")
	const edit = `{"path":"caf\u00e9","content":"tea"}`
	w.Decide(t, "dana", ref, api.Decision{Decision: api.Approve, Body: []byte(edit)})

	w.post(t, `url + "/write", data='{"path":"café","content":"tea"}'.encode(), headers={"Content-Type": "application/json"}`, "digest_mismatch")
	w.wantWrites(t, 0)
	w.post(t, "link", "executed")
	w.python(`r.headers["Countersign-Edited"]`).is(t, `"`+hexSum([]byte(edit))+`"`)
	w.post(t, "link", "already_executed")
	w.wantRun(t, api.Call{Ref: ref, Body: []byte(edit)}, evidence.ViaResume)
}
