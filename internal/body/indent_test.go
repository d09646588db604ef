package body

import (
	"reflect"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
)

func TestIndenting(t *testing.T) {
	g := GraphQLRequest{Document: "mutation M($a:ID!){x:close(id:$a,o:{s:\"é {\"})@skip(if:false){id,...F ... on T{n}} # c\r\n\n\nb}fragment F on T{n}"}
	want := `mutation M($a: ID!) {
  x: close(id: $a, o: {s: "é {"})@skip(if: false) {
    id
    ...F
    ... on T {
      n
    }
  }
  # c
  b
}
fragment F on T {
  n
}`
	if got := g.Indented(); got != want {
		t.Errorf("got\n%s", got)
	}
	want = "select a, 'from  x'\nfrom t\nleft join u on b\nwhere c in (select d\n  from v) -- why\nand e;\nDELETE FROM t /* end */"
	if got := IndentSQL("select a, 'from  x' from t left join u on b where c in (select d from v) -- why\n and e;\n\n\n\nDELETE FROM t /* end */"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func FuzzIndentingChangesNoToken(f *testing.F) {
	f.Add("{a(s:\"\"\"é\r\n  b\\\"\"\" \"\"\",t:\"\\u00e9\",n:[1,-2.5e3]),b #é\n...on T{c}}")
	f.Add("\ufeffquery{a}")
	f.Add("select 'a'\n'b', U&'d!0061' uescape '!', u&\"a\", e'\\n', $x$ from $x$, b'1' from\"t\"where-1=- -1--c\n;")
	f.Fuzz(func(t *testing.T, text string) {
		if g, err := DecodeGraphQL(Request{Method: "POST", ContentType: "application/graphql", Content: []byte(text)}); err == nil {
			tokens := func(document string) (all []string) {
				for l := lexer.New(&ast.Source{Input: document}); ; {
					token, err := l.ReadToken()
					if err != nil || token.Kind == lexer.EOF {
						return all
					}
					all = append(all, token.String())
				}
			}
			if !reflect.DeepEqual(tokens(text), tokens(g.Indented())) {
				t.Errorf("got %q", g.Indented())
			}
		}
		if _, err := DecodeSQL(text); err == nil {
			tokens := func(text string) (all []string) {
				scanned, _ := scanSQL(text)
				for _, token := range scanned {
					all = append(all, text[token.Start:token.End])
				}
				return append(all, strings.Join(strings.Fields(text), ""))
			}
			if !reflect.DeepEqual(tokens(text), tokens(IndentSQL(text))) {
				t.Errorf("got %q", IndentSQL(text))
			}
		}
	})
}
