package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/store"
)

func TestADirectoryWithNoStoreSaysWhatToDo(t *testing.T) {
	// A PostgreSQL node's directory has the keys and no store.
	node := t.TempDir()
	s, err := store.Open(store.Options{Dir: node})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(s.Close(), os.Remove(filepath.Join(node, "countersign.db"))); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{node: "give --url in place of --data-dir", t.TempDir(): "the data_dir of the gate's config"} {
		for _, command := range []string{"export", "rotate-key"} {
			root := Root(nil)
			root.SetArgs([]string{command, "--data-dir", dir})
			if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", command, err, want)
			}
			if !missing(dir, "countersign.db") {
				t.Errorf("%s made a store", command)
			}
		}
	}
}
