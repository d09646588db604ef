package policy

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTheIndexFindsWhatAScanDoes(t *testing.T) {
	routes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) route {
		return route{
			methods:  rapid.SampledFrom([][]string{nil, {"GET"}, {"PUT"}, {"GET", "PUT"}}).Draw(t, "methods"),
			segments: rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab", "", "*", "a*", "*b"}), 0, 3).Draw(t, "segments"),
			rest:     rapid.Bool().Draw(t, "rest"),
		}
	}), 0, 30)
	rapid.Check(t, func(t *rapid.T) {
		all, n := routes.Draw(t, "routes"), new(index)
		for i, r := range all {
			n.add(r, i)
		}
		for range 20 {
			method := rapid.SampledFrom([]string{"GET", "PUT", "POST"}).Draw(t, "method")
			path := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab", "", "*"}), 0, 4).Draw(t, "path")
			want := slices.IndexFunc(all, func(r route) bool { return r.matches(method, path) })
			if got := n.first(method, path); got != want && (got != noMatch || want != -1) {
				t.Fatalf("%s %q matched route %d, not %d", method, path, got, want)
			}
		}
	})
}

// The tools are those of a REST API, five for each resource. Requests go to each in turn.
func BenchmarkMatch(b *testing.B) {
	for _, n := range []int{10, 1000} {
		b.Run(fmt.Sprint(n, " tools"), func(b *testing.B) {
			var cfg Config
			var requests [][2]string
			for i := range n {
				method, resource := []string{"GET", "POST", "GET", "PUT", "DELETE"}[i%5], fmt.Sprintf("/v1/things%03d", i/5)
				path, example := resource, resource
				if i%5 > 1 {
					path, example = resource+"/*", resource+"/17"
				}
				cfg.Tools = append(cfg.Tools, Tool{Name: fmt.Sprint("t", i), Methods: []string{method}, Path: path})
				requests = append(requests, [2]string{method, example})
			}
			p, err := Compile(cfg, false, nil)
			if err != nil {
				b.Fatal(err)
			}
			for i := 0; b.Loop(); i++ {
				if r := requests[i%n]; p.Match(r[0], r[1]) != p.tools[i%n] {
					b.Fatalf("%s matched another tool", r)
				}
			}
		})
	}
}
