package sdks_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file checks Signature Version 4 as AWS does. It shares no code with the gate's signer.

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)$`)

// verifySigV4 returns the payload of a request that has been signed with the tool's key.
func verifySigV4(r *http.Request, service string) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	m := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if m == nil || m[1] != awsKeyID {
		return nil, errors.New("not signed with the tool's key")
	}
	scope, signed, signature := m[2], strings.Split(m[3], ";"), m[4]
	date := r.Header.Get("X-Amz-Date")
	at, err := time.Parse("20060102T150405Z", date)
	if err != nil || time.Since(at).Abs() > 15*time.Minute || scope != date[:8]+"/eu-west-1/"+service+"/aws4_request" {
		return nil, fmt.Errorf("wrong date %q or scope %q", date, scope)
	}
	header := r.Header.Clone()
	header.Set("Host", r.Host)
	for name := range header {
		name = strings.ToLower(name)
		if (name == "host" || strings.HasPrefix(name, "x-amz-")) && !slices.Contains(signed, name) {
			return nil, fmt.Errorf("%s is not signed", name)
		}
	}

	digest, path := hexSum(body), uriEncode(r.URL.Path, "/")
	if service == "s3" {
		claimed := header.Get("X-Amz-Content-Sha256")
		body, err = s3Payload(header, claimed, body)
		if err != nil {
			return nil, err
		}
		digest = claimed
	} else {
		path = uriEncode(path, "/")
	}
	lines := []string{r.Method, path, canonicalQuery(r.URL.Query())}
	for _, name := range signed {
		lines = append(lines, name+":"+strings.Join(strings.Fields(strings.Join(header.Values(name), ",")), " "))
	}
	canonical := strings.Join(append(lines, "", m[3], digest), "\n")

	key := []byte("AWS4" + awsSecret)
	for _, part := range append(strings.Split(scope, "/"), "AWS4-HMAC-SHA256\n"+date+"\n"+scope+"\n"+hexSum([]byte(canonical))) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if hex.EncodeToString(key) != signature {
		return nil, fmt.Errorf("the signature is not that of:\n%s", canonical)
	}
	return body, nil
}

// s3Payload takes off any aws-chunked framing, and checks each digest that the request gives.
func s3Payload(h http.Header, claimed string, body []byte) ([]byte, error) {
	checksum := h.Get("X-Amz-Checksum-Crc32")
	switch claimed {
	case hexSum(body), "UNSIGNED-PAYLOAD":
	case "STREAMING-UNSIGNED-PAYLOAD-TRAILER":
		var trailer string
		body, trailer = unchunk(string(body))
		name, value, _ := strings.Cut(strings.TrimSpace(trailer), ":")
		if name != h.Get("X-Amz-Trailer") || strconv.Itoa(len(body)) != h.Get("X-Amz-Decoded-Content-Length") {
			return nil, errors.New("the chunks or the trailer are not as the headers say")
		}
		checksum = value
	default:
		return nil, fmt.Errorf("the body's digest is not %q", claimed)
	}
	sum := crc32.NewIEEE()
	sum.Write(body)
	if checksum != "" && checksum != base64.StdEncoding.EncodeToString(sum.Sum(nil)) {
		return nil, errors.New("wrong CRC32")
	}
	return body, nil
}

func unchunk(framed string) (payload []byte, trailer string) {
	for {
		line, rest, _ := strings.Cut(framed, "\r\n")
		n, _ := strconv.ParseUint(line, 16, 31)
		if n == 0 || int(n)+2 > len(rest) {
			return payload, rest
		}
		payload, framed = append(payload, rest[:n]...), rest[n+2:]
	}
}

func canonicalQuery(query url.Values) string {
	var pairs []string
	for name, values := range query {
		for _, value := range values {
			pairs = append(pairs, uriEncode(name, "")+"\x00"+uriEncode(value, "")) // so that they sort by name first
		}
	}
	slices.Sort(pairs)
	return strings.ReplaceAll(strings.Join(pairs, "&"), "\x00", "=")
}

func uriEncode(s, keep string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~"+keep, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

func hexSum(b []byte) string { return fmt.Sprintf("%x", sha256.Sum256(b)) }
