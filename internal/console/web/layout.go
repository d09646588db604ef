package web

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"github.com/countersign-proxy/countersign/internal/text"
	"github.com/countersign-proxy/countersign/internal/text/wording"
)

// layoutTab is the view of a body in a format that the gate lays out.
const layoutTab = "layout"

// Of a long text in a layout, a page shows the start until that one is opened.
const (
	startLines = 30
	startBytes = 4 << 10
	startsRoom = 2 * partBytes // for all of them, after which each gets the least
	leastBytes = 200
)

// layoutView is what a page shows of a [wording.Layout].
type layoutView struct {
	Alerts   []string
	Sections []sectionView
	Partial  bool

	Encoded     []string // the names of the first strings that can be decoded
	EncodedMore int
	Decoded     []sectionView // if they were asked for
	Toggle      string        // the address that shows or hides those
	Caveat      string
}

type sectionView struct {
	wording.Section
	Rows []itemView
}

type itemView struct {
	wording.Item
	ID   int
	From int // bytes of its text or value that come before this part
	Rest int // and after
	Next string
}

// viewLayout leaves out the sections if they stand for a body that is shown in another view.
func viewLayout(l *wording.Layout, view string, q url.Values) layoutView {
	v := layoutView{Alerts: l.Alerts}
	p := layoutPager{query: q, room: startsRoom}
	sections := p.sections(l.Sections)
	if l.Name == "" || view == layoutTab {
		v.Sections, v.Partial = sections, l.Partial || p.cut
	}
	for _, s := range l.Decoded[:min(len(l.Decoded), 3)] {
		v.Encoded = append(v.Encoded, s.Subject)
	}
	v.EncodedMore, v.Toggle = len(l.Decoded)-len(v.Encoded), p.address("decode", "1")+"#encoded"
	if q.Has("decode") {
		v.Decoded, v.Toggle, v.Caveat = p.sections(l.Decoded), p.address("decode", "")+"#encoded", wording.DecodedCaveat
	}
	return v
}

// A layoutPager numbers a layout's items, and cuts each to what the page's query asks for.
type layoutPager struct {
	query       url.Values
	items, room int
	cut         bool
}

func (p *layoutPager) sections(all []wording.Section) (views []sectionView) {
	for _, s := range all {
		v := sectionView{Section: s}
		for _, item := range s.Items {
			v.Rows = append(v.Rows, p.item(item))
		}
		views = append(views, v)
	}
	return views
}

func (p *layoutPager) item(item wording.Item) itemView {
	p.items++
	v := itemView{Item: item, ID: p.items}
	long := &v.Value
	if v.Text != "" {
		long = &v.Text
	}
	whole := *long
	if p.query.Get("open") == strconv.Itoa(v.ID) {
		if at, _ := strconv.Atoi(p.query.Get("at")); at > 0 && at < len(whole) {
			v.From = at
		}
		*long, v.Rest = text.Cut(whole[v.From:], partBytes)
		v.Next = p.address("open", strconv.Itoa(v.ID), "at", strconv.Itoa(v.From+len(*long)))
	} else {
		*long, v.Rest = wording.Start(whole, startLines, max(leastBytes, min(startBytes, p.room)))
		p.room -= len(*long)
		v.Next = p.address("open", strconv.Itoa(v.ID), "at", "")
	}
	v.Next += fmt.Sprint("#item-", v.ID)
	p.cut = p.cut || v.From > 0 || v.Rest > 0
	return v
}

// address is this page's with some parameters changed, given as names and values in turn. An empty value removes one.
func (p *layoutPager) address(changes ...string) string {
	q := url.Values{}
	for _, name := range []string{"view", "from", "decode"} {
		changes = append([]string{name, p.query.Get(name)}, changes...)
	}
	for i := 0; i < len(changes); i += 2 {
		if q.Del(changes[i]); changes[i+1] != "" {
			q.Set(changes[i], changes[i+1])
		}
	}
	return "?" + cmp.Or(q.Encode(), "view=")
}
