package sdks_test

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// s3API is one bucket, "reports", which lists its keys one to a page.
func s3API() http.HandlerFunc {
	var mu sync.Mutex
	objects := map[string][]byte{"a.txt": []byte("A"), "b c+d.txt": []byte("B"), "dir//k.txt": []byte("K")}
	return func(w http.ResponseWriter, r *http.Request) {
		payload, err := verifySigV4(r, "s3")
		if err != nil {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, "<Error><Code>SignatureDoesNotMatch</Code><Message>%s</Message></Error>", html.EscapeString(err.Error()))
			return
		}
		mu.Lock()
		defer mu.Unlock()
		key := strings.TrimPrefix(r.URL.Path, "/reports/")
		source, _ := url.PathUnescape(r.Header.Get("X-Amz-Copy-Source"))
		switch {
		case r.URL.Path == "/reports":
			listKeys(w, slices.Sorted(maps.Keys(objects)), r.FormValue("continuation-token"))
		case r.Method == http.MethodPut && source != "":
			objects[key] = objects[strings.TrimPrefix(source, "reports/")]
			fmt.Fprint(w, "<CopyObjectResult><ETag>1</ETag></CopyObjectResult>")
		case r.Method == http.MethodPut:
			objects[key] = append([]byte{}, payload...)
		case r.Method == http.MethodDelete:
			delete(objects, key)
			w.WriteHeader(http.StatusNoContent)
		case objects[key] == nil:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, "<Error><Code>NoSuchKey</Code></Error>")
		default:
			w.Header().Set("Content-Type", "binary/octet-stream")
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(objects[key]))
		}
	}
}

func listKeys(w http.ResponseWriter, keys []string, after string) {
	type ListBucketResult struct {
		Key                   string `xml:"Contents>Key"`
		IsTruncated           bool
		NextContinuationToken string
	}
	i := slices.Index(keys, after) + 1
	_ = xml.NewEncoder(w).Encode(ListBucketResult{keys[i], i < len(keys)-1, keys[i]})
}

// Over HTTPS boto3 sends a body in aws-chunked framing, and over HTTP as it is.
func TestBoto3(t *testing.T) {
	t.Parallel()
	for scheme, encoding := range map[string]string{"http": "", "https": "aws-chunked"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			w := start(t, "AWS", scheme, s3API())
			boto3 := w.python(t, testkit.Token("bot"))
			boto3(`list(client.get_paginator("list_objects_v2").paginate(Bucket="reports").search("Contents[].Key"))`).is(t, `["a.txt", "b c+d.txt", "dir//k.txt"]`)
			w.wantAnswers(t, "forwarded", 3)
			shown := w.lifeOfAWrite(t, boto3.doing(w.example(t)), func() {
				boto3(getObject("q1.txt")).is(t, `"up 4%"`)
				if got := w.wantWrites(t, 1).Header.Get("Content-Encoding"); got != encoding {
					t.Errorf("the tool got the encoding %q", got)
				}
			})
			w.shows(t, shown)
		})
	}
}

func getObject(key string) string {
	return `client.get_object(Bucket="reports", Key="` + key + `")["Body"].read().decode()`
}

func TestBoto3Objects(t *testing.T) {
	t.Parallel()
	w := start(t, "AWS", "https", s3API())
	boto3 := w.python(t, testkit.Token("bot"))
	boto3(getObject("dir//k.txt")).is(t, `"K"`)
	boto3(getObject("b c+d.txt")).is(t, `"B"`)
	boto3(getObject("none")).fails(t, "NoSuchKey")
	boto3(`client.head_object(Bucket="reports", Key="a.txt")["ContentLength"]`).is(t, "1")

	// The source is a header, and the approval covers it.
	copyFrom := func(key string) func() outcome {
		return boto3.doing(`client.copy_object(Bucket="reports", Key="a.txt", CopySource="reports/` + key + `")`)
	}
	w.Approve(t, "dana", w.pending(t, copyFrom("dir//k.txt")()))
	w.Reject(t, "dana", w.pending(t, copyFrom("b c+d.txt")()), "")
	w.wantWrites(t, 0)
	copyFrom("dir//k.txt")().succeeds(t)
	boto3(getObject("a.txt")).is(t, `"K"`)

	const key = "new//é (1);v=2%2F&x?.json"
	for _, more := range []string{
		`Body=b"not JSON"`,
		`Body=b"{}", ContentType="application/json", Metadata={"owner": "a  b"}`,
		`Body=b"x" * 3_000_000`,
		`Body=b""`,
	} {
		w.approved(t, boto3.doing(`client.put_object(Bucket="reports", Key="`+key+`", `+more+`)`)).succeeds(t)
		boto3(getObject(key)+` == dict(`+more+`)["Body"].decode()`).is(t, "true")
	}
	w.approved(t, boto3.doing(`client.delete_object(Bucket="reports", Key="dir//k.txt")`)).succeeds(t)
	boto3(getObject("dir//k.txt")).fails(t, "NoSuchKey")
	w.wantWrites(t, 6)

	// The tool does check signatures.
	boto3(`session.client("s3", endpoint_url="`+w.server.URL+`", aws_access_key_id="`+awsKeyID+`", aws_secret_access_key="wrong").list_objects_v2(Bucket="reports")`).fails(t, "the signature is not that of")
}

func TestBoto3WithAJSONService(t *testing.T) {
	t.Parallel()
	w := start(t, "AWS", "https", func(w http.ResponseWriter, r *http.Request) {
		if _, err := verifySigV4(r, "dynamodb"); err != nil || r.Header.Get("X-Amz-Target") != "DynamoDB_20120810.DeleteTable" {
			writeJSON(w, 400, object{"__type": "InvalidSignatureException", "message": fmt.Sprint(err)})
			return
		}
		writeJSON(w, 200, object{})
	}, "service s3", "service dynamodb", `\s*opaque_paths`, "")
	boto3 := w.python(t, testkit.Token("bot"))
	w.lifeOfAWrite(t, boto3.doing(`session.client("dynamodb", endpoint_url="`+w.url+`").delete_table(TableName="orders")`), nil)
}

func TestBoto3ShowsTheMessageInEachProtocol(t *testing.T) {
	t.Parallel()
	w := start(t, "AWS", "http", s3API(), `read_only`, "deny `true` \"Closed <today> & tomorrow\"", `tool read GET`, "tool all *")
	boto3 := w.python(t, testkit.Token("bot"))
	for _, c := range []struct{ protocol, service, call string }{
		{"rest-xml", "s3", `put_object(Bucket="reports", Key="k", Body=b"{}", ContentType="application/x-amz-json-1.0")`},
		{"rest-xml", "route53", `list_hosted_zones()`},
		{"rest-json", "lambda", `list_functions()`},
		{"json", "sqs", `list_queues()`},
		{"query", "iam", `list_users()`},
		{"ec2", "ec2", `describe_regions()`},
		{"smithy-rpc-v2-cbor", "eventbridgev2", `list_event_buses()`},
	} {
		boto3(`(c := session.client("`+c.service+`", endpoint_url="`+w.url+`")).meta.service_model.resolved_protocol`).is(t, `"`+c.protocol+`"`)
		boto3("c."+c.call).fails(t, "An error occurred (denied)", "Countersign (denied): A rule forbids", "\nReason: Closed <today> & tomorrow")
	}
	boto3(`client.head_object(Bucket="reports", Key="k")`).fails(t, "An error occurred (403)")
	w.wantAnswers(t, "denied", 8)
	w.tool.Want(t, "")
}

// The gate signs these uploads with no request from boto3 to take anything from.
func TestBoto3UploadsRunOnApproval(t *testing.T) {
	t.Parallel()
	w := start(t, "AWS", "https", s3API(), "opaque_paths", "opaque_paths\non_approval run")
	boto3 := w.python(t, testkit.Token("bot"))
	for _, more := range []string{`Body=b"x" * 3_000_000`, `Body=__import__("gzip").compress(b"{}", mtime=0), ContentEncoding="gzip"`} {
		put := boto3.doing(`client.put_object(Bucket="reports", Key="é//a b", ` + more + `)`)
		w.AwaitState(t, w.Approve(t, "dana", w.pending(t, put())).Ref, "responded")
		put().succeeds(t)
		boto3(`client.get_object(Bucket="reports", Key="é//a b")["Body"].read() == dict(`+more+`)["Body"]`).is(t, "true")
	}
	w.wantAnswers(t, "replayed", 2)
	w.wantWrites(t, 2)
}
