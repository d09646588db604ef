package gitpack

import (
	"cmp"
	"strings"
)

// maxSteps bounds the commits, tree entries and instructions that are visited after a
// pack is read. A few trees that name each other can hold billions of paths.
const maxSteps = 1_000_000

// step reports whether there is time for one more.
func (p *Pack) step() bool { return p.spend(1) }

func (p *Pack) spend(steps int) bool {
	if p.steps = max(p.steps-steps, -1); p.steps < 0 {
		p.Err = cmp.Or(p.Err, ErrTooLarge)
	}
	return p.steps >= 0
}

// Commit is a commit or an annotated tag. Its author is whoever it says.
type Commit struct {
	ID      string
	IsTag   bool
	Author  string // a name and an address
	Message string
	Parents []string // of a tag: what it points to

	tree string
}

// commit returns nil if the pack does not have it.
func (p *Pack) commit(id string) *Commit {
	o := p.byID[id]
	if o == nil || o.data == nil || o.kind != commitKind && o.kind != tagKind || !p.spend(1+o.size/64) {
		return nil
	}
	head, message, _ := strings.Cut(string(o.data), "\n\n")
	c := &Commit{ID: id, IsTag: o.kind == tagKind, Message: message}
	// Git takes the tree only from the first line, and parents only from those right after it.
	inParents := false
	for i, line := range strings.Split(head, "\n") {
		switch name, value, _ := strings.Cut(line, " "); {
		case i == 0 && name == "tree" && !c.IsTag:
			c.tree, inParents = strings.ToLower(value), true
		case i == 0 && name == "object" && c.IsTag, inParents && name == "parent":
			c.Parents = append(c.Parents, strings.ToLower(value))
		case c.Author == "" && (name == "author" || name == "tagger"):
			c.Author, inParents = value[:strings.LastIndexByte(value, '>')+1], false
		default:
			inParents = false
		}
	}
	return c
}

// History is what a pack says of the way from a ref's old commit to its new one.
type History struct {
	Commits []*Commit // from the new one back
	Missing []string  // where the way leaves the pack, other than at the old commit
	Extends bool      // the old commit is an ancestor of the new one
}

// History follows the parents of the new commit.
func (p *Pack) History(oldID, newID string) (h History) {
	seen := map[string]bool{}
	for queue := []string{newID}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if seen[id] {
			continue
		}
		seen[id] = true
		if id == oldID && strings.Trim(id, "0") != "" {
			h.Extends = true
		} else if c := p.commit(id); c != nil {
			h.Commits, queue = append(h.Commits, c), append(queue, c.Parents...)
		} else {
			h.Missing = append(h.Missing, id)
		}
	}
	return h
}
