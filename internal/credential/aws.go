package credential

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

// AWS is a key with which the gate signs each request, by Signature Version 4.
// The gate looks for credentials nowhere else.
type AWS struct {
	// The key. Placeholders in these three are filled in for each request, so
	// temporary credentials can be kept in files.
	AccessKeyID     string `json:"access_key_id"`
	SecretAccessKey string `json:"secret_access_key"`
	SessionToken    string `json:"session_token,omitempty"`

	// The region, such as "eu-west-1".
	Region string `json:"region"`

	// The service's signing name, such as "s3" or "execute-api".
	Service string `json:"service"`
}

const (
	contentSHA256 = "X-Amz-Content-Sha256"

	// The payload hash of an aws-chunked body that has a checksum and no signatures.
	unsignedChunks = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
)

// Headers returns the headers that the credential writes.
func (*AWS) Headers() []string {
	return []string{"Authorization", "X-Amz-Date", "X-Amz-Security-Token", contentSHA256}
}

// Check returns an error if a setting is missing.
func (c *AWS) Check() error {
	if c.AccessKeyID == "" || c.SecretAccessKey == "" || c.Region == "" || c.Service == "" {
		return errors.New("credential aws needs access_key_id, secret_access_key, region and service")
	}
	return nil
}

var scopePart = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

// Source returns the signer. It fills in placeholders with expand.
func (c *AWS) Source(expand func(string) string) (Source, error) {
	s := &signer{config: *c, expand: expand, region: expand(c.Region), service: expand(c.Service)}
	if !scopePart.MatchString(s.region) || !scopePart.MatchString(s.service) {
		return nil, errors.New("credential aws takes a region and a service in lower case, such as eu-west-1 and s3")
	}
	_, err := s.key()
	return s, err
}

type signer struct {
	config          AWS
	expand          func(string) string
	region, service string
}

func (s *signer) key() (aws.Credentials, error) {
	read := func(setting string) string { return strings.TrimSpace(s.expand(setting)) }
	c := &s.config
	key := aws.Credentials{AccessKeyID: read(c.AccessKeyID), SecretAccessKey: read(c.SecretAccessKey), SessionToken: read(c.SessionToken)}
	if !key.HasKeys() || key.SessionToken == "" && c.SessionToken != "" {
		return key, errors.New("a placeholder of credential aws has no value")
	}
	return key, checkHeaderValue("credential aws", key.AccessKeyID+key.SessionToken)
}

// Add counts the signature as a secret: for some minutes, whoever has it can
// send the same request again, round the gate.
func (s *signer) Add(r *Request) (Added, error) {
	payload, err := payloadHash(r)
	if err != nil {
		return Added{}, err
	}
	key, err := s.key()
	if err != nil {
		return Added{}, err
	}
	out := r.Out
	for _, name := range s.config.Headers() {
		delete(out.Header, name)
	}
	out.Header.Set(contentSHA256, payload)
	out.Host = wireHost(out)

	// A signer keeps its derived key by the key's ID, even if the secret has changed, so each request gets its own.
	signed := s.signable(out)
	err = v4.NewSigner().SignHTTP(out.Context(), key, signed, payload, s.service, s.region, time.Now(), func(o *v4.SignerOptions) {
		o.DisableURIPathEscaping = s.isS3()
	})
	if err != nil {
		return Added{}, fmt.Errorf("signing for AWS: %w", err)
	}
	for _, name := range s.config.Headers() {
		if values := signed.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	_, signature, _ := strings.Cut(out.Header.Get("Authorization"), "Signature=")
	return Added{Secrets: []string{key.SecretAccessKey, key.SessionToken}, Signature: signature}, nil
}

func (s *signer) isS3() bool {
	return s.service == "s3" || s.service == "s3express" || strings.HasPrefix(s.service, "s3-")
}

// signable returns the parts of r that are signed. The signer rewrites the query
// of what it is given, and the tool must get the one that was bound.
func (s *signer) signable(r *http.Request) *http.Request {
	// Go would leave out a parameter that has a semicolon.
	u := &url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: strings.ReplaceAll(r.URL.RawQuery, ";", "%3B")}
	if s.isS3() {
		u.RawPath = httpbinding.EscapePath(u.Path, false) // S3 signs the key, however it was escaped
	}
	signed := &http.Request{Method: r.Method, Host: r.Host, URL: u, Header: http.Header{}}
	for name, values := range r.Header {
		// Others may be changed on the way, by a load balancer. These must be signed.
		if len(values) > 0 && (strings.HasPrefix(name, "X-Amz") || strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "If-")) {
			signed.Header[name] = values
		}
	}
	return signed
}

// wireHost returns the Host to sign and send. AWS's own clients leave out a usual port.
func wireHost(r *http.Request) string {
	host := r.Host
	if host == "" {
		host = r.URL.Host
	}
	return strings.TrimSuffix(strings.TrimSuffix(host, ":443"), ":80")
}

// payloadHash says how the tool is to read the body. Only what is bound decides
// that, or the same approved bytes could be stored in two ways.
func payloadHash(r *Request) (string, error) {
	chunked := strings.Contains(strings.ToLower(strings.Join(r.Out.Header["Content-Encoding"], ",")), "aws-chunked")
	claimed := r.Agent.Get(contentSHA256)
	firstLine, _, _ := bytes.Cut(r.Body[:min(len(r.Body), 100)], []byte("\r\n"))
	switch {
	case r.Unread:
		return "", ErrNeedsBody
	case strings.HasPrefix(claimed, "STREAMING-AWS4-"), chunked && bytes.Contains(firstLine, []byte(";chunk-signature=")):
		return "", Unsignable("Each chunk of this body is signed with the agent's key, which the tool does not know, so it was not sent. Turn off chunked encoding or payload signing in the AWS client, or reach the gate over HTTPS.")
	case !chunked && strings.HasPrefix(claimed, "STREAMING-"):
		return "", Unsignable("This body is in chunks, but does not say so, and was not sent. Send it with Content-Encoding: aws-chunked.")
	case !chunked:
		sum := sha256.Sum256(r.Body)
		return hex.EncodeToString(sum[:]), nil
	case r.Out.Header["X-Amz-Trailer"] == nil || r.Out.Header["X-Amz-Decoded-Content-Length"] == nil:
		return "", Unsignable("An aws-chunked body needs X-Amz-Trailer and X-Amz-Decoded-Content-Length, so it was not sent. If the request had them, tell the user that the gate needs other_headers bind.")
	}
	return unsignedChunks, nil
}
