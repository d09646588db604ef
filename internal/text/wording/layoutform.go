package wording

import (
	"cmp"
	"sort"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/mask"
)

// layOutMultipart returns the form's values that are no files.
func (v *View) layOutMultipart(l *Layout) []Item {
	fields, err := body.DecodeForm(asRulesRead(v.Exact))
	if err != nil {
		v.unreadable(l, "a form", err)
		return nil
	}
	values, files := Section{Title: "Fields"}, Section{Title: "Files", Note: "A file’s name and type are the agent’s word."}
	for _, f := range fields {
		item := Item{Name: v.Masker.Text("a field’s name", f.Name), Value: v.formValue(f), Kind: body.String}
		if f.File == nil {
			values.Items = append(values.Items, item)
			continue
		}
		item.Kind = ""
		item.Value += " (" + cmp.Or(v.Masker.Text(f.Name, f.File.ContentType), "no type") + ")"
		item.Note, item.Text = v.file(f.Name, f.File.Content)
		item.Note = withDigest(item.Note, f.File.Content)
		l.Partial = l.Partial || item.Text == "" && len(f.File.Content) > 0
		files.Items = append(files.Items, item)
	}
	for _, s := range []Section{values, files} {
		if s.Items != nil {
			l.Name, l.Sections = "Form", append(l.Sections, s)
		}
	}
	return values.Items
}

// formValue returns a field's value, or a file's name, with the masks that the whole body has there.
func (v *View) formValue(f body.FormField) string {
	if f.File != nil {
		return v.Masker.Text(f.Name, f.File.Filename)
	}
	start, _ := f.In(v.Exact.Content())
	var spans []mask.Span
	for _, s := range v.Spans[sort.Search(len(v.Spans), func(i int) bool { return v.Spans[i].Start >= start }):] {
		if s.Start, s.End = s.Start-start, s.End-start; s.End > len(f.Value) {
			break
		}
		spans = append(spans, s)
	}
	return string(mask.Apply([]byte(f.Value), spans))
}

func (v *View) multipartGist() (pairs []api.Pair) {
	fields, _ := body.DecodeForm(asRulesRead(v.Exact)) // the call's page says what is wrong
	var values []api.Pair
	for _, f := range fields {
		pair := api.Pair{Name: v.Masker.Text("a field’s name", f.Name), Value: v.formValue(f)}
		if f.File == nil {
			values = append(values, pair)
			continue
		}
		pair.Value += " (" + Plural(len(f.File.Content), "byte") + ")"
		pairs = append(pairs, pair)
	}
	return append(pairs, values...)
}
