package explain

import (
	"errors"
	"net/url"
	"strings"
)

// encodeBody puts the request's body in Args, in whichever way it was given.
func (r *Request) encodeBody() error {
	given := 0
	use := func(data []byte, contentType string) {
		r.Args = data
		given++
		if contentType != "" && !r.hasContentType() {
			r.ContentType = &contentType
		}
	}
	if r.Args != nil {
		use(r.Args, "")
	}
	if r.Body != nil {
		use([]byte(*r.Body), "")
	}
	if r.BodyBase64 != nil {
		use(r.BodyBase64, "")
	}
	if r.Form != nil {
		form := url.Values{}
		for name, value := range r.Form {
			form.Set(name, value)
		}
		use([]byte(form.Encode()), "application/x-www-form-urlencoded")
	}
	if given > 1 {
		return errors.New("give only one of args, body, body_base64 and form")
	}
	return nil
}

func (r *Request) hasContentType() bool {
	for name := range r.Headers {
		if strings.EqualFold(name, "Content-Type") {
			return true
		}
	}
	return r.ContentType != nil
}
