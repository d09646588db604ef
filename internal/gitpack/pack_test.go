package gitpack

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

type repo struct {
	testing.TB
	dir string
}

func newRepo(t testing.TB, format string) repo {
	r := repo{t, t.TempDir()}
	r.git("", "init", "--object-format="+format)
	return r
}

func (r repo) git(input string, args ...string) string {
	r.Helper()
	cmd := exec.Command(testkit.Need(r, "git"), append([]string{"-c", "user.name=Bot", "-c", "user.email=bot@example.com"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = r.dir, testkit.Environ(r.dir), strings.NewReader(input)
	out, err := cmd.Output()
	testkit.Must(r, err)
	return string(out)
}

// commit takes paths and their contents in turn. An empty content deletes the file.
func (r repo) commit(files ...string) string {
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(r.dir, file[0])
		testkit.Must(r, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(file[1]), 0o644)))
		if file[1] == "" {
			testkit.Must(r, os.Remove(path))
		}
	}
	r.git("", "add", "-A")
	r.git("", "commit", "-m", "Touch "+files[0])
	return strings.TrimSpace(r.git("", "rev-parse", "HEAD"))
}

func (r repo) pack(revisions string, flags ...string) []byte {
	return []byte(r.git(revisions+"\n", append([]string{"pack-objects", "--revs", "--stdout"}, flags...)...))
}

func lines(n int) (text string) {
	for i := range n {
		text += fmt.Sprintln("line", i)
	}
	return text
}

func listed(p *Pack, h History) (got []string) {
	for _, c := range h.Commits {
		files, complete := p.Files(c, 100)
		got = append(got, fmt.Sprint(strings.TrimSpace(c.Message), " ", complete))
		for _, f := range files {
			got = append(got, fmt.Sprint("  ", f.Change, " ", f.Path, " ", f.Size))
		}
	}
	return got
}

func TestWhatRealPacksAllow(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		r, long := newRepo(t, format), lines(200)
		first := r.commit("src/a.go", long, "old", "x", "same", "y")
		second := r.commit("src/a.go", long+"added line\n")
		third := r.commit("old", "", "docs/new/b.md", "hello")
		want := []string{
			"Touch old true", "  added docs/new/b.md 5", "  deleted old -1",
			"Touch src/a.go true", "  changed src/a.go 1701",
			"Touch src/a.go true", "  added old 1", "  added same 1", "  added src/a.go 1690",
		}
		for _, deltas := range []string{"--delta-base-offset", "--no-delta-base-offset"} {
			p := Read(r.pack(third, deltas), len(third))
			if diff := cmp.Diff(want, listed(p, p.History("", third))); diff != "" || p.Err != nil || p.Deltas != 0 || p.Unnamed() != nil {
				t.Errorf("%s %s: %v\n%s", format, deltas, p.Err, diff)
			}
		}

		p := Read(r.pack(third+"\n^"+first), len(third))
		h := p.History(first, third)
		if diff := cmp.Diff(append(want[:3:3], "Touch src/a.go false", "  added or changed src/a.go 1701"), listed(p, h)); diff != "" || !h.Extends || h.Missing != nil {
			t.Errorf("%s: %+v\n%s", format, h, diff)
		}
		if h := p.History(strings.Repeat("1", len(third)), third); h.Extends || !slices.Equal(h.Missing, []string{first}) {
			t.Errorf("from another commit: %+v", h)
		}

		p = Read(r.pack(second+"\n^"+first, "--thin"), len(third))
		if got := listed(p, p.History(first, second)); p.Deltas == 0 || got[0] != "Touch src/a.go false" || !strings.Contains(fmt.Sprintf("%s", p.Fragments()), "added line\n") {
			t.Errorf("a thin pack gave %q, %q", got, p.Fragments())
		}
	}
}

// made is a pack that no git would write.
type made struct {
	bytes.Buffer
	count uint32
}

func (m *made) add(k kind, size int, base, data []byte) (id []byte) {
	m.count++
	m.Write(append(binary.AppendUvarint([]byte{0x80 | byte(k)<<4 | byte(size&0xf)}, uint64(size>>4)), base...))
	z, _ := zlib.NewWriterLevel(m, zlib.BestSpeed)
	_, _ = z.Write(data)
	z.Close()
	sum := sha1.Sum(append(fmt.Appendf(nil, "%s %d\x00", kindNames[k], size), data...))
	return sum[:]
}

func (m *made) object(k kind, data string) []byte { return m.add(k, len(data), nil, []byte(data)) }

func (m *made) read() *Pack {
	data := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), m.count), m.Bytes()...)
	sum := sha1.Sum(data)
	return Read(append(data, sum[:]...), 40)
}

func TestASmallPackCannotCostMuch(t *testing.T) {
	var zeros, copies, lying, short made
	zeros.object(blobKind, string(make([]byte, maxObject)))
	one := bytes.Clone(zeros.Bytes())
	for ; zeros.count < 100; zeros.count++ {
		zeros.Write(one)
	}
	base := copies.object(blobKind, string(make([]byte, 0x10000)))
	delta := append(binary.AppendUvarint(binary.AppendUvarint(nil, 0x10000), maxObject), bytes.Repeat([]byte{0x80}, maxObject>>16)...)
	for range 100 {
		copies.add(refDelta, len(delta), base, delta)
	}
	lying.add(blobKind, 1, nil, make([]byte, 1<<20))
	short.add(blobKind, 2, nil, []byte{0})
	for m, want := range map[*made]error{&zeros: ErrTooLarge, &copies: ErrTooLarge, &lying: ErrDamaged, &short: ErrDamaged} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p := m.read()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(p.Err, want) || used > 2*maxKept {
			t.Errorf("got %v after %d bytes, want %v", p.Err, used, want)
		}
	}

	var paths made
	id := paths.object(treeKind, "")
	for range 60 {
		id = paths.object(treeKind, fmt.Sprintf("40000 a\x00%s40000 b\x00%[1]s", id))
	}
	id = paths.object(commitKind, fmt.Sprintf("tree %x\n\n", id))
	p := paths.read()
	if _, complete := p.Files(p.commit(hex.EncodeToString(id)), 100); complete || !errors.Is(p.Err, ErrTooLarge) {
		t.Errorf("2^60 directories: %v, %v", complete, p.Err)
	}
}

func TestOnlyWhatGitTakesForAParentIsOne(t *testing.T) {
	var m made
	old := strings.Repeat("1", 40)
	id := m.object(commitKind, fmt.Sprintf("tree %x\nauthor A <a> 1 +0000\nparent %s\n\n", m.object(treeKind, ""), old))
	if h := m.read().History(old, hex.EncodeToString(id)); h.Extends || h.Commits[0].Author != "A <a>" {
		t.Errorf("got %+v", h)
	}
}

func FuzzRead(f *testing.F) {
	r := newRepo(f, "sha1")
	first := r.commit("d/a", lines(30))
	second := r.commit("d/a", lines(31))
	f.Add(r.pack(second, "--delta-base-offset"), []byte{4, 5, 0x90, 4, 1, 'x'})
	f.Add(r.pack(second+"\n^"+first, "--thin"), []byte("100644 a\x0001234567890123456789"))
	f.Fuzz(func(t *testing.T, pack, content []byte) {
		// A checksum guards what is compressed, so that is also given as it is.
		var m made
		m.add(refDelta, len(content), m.object(blobKind, "base"), content)
		m.object(commitKind, string(content))
		m.object(commitKind, fmt.Sprintf("tree %x\n\n", m.object(treeKind, string(content))))
		for _, p := range []*Pack{Read(pack, 40), m.read()} {
			for id, o := range p.byID {
				if sum := sha1.Sum(append(fmt.Appendf(nil, "%s %d\x00", kindNames[o.kind], o.size), o.data...)); o.data != nil && hex.EncodeToString(sum[:]) != id {
					t.Fatalf("%s has other content", id)
				}
				listed(p, p.History("", id))
			}
			p.Fragments()
		}
	})
}
