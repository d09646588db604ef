package tooldef

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/approval"
	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/text"
)

// Limits on the search of a schema, whose references may form a cycle.
const (
	maxArguments = 100
	maxDepth     = 8       // of an argument
	maxSchemas   = 64      // that may describe one value
	maxScanned   = 8 << 20 // bytes of schema, counted each time they are read
	maxWords     = 2000    // bytes, for one argument
)

// Claims returns what the server says of a tool, and of each of these arguments.
func (e Entry) Claims(arguments []byte) *api.ToolDefinition {
	d := &api.ToolDefinition{Status: e.Status, Since: e.Since, Replaced: e.Replaced, Definition: e.JSON}
	if e.Digest != (approval.Digest{}) {
		d.SHA256 = e.Digest.String()
	}
	tool := gjson.ParseBytes(e.JSON)
	d.Title, d.Description = cmp.Or(tool.Get("title").Str, tool.Get("annotations.title").Str), tool.Get("description").Str
	d.Destructive, d.ReadOnly = hint(tool.Get("annotations.destructiveHint")), hint(tool.Get("annotations.readOnlyHint"))

	schema := tool.Get("inputSchema")
	if root, err := body.New(arguments, "application/json").Root(); err == nil && schema.IsObject() {
		s := search{root: schema, room: maxScanned}
		s.describe(root, "", 0, s.expand(nil, schema))
		d.Arguments, d.ArgumentsPartial = s.found, s.partial || s.room < 0
	}
	return d
}

func hint(r gjson.Result) *bool {
	if !r.IsBool() {
		return nil
	}
	return new(r.Bool())
}

// A search follows arguments down a JSON Schema. It validates nothing.
type search struct {
	root    gjson.Result
	room    int
	found   []api.ArgumentClaim
	partial bool
}

// get returns nothing once the search has read too much.
func (s *search) get(schema gjson.Result, path string) gjson.Result {
	if s.room -= len(schema.Raw); s.room < 0 {
		return gjson.Result{}
	}
	return schema.Get(path)
}

// expand adds a schema to all, with those that it refers to or is made of.
func (s *search) expand(all []gjson.Result, schema gjson.Result) []gjson.Result {
	if !schema.Exists() || slices.ContainsFunc(all, func(r gjson.Result) bool { return r.Raw == schema.Raw }) {
		return all
	}
	if len(all) == maxSchemas {
		s.partial = true
		return all
	}
	all = append(all, schema)
	// Only a reference into the same document is followed.
	if pointer, local := strings.CutPrefix(s.get(schema, `\$ref`).Str, "#"); local {
		target := s.root
		for _, step := range strings.Split(pointer, "/")[1:] {
			target = s.get(target, gjson.Escape(pointerEscapes.Replace(step)))
		}
		all = s.expand(all, target)
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, part := range s.get(schema, keyword).Array() {
			all = s.expand(all, part)
		}
	}
	return all
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// below returns the schemas under a path of any of these.
func (s *search) below(schemas []gjson.Result, path string) (found []gjson.Result) {
	for _, schema := range schemas {
		found = s.expand(found, s.get(schema, path))
	}
	return found
}

// describe finds the words for the members of a value. All the items of an array share theirs.
func (s *search) describe(v body.Value, path string, depth int, schemas []gjson.Result) {
	if len(schemas) == 0 || depth > maxDepth || v.Kind != body.Object && v.Kind != body.Array {
		return
	}
	if v.Kind == body.Array {
		items := s.below(schemas, "items")
		for item := range v.Members() {
			s.describe(item.Value, path+"[]", depth+1, items)
		}
		return
	}
	for member := range v.Members() {
		key := member.Key.Text()
		own := s.below(schemas, "properties."+gjson.Escape(key))
		claim := api.ArgumentClaim{Path: strings.TrimPrefix(path+"."+key, "."), Description: s.words(own), Undeclared: own == nil}
		// An object below the top often takes any key, and then there is nothing to say.
		isNew := !slices.ContainsFunc(s.found, func(c api.ArgumentClaim) bool { return c.Path == claim.Path })
		if isNew && (claim.Description != "" || claim.Undeclared && depth == 0 && !s.partial) && s.room >= 0 {
			if len(s.found) == maxArguments {
				s.room = -1
				return
			}
			s.found = append(s.found, claim)
		}
		s.describe(member.Value, claim.Path, depth+1, own)
	}
}

// words returns each description, since the search can't tell which of several alternatives applies.
func (s *search) words(schemas []gjson.Result) string {
	var all []string
	for _, schema := range schemas {
		if words := s.get(schema, "description").Str; words != "" && !slices.Contains(all, words) {
			all = append(all, words)
		}
	}
	return text.Clip(maxWords, strings.Join(all, "\n"))
}
