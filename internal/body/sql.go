package body

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unicode/utf8"

	pg "github.com/sqlc-dev/oliphant/ast"
	pgparser "github.com/sqlc-dev/oliphant/parser"
	"google.golang.org/protobuf/proto"
)

// Limits on SQL. The parser has none of its own.
const (
	maxSQLBytes   = 100 << 10
	maxSQLTokens  = 20_000
	maxSQLNesting = 100  // of parentheses and brackets
	maxSQLDepth   = 2000 // of the tree, in which a + b + c is nested too

	// maxSQLRereads is how often the parser may read each token, on average: see [checkTokens].
	maxSQLRereads = 16
	// maxSQLRetries is how often it may back up. Each time, it counts the characters up to its error.
	maxSQLRetries = 1000
)

// SQL is what a text says in PostgreSQL's grammar. Names are as the server reads
// them: in lowercase unless they were quoted, and with a schema if they had one.
type SQL struct {
	Statements []string // each as it was written, without its semicolon
	Verbs      []string // in lowercase: each statement's first word, and any write inside it
	Tables     []string // not those that WITH defines
	Functions  []string // without pg_catalog

	// NotReadOnly says why the text is not one plain query, and is empty if it is.
	NotReadOnly string
}

// ReadOnly reports whether the text is one query with nothing in it that could write.
// It can't see what the database has put behind a name, such as a view that calls a function.
func (s *SQL) ReadOnly() bool { return s.NotReadOnly == "" }

// parsingSQL has a place for each processor, so that many requests can't each hold a large tree.
var parsingSQL = make(chan struct{}, runtime.GOMAXPROCS(0))

// DecodeSQL parses one or more statements.
func DecodeSQL(text string) (_ *SQL, err error) {
	switch {
	case len(text) > maxSQLBytes:
		return nil, ambiguous("SQL", "it is over %d bytes", maxSQLBytes)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return nil, ambiguous("SQL", "it has a NUL, or is not valid UTF-8")
	}
	parsingSQL <- struct{}{}
	defer func() {
		<-parsingSQL
		if cause := recover(); cause != nil {
			err = ambiguous("SQL", "the parser failed on it: %.100v", cause)
		}
	}()
	tokens, err := scanSQL(text)
	if err == nil {
		err = checkTokens(text, tokens)
	}
	var tree *pg.ParseResult
	if err == nil {
		tree, err = pgparser.ParseToTree(text)
	}
	if err != nil {
		return nil, ambiguous("SQL", "%.200s", err)
	}
	return summarize(text, tokens, tree)
}

func scanSQL(text string) ([]*pg.ScanToken, error) {
	encoded, err := pgparser.ScanToProtobuf(text)
	if err != nil {
		return nil, err
	}
	var scan pg.ScanResult
	if err := proto.Unmarshal(encoded, &scan); err != nil {
		return nil, err
	}
	if len(scan.Tokens) > maxSQLTokens {
		return nil, fmt.Errorf("it has over %d tokens", maxSQLTokens)
	}
	code := scan.Tokens[:0]
	for _, t := range scan.Tokens {
		if err := checkSpelling(t.Token, text[t.Start:t.End], text[t.End:]); err != nil {
			return nil, err
		}
		if t.Token != pg.Token_SQL_COMMENT && t.Token != pg.Token_C_COMMENT {
			code = append(code, t)
		}
	}
	return code, nil
}

// checkSpelling refuses a token that a setting of the server, or a driver that splits statements, could end elsewhere.
func checkSpelling(kind pg.Token, token, after string) error {
	switch {
	case kind == pg.Token_SCONST && token[0] != '$' && strings.Contains(token, `\'`):
		return errors.New(`a string has \', whose meaning depends on the server's settings: write '' for a quote`)
	case kind == pg.Token_C_COMMENT && (strings.Contains(token[1:], "/*") || strings.HasPrefix(token, "/*!") || strings.HasPrefix(token, "/*+")):
		return errors.New("a comment is nested, or is one that some servers act on")
	case kind == pg.Token_SQL_COMMENT && strings.HasPrefix(after, "\r") && !strings.HasPrefix(after, "\r\n"):
		return errors.New("a comment ends at a bare carriage return")
	}
	return nil
}

// checkTokens bounds the parser's stack and time. In a few places the parser tries
// one reading of a parenthesis and then another, so nesting those doubles its work.
func checkTokens(text string, tokens []*pg.ScanToken) error {
	reads, total, retries := []int{1}, 0, 0 // at each level of nesting: how often a token there may be read
	for i, t := range tokens {
		here := reads[len(reads)-1]
		switch t.Token {
		case '(', '[':
			if isTriedTwice(tokens, i) {
				retries += here
				here *= 2
			}
			reads = append(reads, here)
		case ')', ']':
			reads = reads[:max(len(reads)-1, 1)]
		}
		if total += here; len(reads) > maxSQLNesting || retries > maxSQLRetries || total > maxSQLRereads*(100+len(tokens)) {
			return fmt.Errorf("it is too complex or too deeply nested, at %.20q", text[t.Start:])
		}
	}
	return nil
}

// isTriedTwice is true of the first parenthesis in "((select", and of those after three functions that have two forms.
func isTriedTwice(tokens []*pg.ScanToken, i int) bool {
	if i > 0 {
		switch tokens[i-1].Token {
		case pg.Token_SUBSTRING, pg.Token_OVERLAY, pg.Token_JSON_OBJECT:
			return true
		}
	}
	for n, t := range tokens[i:min(i+maxSQLNesting+1, len(tokens))] {
		switch t.Token {
		case '(':
		case pg.Token_SELECT, pg.Token_VALUES, pg.Token_TABLE, pg.Token_WITH:
			return n > 1
		default:
			return false
		}
	}
	return false
}
