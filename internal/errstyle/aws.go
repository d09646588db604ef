package errstyle

import (
	"cmp"
	"encoding/xml"
	"net/http"
	"regexp"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/countersign-proxy/countersign/internal/api"
)

// aws answers in the protocol that the request is in. The error's code is the
// gate's, which no SDK takes for throttling or for a credential to refresh.
func aws(f *refusal) api.Response {
	h, service := f.request.Header, awsService(f.request)
	contentType := h.Get("Content-Type")
	type xmlError struct{ Code, Message string }
	e := xmlError{f.Code, f.message}
	members := map[string]string{"__type": f.Code, "message": f.message}

	var res api.Response
	switch {
	case strings.HasPrefix(service, "s3"): // first, since an object can have any content type
		return awsXML(f, "Error", e)
	case h.Get("Smithy-Protocol") == "rpc-v2-cbor":
		encoded, _ := cbor.Marshal(members) // strings always encode
		res = respond(f.Status, "application/cbor", encoded)
		res.Header.Set("Smithy-Protocol", "rpc-v2-cbor")
	case contentType == "application/x-amz-json-1.0", contentType == "application/x-amz-json-1.1":
		res = api.JSON(f.Status, contentType, members)
	case service == "ec2":
		return awsXML(f, "Response", struct {
			Error xmlError `xml:"Errors>Error"`
		}{e})
	case service == "route53", service == "cloudfront", isAWSQuery(f.request):
		return awsXML(f, "ErrorResponse", struct{ Error xmlError }{e})
	case service == "": // unsigned, which S3's clients can be
		return awsXML(f, "Error", e)
	default:
		res = api.JSON(f.Status, "application/json", members)
	}
	res.Header.Set("X-Amzn-Errortype", f.Code)
	return res
}

var credentialScope = regexp.MustCompile(`/([a-z0-9-]+)/aws4_request\b`)

// awsService returns the service that the agent signed its request for, if it signed it.
func awsService(r *http.Request) string {
	credential := cmp.Or(r.Header.Get("Authorization"), r.URL.Query().Get("X-Amz-Credential"))
	if m := credentialScope.FindStringSubmatch(credential); m != nil {
		return m[1]
	}
	return ""
}

// isAWSQuery reports whether r is in the query protocol, as that of IAM, STS or SNS.
func isAWSQuery(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") || r.URL.Query().Has("Action")
}

func awsXML(f *refusal, root string, content any) api.Response {
	var b strings.Builder
	b.WriteString(xml.Header)
	_ = xml.NewEncoder(&b).EncodeElement(content, xml.StartElement{Name: xml.Name{Local: root}}) // strings always encode
	return respond(f.Status, "application/xml", []byte(b.String()))
}
