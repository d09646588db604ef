package gitpack

import (
	"bytes"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxPath is the longest path that is followed, in bytes.
const maxPath = 1024

// Change is what a commit does to a path.
type Change string

// The changes.
const (
	Added   Change = "added"
	Changed Change = "changed"
	Deleted Change = "deleted"
	Written Change = "added or changed" // the pack has its content, and not the directory as it was
)

// Mode is the type of a tree's entry.
type Mode uint32

// The modes.
const (
	Regular    Mode = 0o100644
	Executable Mode = 0o100755
	Symlink    Mode = 0o120000
	Submodule  Mode = 0o160000
	Directory  Mode = 0o040000
)

// File is a path that a commit changes. It is a directory if the pack doesn't say what changes in that.
type File struct {
	Path    string // empty if it is unknown
	Change  Change
	Mode    Mode
	ID      string
	Size    int    // -1 if the pack does not have it
	Content []byte // nil then too, and if it is too large to hold
	Before  []byte // its content in the parent, if the pack has that
}

type entry struct {
	mode Mode
	id   string
}

// Files compares a commit with its first parent, and returns up to limit changes.
// Unless complete is true, the commit may change other files as well.
func (p *Pack) Files(c *Commit, limit int) (files []File, complete bool) {
	if c.IsTag {
		return nil, true
	}
	before := map[string]entry{}
	if len(c.Parents) > 0 {
		before = nil
		if parent := p.commit(c.Parents[0]); parent != nil && parent.tree == c.tree {
			return nil, true
		} else if parent != nil {
			before = p.tree(parent.tree)
		}
	}
	after := p.tree(c.tree)
	if after == nil {
		return nil, false
	}
	d := treeDiff{Pack: p, limit: limit}
	d.compare("", before, after)
	return d.files, !d.partial
}

// tree returns nil unless the pack has that tree, and it has one reading.
func (p *Pack) tree(id string) map[string]entry {
	data := p.content(id, treeKind)
	if data == nil {
		return nil
	}
	entries := map[string]entry{}
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		octal, name, _ := strings.Cut(string(head), " ")
		mode, err := strconv.ParseUint(octal, 8, 32)
		if _, repeated := entries[name]; !p.spend(1+len(head)/64) || err != nil || repeated || name == "" || len(rest) < p.idSize {
			return nil
		}
		entries[name], data = entry{plainMode(Mode(mode)), hex.EncodeToString(rest[:p.idSize])}, rest[p.idSize:]
	}
	return entries
}

// plainMode reads a mode as git does, which ignores most of its bits.
func plainMode(m Mode) Mode {
	switch fileType := m & 0o170000; {
	case fileType == Directory, fileType == Symlink:
		return fileType
	case fileType != 0o100000:
		return Submodule
	case m&0o100 != 0:
		return Executable
	}
	return Regular
}

type treeDiff struct {
	*Pack
	limit   int
	files   []File
	partial bool
}

// compare takes a nil before for a directory that is unknown.
func (d *treeDiff) compare(dir string, before, after map[string]entry) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	d.partial = d.partial || before == nil
	for _, name := range slices.Compact(names) {
		was, is, path := before[name], after[name], dir+name
		switch {
		case len(d.files) >= d.limit && was != is, len(path) > maxPath:
			d.partial = true
		case was == is:
		case before == nil && d.byID[is.id] == nil: // it is unchanged, or the pack can't say
		case before == nil:
			d.change(path, Written, was, is)
		case was.id == "":
			d.change(path, Added, was, is)
		case is.id == "":
			d.add(path, Deleted, was, entry{mode: was.mode})
		case (was.mode == Directory) != (is.mode == Directory):
			d.add(path, Deleted, was, entry{mode: was.mode})
			d.change(path, Added, entry{}, is)
		default:
			d.change(path, Changed, was, is)
		}
	}
}

func (d *treeDiff) change(path string, change Change, was, is entry) {
	if is.mode != Directory {
		d.add(path, change, was, is)
		return
	}
	before, after := d.tree(was.id), d.tree(is.id)
	if change == Added {
		before = map[string]entry{}
	}
	if after != nil {
		d.compare(path+"/", before, after)
		return
	}
	d.partial = true
	d.add(path, change, was, is)
}

func (d *treeDiff) add(path string, change Change, was, is entry) {
	f := File{Path: path, Change: change, Mode: is.mode, ID: is.id, Size: -1, Before: d.content(was.id, blobKind)}
	if o := d.byID[is.id]; o != nil && o.kind == blobKind {
		f.Size, f.Content, o.named = o.size, o.data, true
	}
	d.files = append(d.files, f)
}

// Unnamed returns the files in the pack that [Pack.Files] has not returned.
func (p *Pack) Unnamed() (files []File) {
	for _, o := range p.all {
		if o.kind == blobKind && !o.named && p.byID[o.id] == o {
			files = append(files, File{Change: Written, Mode: Regular, ID: o.id, Size: o.size, Content: o.data})
		}
	}
	return files
}
