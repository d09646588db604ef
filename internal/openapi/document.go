// Package openapi turns an OpenAPI 3.0 or 3.1 description into the tools of a gate.
//
// It reads only what a policy needs, so a description that is wrong elsewhere, as
// many are, still serves. It follows a $ref only within the file, and takes every
// string in it for a stranger's text.
package openapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxSize bounds a description.
const MaxSize = 128 << 20

// maxRefs bounds a chain of references, which may be a cycle.
const maxRefs = 16

// A node is a value in the description, or nothing.
type node struct {
	value any
	root  *any
}

func parse(source []byte) (node, error) {
	var root any
	if bytes.HasPrefix(bytes.TrimSpace(source), []byte("{")) {
		err := json.Unmarshal(source, &root)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return node{}, fmt.Errorf("line %d: %w", 1+bytes.Count(source[:min(syntax.Offset, int64(len(source)))], []byte("\n")), err)
		} else if err != nil {
			return node{}, err
		}
	} else if err := yaml.Unmarshal(source, &root); err != nil {
		return node{}, err
	}
	doc := node{root, &root}
	switch version := fmt.Sprint(doc.get("openapi").value); {
	case doc.get("swagger").value != nil:
		return node{}, errors.New("it is Swagger 2.0: convert it to OpenAPI 3 first")
	case doc.get("openapi").value == nil:
		return node{}, errors.New(`it has no "openapi" member, so it is no OpenAPI description`)
	case version != "3" && !strings.HasPrefix(version, "3.0") && !strings.HasPrefix(version, "3.1"): // YAML reads 3.0 as a number
		return node{}, fmt.Errorf("it is OpenAPI %.20s, and only 3.0 and 3.1 can be read", version)
	}
	return doc, nil
}

func (n node) members() map[string]any {
	switch members := n.value.(type) {
	case map[string]any:
		return members
	case map[any]any: // YAML, with a key that is no string
		named := make(map[string]any, len(members))
		for key, value := range members {
			named[fmt.Sprint(key)] = value
		}
		return named
	}
	return nil
}

func (n node) get(key string) node { return node{n.members()[key], n.root} }

func (n node) text() string {
	s, _ := n.value.(string)
	return s
}

func (n node) items() (items []node) {
	list, _ := n.value.([]any)
	for _, item := range list {
		items = append(items, node{item, n.root})
	}
	return items
}

// resolve follows references. It gives nothing for one that leads out of the file, or nowhere.
func (n node) resolve() node {
	for range maxRefs {
		ref := n.get("$ref").text()
		if ref == "" {
			return n
		}
		pointer, local := strings.CutPrefix(ref, "#/")
		pointer, err := url.PathUnescape(pointer)
		if !local || err != nil {
			break
		}
		n.value = *n.root
		for key := range strings.SplitSeq(pointer, "/") {
			n = n.get(strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~"))
		}
	}
	return node{root: n.root}
}
