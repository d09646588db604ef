package wording

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/countersign-proxy/countersign/internal/text"
)

// The signs of a [DiffLine].
const (
	Kept    = " "
	Removed = "-"
	Added   = "+"
)

// A DiffLine is a line of either text or, with no sign, the gate's Note on lines that are not shown.
type DiffLine struct {
	Sign   string
	Number int   // from 1: in the old text if it is removed, and otherwise in the new
	Runs   []Run // they include the line's break
	Note   string

	unchanged int // how many lines the Note stands for, if they have not changed
}

// A Run is a stretch of a line.
type Run struct {
	Text    string // the agent's, or an approver's
	Changed bool
	Omitted int // bytes that follow it and are not shown
}

// These bound the work of one diff. Package lcs bounds its own search, and settles for a longer diff.
const (
	contextLines = 3
	maxDiffLines = 20_000  // of the stretch that differs; past this, it is all removed and all added
	maxWordDiff  = 4 << 10 // likewise within a line, in bytes
	lineCost     = 32      // what a line takes of a differ's room, beyond its bytes
)

// A differ has room for so many bytes of each sign, over all its diffs.
type differ struct {
	room    map[string]int
	lines   []DiffLine
	leftOff int  // changed lines, since the last that was shown
	partial bool // of this diff
}

func newDiffer(room int) *differ {
	return &differ{room: map[string]int{Kept: room, Removed: room, Added: room}}
}

// diff returns the lines that differ, with a few around them, and whether any of the difference is left off.
func (d *differ) diff(before, after string) (_ []DiffLine, partial bool) {
	d.lines, d.partial = nil, false
	start, tail := sharedLines(before, after)
	first := 1 + strings.Count(before[:start], "\n")
	a, moreA := splitLines(before[start : len(before)-tail])
	b, moreB := splitLines(after[start : len(after)-tail])
	edits := []lcs.Diff{{End: len(a), ReplEnd: len(b)}}
	if moreA+moreB == 0 {
		edits = lcs.DiffLines(a, b)
	}
	d.skip(first - 1)
	done := 0 // of b
	for i, e := range edits {
		d.keep(b[done:e.ReplStart], first+done, i > 0, true)
		d.replace(a[e.Start:e.End], b[e.ReplStart:e.ReplEnd], first+e.Start, first+e.ReplStart)
		done = e.ReplEnd
	}
	d.leftOff += moreA + moreB
	d.keep(b[done:], first+done, true, false)
	d.skip(countLines(after[len(after)-tail:]))
	return d.lines, d.partial
}

// sharedLines returns the bytes of whole lines that both texts start and end with, less the context.
func sharedLines(a, b string) (start, tail int) {
	start, tail = text.Common(a, b)
	for range contextLines + 1 {
		start = max(0, strings.LastIndexByte(a[:start], '\n'))
		_, rest, _ := strings.Cut(a[len(a)-tail:], "\n")
		tail = len(rest)
	}
	if start > 0 {
		start++
	}
	return start, tail
}

// splitLines also returns how many lines there are past maxDiffLines.
func splitLines(s string) (lines []string, more int) {
	for line := range strings.Lines(s) {
		if len(lines) == maxDiffLines {
			return lines, countLines(s) - len(lines)
		}
		lines = append(lines, line)
	}
	return lines, 0
}

func countLines(s string) int {
	if s == "" {
		return 0
	}
	return 1 + strings.Count(s[:len(s)-1], "\n")
}

// keep shows the unchanged lines that are next to a change.
func (d *differ) keep(lines []string, number int, afterChange, beforeChange bool) {
	skipped := 0
	for i, line := range lines {
		near := afterChange && i < contextLines || beforeChange && i >= len(lines)-contextLines
		if !near || d.room[Kept] <= 0 {
			skipped++
			continue
		}
		d.skip(skipped)
		skipped = 0
		d.add(Kept, number+i, shorten([]Run{{Text: line}}))
	}
	d.skip(skipped)
}

// skip notes lines that are not shown: any changed ones that had no room, and then so many unchanged ones.
func (d *differ) skip(unchanged int) {
	if d.leftOff > 0 {
		d.lines = append(d.lines, DiffLine{Note: Plural(d.leftOff, "more changed line") + " did not fit"})
		d.leftOff, d.partial = 0, true
	}
	if last := len(d.lines) - 1; unchanged > 0 && last >= 0 && d.lines[last].unchanged > 0 {
		d.lines, unchanged = d.lines[:last], unchanged+d.lines[last].unchanged
	}
	if unchanged > 0 {
		d.lines = append(d.lines, DiffLine{unchanged: unchanged, Note: Plural(unchanged, "unchanged line")})
	}
}

// replace marks what changed within a line if the line in its place is much like it.
func (d *differ) replace(removed, added []string, oldNumber, newNumber int) {
	marked := map[int][]Run{}
	for i, line := range removed {
		runs := []Run{{Text: line}}
		if i < len(added) && d.room[Removed] > 0 && (len(removed) == len(added) || near(line, added[i])) {
			runs, marked[i] = Mark(line, added[i])
		}
		d.add(Removed, oldNumber+i, runs)
	}
	d.skip(0)
	for i, line := range added {
		if marked[i] == nil {
			marked[i] = []Run{{Text: line}}
		}
		d.add(Added, newNumber+i, marked[i])
	}
	d.skip(0)
}

func (d *differ) add(sign string, number int, runs []Run) {
	room := d.room[sign]
	if room <= 0 {
		d.leftOff++
		return
	}
	for i, s := range runs {
		var rest int
		runs[i].Text, rest = text.Cut(s.Text, max(0, room))
		runs[i].Omitted += rest
		room -= len(runs[i].Text)
		d.partial = d.partial || rest > 0 && sign != Kept
	}
	d.room[sign] = room - lineCost
	d.lines = append(d.lines, DiffLine{Sign: sign, Number: number, Runs: runs})
}

// A mask is one word, and so is a decimal number.
var words = regexp.MustCompile(`•••[\w-]+•••|[\pL\pM\pN_]+(?:\.\d+)*|(?s:.)`)

// Mark cuts two values into the words that they share and those that differ. A long shared stretch is shortened.
func Mark(before, after string) (old, current []Run) {
	head, tail := text.Common(before, after)
	inWord := func(r rune) bool {
		return unicode.In(r, unicode.L, unicode.M, unicode.N) || strings.ContainsRune("_•-.", r)
	}
	from, to := runeStart(before[:head], max(0, head-margin)), len(before)-tail
	head = from + len(strings.TrimRightFunc(before[from:head], inWord))
	next, _ := text.Cut(before[to:], margin)
	tail -= len(next) - len(strings.TrimLeftFunc(next, inWord))

	a, b := []string{before[head : len(before)-tail]}, []string{after[head : len(after)-tail]}
	if len(a[0])+len(b[0]) <= maxWordDiff && utf8.ValidString(a[0]+b[0]) {
		a, b = words.FindAllString(a[0], -1), words.FindAllString(b[0], -1)
	}
	shared, done := before[:head], 0
	for _, e := range lcs.DiffLines(a, b) {
		shared += strings.Join(a[done:e.Start], "")
		old = append(old, Run{Text: shared}, Run{Text: strings.Join(a[e.Start:e.End], ""), Changed: true})
		current = append(current, Run{Text: shared}, Run{Text: strings.Join(b[e.ReplStart:e.ReplEnd], ""), Changed: true})
		shared, done = "", e.End
	}
	last := Run{Text: shared + strings.Join(a[done:], "") + before[len(before)-tail:]}
	return shorten(append(old, last)), shorten(append(current, last))
}

// shorten drops empty runs, and the middle of long ones that have not changed.
func shorten(runs []Run) (short []Run) {
	const kept = 100 // bytes at either end
	for _, s := range runs {
		if !s.Changed && len(s.Text) > 3*kept {
			head, _ := text.Cut(s.Text, kept)
			end := runeStart(s.Text, len(s.Text)-kept)
			short = append(short, Run{Text: head, Omitted: end - len(head)})
			s.Text = s.Text[end:]
		}
		short = append(short, s)
	}
	return slices.DeleteFunc(short, func(s Run) bool { return s.Text == "" })
}

// Marked writes runs as visible text on one line. What changed is between marks that no text can forge, as in ‹+10+›.
func Marked(sign string, runs []Run) string {
	var line strings.Builder
	for _, s := range runs {
		visible := strings.ReplaceAll(text.Visible(s.Text), "\n", "‹U+000A›")
		if s.Changed {
			visible = "‹" + sign + visible + sign + "›"
		}
		line.WriteString(visible)
		if s.Omitted > 0 {
			line.WriteString("‹" + Plural(s.Omitted, "byte") + "›")
		}
	}
	return line.String()
}
