// Package mcpconfig reads and rewrites the files in which MCP clients list their
// servers: those of Claude Desktop, Claude Code, Cursor, VS Code and Codex.
package mcpconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/tailscale/hujson"

	"github.com/countersign-proxy/countersign/internal/body"
)

// MaxSize bounds a file. Claude Code keeps its history in the same one.
const MaxSize = 64 << 20

type object = map[string]any

// File is a client's config.
type File struct {
	Servers []*Server // by name
	Skipped []string  // the entries that are not among them, and why

	source []byte
	isTOML bool
	root   object
	tree   hujson.Value // unless it is TOML
}

// Read parses the file at an absolute path. Here is the working directory, whose own servers Claude Code lists apart.
func Read(path string, source []byte, here string) (*File, error) {
	f := &File{source: source, isTOML: strings.EqualFold(filepath.Ext(path), ".toml")}
	if err := f.decode(); err != nil {
		return nil, err
	}
	workspace := filepath.Dir(path)
	if slices.Contains([]string{".vscode", ".cursor", ".codex"}, filepath.Base(workspace)) {
		workspace = filepath.Dir(workspace)
	}
	for _, place := range [][]string{{"projects", here, "mcpServers"}, {"mcpServers"}, {"servers"}, {"mcp", "servers"}, {"mcp_servers"}} {
		entries, expander := objectAt(f.root, place), expander{workspace: workspace, literal: f.isTOML}
		if place[0] == "projects" {
			expander.workspace = here
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			s := &Server{Name: name, place: append(slices.Clone(place), name)}
			s.entry, _ = entries[name].(object)
			if key, found := repeatedKey(f.tree, s.place); found {
				// Clients read the last, and a patch changes the first, which would leave the server with no gate.
				return nil, fmt.Errorf("it has %.60q twice: remove the one that is not meant", key)
			}
			err := s.read(expander)
			if slices.ContainsFunc(f.Servers, func(other *Server) bool { return other.Name == name }) {
				err = errors.New("another entry has that name")
			}
			if err != nil {
				f.Skipped = append(f.Skipped, fmt.Sprintf("%s: %v", name, err))
			} else {
				f.Servers = append(f.Servers, s)
			}
		}
	}
	if len(f.Servers)+len(f.Skipped) == 0 {
		return nil, errors.New("it lists no server under mcpServers, servers, mcp.servers or mcp_servers")
	}
	return f, nil
}

func (f *File) decode() error {
	if f.isTOML {
		return toml.Unmarshal(f.source, &f.root)
	}
	// The parser recurses, so the depth is checked first. Brackets in strings only make that stricter.
	depth := 0
	for _, c := range f.source {
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth = max(depth-1, 0)
		}
		if depth > 50*body.DefaultDepth {
			return errors.New("it nests too deeply")
		}
	}
	// A last line that is a comment needs its end.
	f.source = append(bytes.TrimRight(f.source, "\n"), '\n')
	var err error
	if f.tree, err = hujson.Parse(bytes.Clone(f.source)); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	f.tree.Standardize()
	if json.Unmarshal(f.tree.Pack(), &f.root) != nil {
		return errors.New("it must hold a JSON object")
	}
	return nil
}

// repeatedKey returns a key on the way to a place that its object has more than once.
func repeatedKey(v hujson.Value, place []string) (_ string, found bool) {
	for _, key := range place {
		parent, isObject := v.Value.(*hujson.Object)
		if !isObject {
			break
		}
		count := 0
		for _, member := range parent.Members {
			if name, _ := member.Name.Value.(hujson.Literal); name.String() == key {
				v, count = member.Value, count+1
			}
		}
		if count > 1 {
			return key, true
		}
	}
	return "", false
}

func objectAt(root object, place []string) object {
	for _, key := range place {
		root, _ = root[key].(object)
	}
	return root
}

// Gated returns a config that has only these servers, each started by its command.
func (f *File) Gated(commands map[*Server][]string) ([]byte, error) {
	root := object{}
	for s, command := range commands {
		parent := root
		place := s.place[:len(s.place)-1]
		if place[0] == "projects" {
			place = []string{"mcpServers"}
		}
		for _, key := range place {
			if parent[key] == nil {
				parent[key] = object{}
			}
			parent = parent[key].(object)
		}
		parent[s.Name] = s.startedBy(command)
	}
	if f.isTOML {
		return toml.Marshal(root)
	}
	encoded, err := json.MarshalIndent(root, "", "  ")
	return append(encoded, '\n'), err
}

// Patched returns the whole file, with these servers started by their commands. JSON keeps its comments, and TOML does not.
func (f *File) Patched(commands map[*Server][]string) ([]byte, error) {
	if f.isTOML {
		for s, command := range commands {
			objectAt(f.root, s.place[:len(s.place)-1])[s.Name] = s.startedBy(command)
		}
		return toml.Marshal(f.root)
	}
	var patch []object
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	for s, command := range commands {
		pointer := ""
		for _, key := range s.place {
			pointer += "/" + escape.Replace(key)
		}
		patch = append(patch, object{"op": "replace", "path": pointer, "value": s.startedBy(command)})
	}
	encoded, err := json.Marshal(patch)
	parsed, parseErr := hujson.Parse(bytes.Clone(f.source))
	if err := errors.Join(err, parseErr); err != nil {
		return nil, err
	}
	if err := parsed.Patch(encoded); err != nil {
		return nil, err
	}
	return parsed.Pack(), nil
}
