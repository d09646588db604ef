package docs_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

// helps returns each command's help, by its name.
func helps(t *testing.T) map[string]string {
	g, help := testkit.New(t, testkit.Config{}), map[string]string{}
	listed := regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)
	for _, m := range listed.FindAllStringSubmatch(g.Run(t, "", "--help").Want(t, 0).Stdout, -1) {
		help[m[1]] = g.Run(t, "", m[1], "--help").Want(t, 0).Stdout
		_, beneath, _ := strings.Cut(help[m[1]], "Available Commands:")
		for _, sub := range listed.FindAllStringSubmatch(beneath, -1) {
			help[m[1]+" "+sub[1]] = g.Run(t, "", m[1], sub[1], "--help").Want(t, 0).Stdout
		}
	}
	if help["approve"] == "" {
		t.Fatal("the list of commands can't be read")
	}
	return help
}

var (
	codeSpan   = regexp.MustCompile("`([^`]+)`")
	invocation = regexp.MustCompile(`(?:^|[ /])countersign ([a-z][a-z-]*)([^|#]*)`)
	flagUsed   = regexp.MustCompile(`(?:^|[ \[])(--?[a-z][a-z-]*)`)
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	help := helps(t)
	manual := readFile(t, filepath.Join(testkit.Root(), "docs", "commands.md"))
	var everyHelp string
	for name, text := range help {
		everyHelp += text
		if name != "help" && name != "import" && !strings.HasPrefix(name, "completion ") && !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/commands.md does not list %s", name)
		}
	}

	eachPage(t, func(t *testing.T, p page) {
		wantFlags := func(line, help string) {
			for _, flag := range flagUsed.FindAllStringSubmatch(line, -1) {
				if !regexp.MustCompile(`(?m)^ +(-\w, )?` + flag[1] + `[ ,]`).MatchString(help) {
					t.Errorf("%q: there is no such flag as %s", line, flag[1])
				}
			}
		}
		var lines []string
		for _, span := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
			switch first, _, _ := strings.Cut(span[1], " "); {
			case help[first] != "": // as in `restore --in-place`
				lines = append(lines, "countersign "+span[1])
			case strings.HasPrefix(first, "--"): // the text around it says of which command
				wantFlags(span[1], everyHelp)
			default:
				lines = append(lines, span[1])
			}
		}
		for _, b := range p.blocks {
			if b.language == "sh" || b.language == "console" || b.language == "" {
				lines = append(lines, strings.Split(b.text, "\n")...)
			}
		}
		for _, line := range lines {
			line = strings.NewReplacer("-u countersign ", "", "-t countersign ", "").Replace(line) // a user and an image
			line, _, _ = strings.Cut(line, " -- ")                                                 // what follows is another program's
			for _, m := range invocation.FindAllStringSubmatch(line, -1) {
				if words := strings.Fields(m[2]); len(words) > 0 && help[m[1]+" "+words[0]] != "" {
					m[1] += " " + words[0]
				}
				if help[m[1]] != "" {
					wantFlags(m[2], help[m[1]])
				} else {
					t.Errorf("%q: there is no such command as %s", line, m[1])
				}
			}
		}
	})
}

func TestTheReadmeQuotesTheDemo(t *testing.T) {
	t.Parallel()
	for _, b := range readPage(t, filepath.Join(testkit.Root(), "README.md")).blocks {
		if b.language == "text" {
			testkit.New(t, testkit.Config{}).Run(t, "", "demo").Want(t, 0, b.text)
			return
		}
	}
	t.Error("the README has no text block")
}
