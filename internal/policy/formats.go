package policy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/countersign-proxy/countersign/internal/body"
)

// checkBody returns an error unless the tool can have its Body.
func (t *Tool) checkBody() error {
	switch {
	case t.Body == "":
		return nil
	case t.Body != body.GraphQL && t.Body != body.Git:
		return fmt.Errorf("body must be graphql or git, not %q: JSON and forms are known by their Content-Type", t.Body)
	case t.Path == "":
		return errors.New("body is for HTTP gates: the arguments of an MCP call are JSON")
	}
	return nil
}

// Format returns the body format that a match declares, if any. The match may be nil.
// If the request could be one of several tools, it is that of the first which declares one.
func (t *Tool) Format() body.Format {
	if t == nil {
		return ""
	}
	format := t.Body
	for _, other := range t.lookalikes {
		format = cmp.Or(format, other.Format())
	}
	return format
}

// bodyDoubt returns why a request can be neither read-only nor allowed as the
// format that its tool declares, even by a condition that does not read it.
func (v *variables) bodyDoubt() error {
	if v.in.BodyUnknown {
		return errBodyUnknown
	}
	value, _ := v.ResolveName(string(v.tool.Body))
	if err, failed := value.(*types.Err); failed {
		return err
	}
	return v.formatDoubt
}

// isProbe reports whether a request is git's test of its credential, which changes nothing.
func (t *Tool) isProbe(in *Input) bool {
	return t.Body == body.Git && !t.oddPath && !in.BodyUnknown && !in.Overridden &&
		strings.HasSuffix(in.Path, "/git-receive-pack") && body.IsProbe(in.request())
}

func (v *variables) parseGit() ref.Val {
	if v.in.BodyUnknown {
		return v.unknown()
	}
	push, err := body.DecodePush(v.in.request())
	if err != nil {
		return v.fail(err)
	}
	if len(push.Updates) == 0 { // or all() would be true of it
		return v.fail(fmt.Errorf("%w push: it updates no ref", body.ErrAmbiguous))
	}
	v.formatDoubt = push.Doubt()
	updates := make([]ref.Val, len(push.Updates))
	for i, u := range push.Updates {
		updates[i] = v.record().
			set("ref", types.String(u.Ref)).set("old", types.String(u.Old)).set("new", types.String(u.New)).
			set("create", types.Bool(u.Creates())).set("delete", types.Bool(u.Deletes()))
	}
	return v.record().set("updates", types.NewRefValList(types.DefaultTypeAdapter, updates))
}

func (v *variables) parseGraphQL() ref.Val {
	if v.in.BodyUnknown {
		return v.unknown()
	}
	request, err := body.DecodeGraphQL(v.in.request())
	if err != nil {
		return v.fail(err)
	}
	if v.in.Overridden {
		return v.fail(fmt.Errorf("%w GraphQL request: a header overrides its method", body.ErrAmbiguous))
	}
	v.formatDoubt = request.Doubt
	names, args := make([]string, len(request.Fields)), v.record()
	for i, f := range request.Fields {
		names[i] = f.Name
		args.set(f.Name, v.value(f.Args))
	}
	return v.record().set("operation", types.String(request.Operation)).set("fields", texts(names)).set("args", args)
}

func texts(list []string) ref.Val { return types.NewStringList(types.DefaultTypeAdapter, list) }
