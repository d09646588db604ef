package wording

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/internal/api"
	"github.com/countersign-proxy/countersign/internal/body"
	"github.com/countersign-proxy/countersign/internal/gitpack"
)

// Limits on what is shown of a pack. Every ref is listed.
const (
	maxCommits  = 50
	maxFiles    = 300
	maxPackText = 4 << 20 // bytes of messages and files
)

// pushLayout lays out one push.
type pushLayout struct {
	*View
	*Layout
	pack   *gitpack.Pack
	differ *differ

	fileRoom, textRoom int
}

func (v *View) layOutPush(l *Layout) {
	push, err := body.DecodePush(asRulesRead(v.Exact))
	if err == nil && len(push.Updates) == 0 {
		err = errors.New("it updates no ref")
	}
	if err != nil {
		v.unreadable(l, "a git push", err)
		return
	}
	if doubt := push.Doubt(); doubt != nil {
		l.Alerts = append(l.Alerts, Sentence(doubt))
	}
	p := pushLayout{v, l, gitpack.Read(push.Pack, len(push.Updates[0].New)), newDiffer(DiffRoom), maxFiles, maxPackText}
	refs := Section{Title: "Refs"}
	var commits []*gitpack.Commit
	seen := map[string]bool{}
	for _, u := range deletionsFirst(push.Updates) {
		var h gitpack.History
		if !u.Deletes() {
			h = p.pack.History(u.Old, u.New)
		}
		refs.Items = append(refs.Items, p.ref(u, h))
		for _, c := range h.Commits {
			if !seen[c.ID] {
				seen[c.ID], commits = true, append(commits, c)
			}
		}
	}
	for _, option := range push.Options {
		refs.Items = append(refs.Items, Item{Label: "Push option", Value: v.Masker.Text("a push option", option)})
	}
	if len(commits) > maxCommits {
		refs.Note, l.Partial = "The pack has "+Plural(len(commits), "commit")+", of which "+Count(maxCommits)+" are shown.", true
	}
	l.Name, l.Sections = "Push", []Section{refs}
	for _, c := range commits[:min(len(commits), maxCommits)] {
		p.commit(c)
	}
	p.rest()
	if p.pack.Err != nil {
		l.Alerts, l.Partial = append(l.Alerts, Capitalize(p.pack.Err.Error())+", so it may have other commits and files than those shown."), true
	}
}

// deletionsFirst keeps a deletion from being lost among many updates.
func deletionsFirst(updates []body.RefUpdate) []body.RefUpdate {
	others := slices.DeleteFunc(slices.Clone(updates), body.RefUpdate.Deletes)
	return append(slices.DeleteFunc(slices.Clone(updates), func(u body.RefUpdate) bool { return !u.Deletes() }), others...)
}

func refVerb(u body.RefUpdate) string {
	switch {
	case u.Deletes():
		return "delete"
	case u.Creates():
		return "create"
	}
	return "update"
}

func shortID(id string) string { return id[:min(len(id), 12)] }

func (p *pushLayout) ref(u body.RefUpdate, h gitpack.History) Item {
	item := Item{Name: p.Masker.Text("a ref", u.Ref), Badge: refVerb(u), Tone: "plain", Value: shortID(u.Old) + " → " + shortID(u.New)}
	switch {
	case u.Deletes():
		item.Tone, item.Value = "bad", "was "+shortID(u.Old)
		return item
	case u.Creates():
		item.Value = "at " + shortID(u.New)
	case h.Extends:
		item.Note = "It builds on the old commit, so no history is lost."
	case h.Missing == nil:
		item.Badge, item.Tone, item.Note = "forced update", "bad", "It does not build on the old commit, so it replaces the ref’s history."
	default:
		item.Badge, item.Tone, item.Note = "update, perhaps forced", "warn", "The pack does not show that it builds on the old commit, so history may be lost."
	}
	switch {
	case h.Commits == nil && h.Missing != nil:
		item.Note = sentences(item.Note, "The gate can’t read the new commit in the pack. The server may have it already.")
	case h.Missing != nil:
		item.Note = sentences(item.Note, "It builds on a commit that is not in the pack, whose history the gate can’t see.")
	}
	return item
}

func (p *pushLayout) commit(c *gitpack.Commit) {
	s := Section{Title: "Commit " + shortID(c.ID)}
	if c.IsTag {
		s.Title = "Tag " + shortID(c.ID)
	}
	message := Item{Label: "Message"}
	p.addText(&message, "a commit message", bytes.TrimRight([]byte(c.Message), "\n"))
	author := Item{Label: "Names as author"}
	if p.fits(len(c.Author)) {
		author.Value = p.Masker.Text("an author", c.Author)
	}
	s.Items = []Item{author, message}
	files, complete := p.pack.Files(c, p.fileRoom)
	for _, f := range files {
		s.Items = append(s.Items, p.file(f))
	}
	switch {
	case complete:
	case p.fileRoom <= 0:
		s.Note, p.Partial = "It may change more files than are listed.", true
	case files == nil:
		s.Note = "The gate can’t tell from the pack which files it changes."
	default:
		s.Note = "It may also delete, rename or change other files: the pack lacks what it would be compared with."
	}
	if len(c.Parents) > 1 {
		s.Note = sentences("It is a merge, and is compared with its first parent.", s.Note)
	}
	p.Sections = append(p.Sections, s)
}

var modeNotes = map[gitpack.Mode]string{
	gitpack.Executable: "Executable.", gitpack.Symlink: "A symbolic link.", gitpack.Submodule: "A submodule.",
	gitpack.Directory: "A directory, whose files are not listed.",
}

func (p *pushLayout) file(f gitpack.File) Item {
	p.fileRoom--
	item := Item{Name: p.Masker.Text("a path", f.Path), Badge: string(f.Change), Tone: "plain"}
	switch {
	case f.Change == gitpack.Deleted:
		item.Tone = "bad"
	case f.Mode == gitpack.Directory || f.Mode == gitpack.Submodule:
	case f.Size < 0:
		item.Note = "The gate can’t read its content in the pack."
	case f.Content == nil:
		item.Note, p.Partial = Plural(f.Size, "byte")+", too large to show.", true
	default:
		p.addText(&item, f.Path, f.Content)
		item.Note = strings.TrimSuffix(item.Note, ".") + "."
		p.addDiff(&item, f)
	}
	item.Note = sentences(modeNotes[f.Mode], item.Note)
	return item
}

// addDiff leaves a file's text whole unless all of the difference can be shown.
func (p *pushLayout) addDiff(item *Item, f gitpack.File) {
	if item.Text == "" || f.Before == nil || len(f.Before) > p.textRoom || !isText(f.Before) {
		return
	}
	p.textRoom -= len(f.Before)
	before := p.Masker.Text(f.Path+", as it was", string(f.Before))
	if c := p.differ.change("parent → commit", before, item.Text); !c.Partial {
		item.Text, item.Diff = "", []Change{c}
		item.hiddenInDiff = slices.ContainsFunc(c.Lines, func(l DiffLine) bool {
			var line strings.Builder
			for _, run := range l.Runs {
				line.WriteString(run.Text)
			}
			return l.Sign == Added && Kinds(line.String()) != nil
		})
	}
}

func (p *pushLayout) fits(size int) bool {
	if size > p.textRoom {
		p.Partial = true
		return false
	}
	p.textRoom -= size
	return true
}

// addText notes the size of anything but a message that is shown.
func (p *pushLayout) addText(item *Item, place string, content []byte) {
	if !p.fits(len(content)) {
		item.Note = Plural(len(content), "byte") + ", too large to show"
		return
	}
	if item.Note, item.Text = p.View.file(place, content); item.Label == "Message" && item.Text != "" {
		item.Note = ""
	}
	p.Partial = p.Partial || item.Text == "" && len(content) > 0
}

// rest shows what the pack holds that no commit above accounts for.
func (p *pushLayout) rest() {
	unnamed := Section{Title: "Other files in the pack", Note: "The gate can’t tell their paths."}
	for _, f := range p.pack.Unnamed() {
		if p.fileRoom <= 0 {
			unnamed.Note, p.Partial = sentences(unnamed.Note, "There are more than are listed."), true
			break
		}
		item := p.file(f)
		item.Label, item.Badge = "Object "+shortID(f.ID), ""
		unnamed.Items = append(unnamed.Items, item)
	}
	if unnamed.Items != nil {
		p.Sections = append(p.Sections, unnamed)
	}
	if p.pack.Deltas == 0 {
		return
	}
	thin := Section{Title: "Changes that the gate can’t read whole", Note: "The pack has " + Plural(p.pack.Deltas, "object") +
		" written as a difference from one that the gate doesn’t have. Such a difference gives only the pieces that it adds: " +
		"not the file’s name, where they go, or what is removed. With git push --no-thin, files come whole."}
	for _, runs := range p.pack.Fragments() {
		// Those of a tree are binary.
		if content := bytes.Join(runs, []byte("\n[…]\n")); len(content) > 0 && p.fileRoom > 0 && isText(content) {
			item := Item{Label: "Added text"}
			p.addText(&item, "added text", content)
			item.Note, p.fileRoom = "", p.fileRoom-1
			thin.Items = append(thin.Items, item)
		}
	}
	p.Sections, p.Partial = append(p.Sections, thin), true
}

func (v *View) pushGist() (pairs []api.Pair) {
	push, err := body.DecodePush(asRulesRead(v.Exact))
	if err != nil {
		return nil
	}
	for _, u := range deletionsFirst(push.Updates) {
		pairs = append(pairs, api.Pair{Name: refVerb(u), Value: v.Masker.Text("a ref", u.Ref)})
	}
	return pairs
}
