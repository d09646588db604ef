package replyaudit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/countersign-proxy/countersign/internal/text"
)

// rows yields each row of a file as written, with the line that it starts on.
type rows func(yield func(line int, source string) error) error

// open tells a JSON array from JSON Lines. The result can be run many times.
func open(file io.ReadSeeker) (rows, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	decoded, err := text.Decode(file)
	if err != nil {
		return nil, err
	}
	in := bufio.NewReader(io.LimitReader(decoded, maxArrayBytes+1))
	var content strings.Builder
	for {
		c, err := in.ReadByte()
		if err != nil && err != io.EOF {
			return nil, err
		}
		if err == io.EOF || !strings.ContainsRune("[ \t\r\n", rune(c)) {
			return lineRows(file), nil
		}
		content.WriteByte(c)
		if c == '[' {
			break
		}
	}
	if _, err := io.Copy(&content, in); err != nil {
		return nil, err
	}
	array := strings.ReplaceAll(strings.ReplaceAll(content.String(), "\r\n", "\n"), "\r", "\n")

	// An array that ends on its first line, with an object on the next, is one
	// malformed row of JSON Lines.
	first, rest, _ := strings.Cut(trimLeft(array), "\n")
	if strings.HasPrefix(trimLeft(rest), "{") && closingBracket(first) >= 0 {
		return lineRows(file), nil
	}
	if content.Len() > maxArrayBytes {
		return nil, fmt.Errorf("a JSON array can be at most %d MiB: write one row a line, which has no such limit (jq -c '.[]' does)", maxArrayBytes>>20)
	}
	if err := json.Unmarshal([]byte(array), new(ignored)); err != nil {
		line := 1
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(array[:max(syntax.Offset-1, 0)], "\n")
		}
		return nil, fmt.Errorf("line %d: the JSON array is malformed, so its rows can't be told apart: %w", line, err)
	}
	return arrayRows(array), nil
}

func lineRows(file io.ReadSeeker) rows {
	return func(yield func(int, string) error) error {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		lines := text.NewLines(file, maxRowBytes)
		for lines.Next() {
			if err := yield(lines.Number(), strings.TrimSpace(string(lines.Bytes()))); err != nil {
				return err
			}
		}
		return lines.Err()
	}
}

func arrayRows(array string) rows {
	return func(yield func(int, string) error) (err error) {
		line, counted := 1, 0
		gjson.Parse(array).ForEach(func(_, row gjson.Result) bool {
			line += strings.Count(array[counted:row.Index], "\n")
			counted = row.Index
			if len(row.Raw) > maxRowBytes {
				err = fmt.Errorf("the row at line %d is too long: the limit is %d bytes", line, maxRowBytes)
			} else {
				err = yield(line, row.Raw)
			}
			return err == nil
		})
		return err
	}
}
