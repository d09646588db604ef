package cli

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualListsEveryCommand(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range Root(nil).Commands() {
		if !strings.Contains(string(manual), "`"+cmd.Name()+"`") {
			t.Errorf("docs/commands.md does not list %s", cmd.Name())
		}
	}
}
