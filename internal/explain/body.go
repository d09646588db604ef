package explain

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/store"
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
	if r.Push != nil {
		push, err := encodePush(r.Push)
		if err != nil {
			return err
		}
		use(push, body.PushType)
	}
	if given > 1 {
		return errors.New("give only one of args, body, body_base64, form and push")
	}
	return nil
}

// encodePush writes the commands of a push, with made-up object IDs and no pack.
func encodePush(updates []string) (push []byte, _ error) {
	const maxUpdate = 4096
	none := strings.Repeat("0", 40)
	for i, update := range updates {
		from, to := strings.Repeat("1", 40), strings.Repeat("2", 40)
		ref, creates := strings.CutPrefix(update, "create ")
		ref, deletes := strings.CutPrefix(ref, "delete ")
		switch {
		case !strings.HasPrefix(ref, "refs/") || len(ref) > maxUpdate || creates && deletes:
			return nil, fmt.Errorf(`%.80q is not an update: write a whole ref such as refs/heads/main, perhaps after "create " or "delete "`, update)
		case creates:
			from = none
		case deletes:
			to = none
		}
		line := from + " " + to + " " + ref
		if i == 0 {
			line += "\x00report-status"
		}
		push = fmt.Appendf(push, "%04x%s", len(line)+4, line)
	}
	return append(push, "0000"...), nil
}

// read says in a line what the rules find in a body whose format the tool declares.
func (g *loaded) read(args *store.Arguments) string {
	r := body.RequestOf(&args.Binding, args.Body)
	if decoded := api.Decode(&args.Binding, args.Body, g.Options.MaxBody); decoded != nil {
		r.Content = decoded.Body
	}
	var items []string
	switch g.BodyFormat(&args.Binding) {
	case body.GraphQL:
		request, err := body.DecodeGraphQL(r)
		if err != nil {
			return ""
		}
		for _, f := range request.Fields {
			items = append(items, request.Operation+" "+f.Name+" "+string(f.Args.Raw))
		}
	case body.Git:
		push, err := body.DecodePush(r)
		if err != nil {
			return ""
		}
		for _, u := range push.Updates {
			verb := "update "
			if u.Creates() {
				verb = "create "
			} else if u.Deletes() {
				verb = "delete "
			}
			items = append(items, verb+u.Ref)
		}
	}
	return text.Clip(1000, strings.Join(items, "; "))
}

func (r *Request) hasContentType() bool {
	for name := range r.Headers {
		if strings.EqualFold(name, "Content-Type") {
			return true
		}
	}
	return r.ContentType != nil
}
