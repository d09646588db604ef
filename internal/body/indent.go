package body

import (
	"regexp"
	"slices"
	"strings"

	pg "github.com/sqlc-dev/oliphant/ast"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
)

// maxIndent keeps deep nesting from multiplying the size of a text.
const maxIndent = 12

// indenter writes tokens as they were spelled, and chooses only the space between them.
type indenter struct {
	strings.Builder
	depth int
}

func (w *indenter) token(text string, newLine, space bool) {
	switch {
	case w.Len() == 0:
	case newLine:
		w.WriteString("\n" + strings.Repeat("  ", min(max(w.depth, 0), maxIndent)))
	case space:
		w.WriteByte(' ')
	}
	w.WriteString(text)
}

// Indented returns the document with a line for each selection. Every token and comment is as it was sent.
func (g *GraphQLRequest) Indented() string {
	var w indenter
	source, tokens := []rune(g.Document), lexer.New(&ast.Source{Input: g.Document})
	var last, beforeLast lexer.Token
	for parentheses, end := 0, 0; ; {
		t, err := tokens.ReadToken()
		if err != nil || t.Pos.Start < end || t.Pos.End > len(source) {
			return g.Document
		}
		if t.Kind == lexer.EOF {
			return w.String()
		}
		selecting := parentheses == 0
		continues := slices.Contains([]lexer.Type{lexer.Colon, lexer.At, lexer.Spread}, last.Kind) || beforeLast.Kind == lexer.Spread && last.Value == "on"
		opens, closes := selecting && t.Kind == lexer.BraceL, selecting && t.Kind == lexer.BraceR
		newLine := closes || last.Kind == lexer.Comment || selecting && (last.Kind == lexer.BraceL || last.Kind == lexer.BraceR ||
			w.depth > 0 && (t.Kind == lexer.Spread || t.Kind == lexer.Name && !continues))
		if closes {
			w.depth--
		}
		gap := string(source[end:t.Pos.Start])
		if !newLine && strings.Contains(gap, ",") {
			w.WriteByte(',')
		}
		w.token(string(source[t.Pos.Start:t.Pos.End]), newLine, gap != "" || opens || last.Kind == lexer.Colon)
		switch {
		case opens:
			w.depth++
		case t.Kind == lexer.ParenL:
			parentheses++
		case t.Kind == lexer.ParenR:
			parentheses--
		}
		beforeLast, last, end = last, t, t.Pos.End
	}
}

var (
	startsClause = regexp.MustCompile(`^(?i:select|from|where|group|having|order|limit|union|intersect|except|values|set|returning|insert|update|delete|join|left|right|inner|cross|full|into)$`)
	// After these, such a word goes on with a clause, as in LEFT JOIN and FOR UPDATE.
	continuesClause = regexp.MustCompile(`^(?i:left|right|inner|outer|cross|full|natural|delete|insert|merge|distinct|for|do|on|within|grant|revoke|,|\.|\()$`)
)

// IndentSQL returns text that [DecodeSQL] has accepted with a line for each statement
// and clause. Every token and comment is as it was sent.
func IndentSQL(text string) string {
	tokens, err := scanSQL(text)
	if err != nil {
		return text
	}
	var w indenter
	last, end := "", 0
	for _, t := range append(tokens, &pg.ScanToken{Start: int32(len(text)), End: int32(len(text))}) {
		word, gap := text[t.Start:t.End], text[end:t.Start]
		newLine := last == ";" || startsClause.MatchString(word) && !continuesClause.MatchString(last)
		if comments := strings.Trim(gap, " \t\r\n"); comments != "" {
			w.token(comments, last == ";", true)
			newLine = true
		}
		if word == ")" {
			w.depth--
		}
		// Two strings are joined by a line break, but the scanner has made those one token.
		if word != "" {
			w.token(word, newLine, gap != "")
		}
		if word == "(" {
			w.depth++
		}
		last, end = word, int(t.End)
	}
	return w.String()
}
