package evidence

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

var errNotObject = errors.New("it is not one complete JSON object")

// lineDecoder is jsontext's decoder, reading a line in place.
type lineDecoder struct {
	jsontext.Decoder
	in bytes.Buffer
}

var lineDecoders = sync.Pool{New: func() any { return new(lineDecoder) }}

// eachMember calls visit with the name and the raw value of each member of the
// JSON object in line. It checks only syntax: a name may repeat, a string may
// hold a lone surrogate, and the line need not be UTF-8.
func eachMember(line []byte, visit func(name, value string) error) error {
	d := lineDecoders.Get().(*lineDecoder)
	defer lineDecoders.Put(d)
	d.in = *bytes.NewBuffer(line)
	d.Reset(&d.in, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if first, err := d.ReadToken(); err != nil || first.Kind() != '{' {
		return errNotObject
	}
	text := string(line) // one copy for all the members
	for {
		before := d.InputOffset()
		token, err := d.ReadToken()
		if err != nil {
			return errNotObject
		}
		if token.Kind() == '}' {
			break
		}
		name := text[before:d.InputOffset()]
		name = name[strings.IndexByte(name, '"'):] // without the comma or space before it
		raw, err := d.ReadValue()
		if err != nil {
			return errNotObject
		}
		end := int(d.InputOffset())
		if err := visit(unquote(name), text[end-len(raw):end]); err != nil {
			return err
		}
	}
	if len(bytes.TrimLeft(d.UnreadBuffer(), " \t\r\n")) > 0 {
		return errNotObject
	}
	return nil
}

// unquote returns the text of a valid JSON string.
func unquote(value string) string {
	if strings.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // a lone surrogate becomes U+FFFD
	return string(text)
}

// soleMember returns the raw value of a line's only member. Such a line is not
// signed as a whole, so anything else in it would pass for signed when it is not.
func soleMember(line []byte, want string) (sole string, err error) {
	err = eachMember(line, func(name, value string) error {
		if name != want || sole != "" {
			return errNotObject
		}
		sole = value
		return nil
	})
	if err != nil || sole == "" {
		return "", fmt.Errorf("it must hold %q and nothing else", want)
	}
	return sole, nil
}

func soleString(line []byte, name string) (string, error) {
	value, err := soleMember(line, name)
	if err != nil {
		return "", err
	}
	if value[0] != '"' {
		return "", fmt.Errorf("%q must be a string", name)
	}
	return unquote(value), nil
}
