package body

import (
	"bytes"
	"mime"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	multipartType  = "multipart/form-data"
	maxPartHeaders = 4 << 10 // bytes
)

// Parsers of multipart differ on nearly all that RFC 7578 leaves open, and package
// mime/multipart hides what it has forgiven. So these accept only what clients write.
var (
	boundaryParameter = regexp.MustCompile(`^(?i:multipart/form-data)(?:; *(?i:charset)=[\w-]+)?; *(?i:boundary)=` +
		`(?:([\w'+./=-]{1,70})|"([\w'()+./:=?-]{1,70})")(?:; *(?i:charset)=[\w-]+)?$`)
	disposition = regexp.MustCompile(`^form-data; *name=("[^"\\;%]+"|[\w.-]+)` +
		`(?:; *filename=("[^"\\]*"|[\w.-]+)(?:; *filename\*=(?i:utf-8)''([\w.%-]+))?)?$`)
	hiddenParameter = regexp.MustCompile(`(?i);.*name\*?\s*=|=\?.*\?=`)
)

// decodeMultipart reads multipart/form-data with no preamble, no epilogue and no bare line feeds.
func decodeMultipart(data []byte, contentType string) (fields []FormField, err error) {
	m := boundaryParameter.FindStringSubmatch(contentType)
	if m == nil {
		return nil, ambiguous("form", "its Content-Type must have one plain boundary")
	}
	delimiter := []byte("--" + m[1] + m[2])
	rest, ok := bytes.CutPrefix(data, delimiter)
	for ok {
		if end := string(rest[:min(len(rest), 5)]); end == "--" || end == "--\r\n" {
			return fields, nil
		}
		if len(fields) == maxFormFields {
			return nil, errManyFields
		}
		// Wherever the delimiter next appears, some parser ends the part there.
		part, next, found := bytes.Cut(rest, delimiter)
		part, opens := bytes.CutPrefix(part, crlf)
		part, closes := bytes.CutSuffix(part, crlf)
		if !found || !opens || !closes {
			break
		}
		field, err := decodePart(part)
		if err != nil {
			return nil, err
		}
		fields, rest = append(fields, field), next
	}
	return nil, ambiguous("form", "its boundary must begin and end the body, and stand only on lines of its own that end in CRLF")
}

func decodePart(part []byte) (f FormField, err error) {
	head, content, found := bytes.Cut(part, []byte("\r\n\r\n"))
	if !found || len(head) > maxPartHeaders || !utf8.Valid(head) {
		return f, ambiguous("form", "a part must have at most %d bytes of headers in UTF-8, and then an empty line", maxPartHeaders)
	}
	headers, err := partHeaders(string(head), len(content))
	if err != nil {
		return f, err
	}
	m := disposition.FindStringSubmatch(headers["content-disposition"])
	if m == nil {
		return f, ambiguous("form", `a part's Content-Disposition must be form-data; name="NAME", perhaps with a filename, and with no escapes`)
	}
	f.Name = strings.Trim(m[1], `"`)
	contentType := headers["content-type"]
	if m[2] != "" {
		f.File = &File{Filename: strings.Trim(m[2], `"`), ContentType: contentType, Content: content}
		return f, checkFilename(f, m[3])
	}
	f.Value = view(content)
	media, params, err := mime.ParseMediaType(contentType)
	isText := contentType == "" || err == nil && (media == "text/plain" || IsJSON(media))
	if !isText || !utf8.Valid(content) || !readsAsUTF8(params["charset"], f) {
		return f, ambiguous("form", "the part %.60q has no filename, and is not text in UTF-8", f.Name)
	}
	return f, nil
}

// partHeaders returns a part's headers by their names in lowercase.
func partHeaders(head string, size int) (map[string]string, error) {
	headers := map[string]string{}
	for line := range strings.SplitSeq(head, "\r\n") {
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.ToLower(name), strings.Trim(value, " ")
		_, repeated := headers[name]
		plain := false
		switch name {
		case "content-disposition":
			plain = true
		case "content-type":
			plain = !strings.Contains(strings.ToLower(value), "name") && !strings.Contains(value, ":")
		case "content-length":
			plain = value == strconv.Itoa(size)
		case "content-transfer-encoding":
			plain = value == "binary" || value == "8bit" || value == "7bit"
		}
		if !plain || repeated || strings.ContainsFunc(line, unicode.IsControl) {
			return nil, ambiguous("form", "parsers differ on a part with the header %.80q", line)
		}
		headers[name] = value
	}
	return headers, nil
}

// checkFilename takes the value of filename*, which .NET sends beside filename, or nothing.
func checkFilename(f FormField, extended string) error {
	name := f.File.Filename
	other, err := url.PathUnescape(extended)
	switch {
	case hiddenParameter.MatchString(name), extended != "" && (err != nil || other != name):
		return ambiguous("form", "parsers differ on the filename of %.60q", f.Name)
	case name == "" && len(f.File.Content) > 0:
		return ambiguous("form", "the filename of %.60q is empty, so some parsers take it for text", f.Name)
	}
	return nil
}
