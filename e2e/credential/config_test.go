package credential

import (
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

func TestRefusedAtLoad(t *testing.T) {
	t.Parallel()
	oauth2 := func(lines string) string {
		return "credential oauth2 {\nclient_id gate\nclient_secret {env.KEY}\n" + lines + "\n}\n"
	}
	const local = "token_url http://127.0.0.1:1/token\n"
	aws, tool := awsCredential("s3"), testkit.NewTool(t, nil)
	for name, c := range map[string]struct{ site, want string }{
		"passed":            {gateFor(tool, aws+"pass_header Authorization", ""), "can't be passed or bound"},
		"bound by a family": {gateFor(tool, oauth2(local)+"bind_header Auth*", ""), "can't be passed or bound"},
		"bound date":        {gateFor(tool, aws+"bind_header x-amz-date", ""), "can't be passed or bound"},
		"header_up":         {gateFor(tool, oauth2(local), withKey), "so header_up can't"},
		"pass_oauth":        {"countersign api {\nmcp\npass_oauth\n" + oauth2(local) + "reverse_proxy " + tool.Addr + "\n}", "can't be used with pass_oauth"},
		"two":               {gateFor(tool, aws+oauth2(local), ""), "credential is given twice"},
		"unknown kind":      {gateFor(tool, "credential gcp", ""), "takes aws or oauth2"},
		"no key":            {gateFor(tool, "credential aws {\nregion eu-west-1\nservice s3\n}", ""), "needs access_key_id"},
		"unset":             {gateFor(tool, strings.Replace(aws, "env.KEY", "env.UNSET", 1), ""), "{env.UNSET} is a placeholder with no value"},
		"misspelt":          {gateFor(tool, oauth2(local+"refresh_token {evn.KEY}"), ""), "misspelt placeholder"},
		"region":            {gateFor(tool, strings.Replace(aws, "eu-west-1", "eu/west", 1), ""), "such as eu-west-1"},
		"plain http":        {gateFor(tool, oauth2("token_url http://id.example/token"), ""), "must be https"},
		"not a URL":         {gateFor(tool, oauth2("token_url {env.KEY}"), ""), "must be https"},
		"scopes":            {gateFor(tool, oauth2(local+"refresh_token {env.KEY}\nscopes a"), ""), "can't be used with refresh_token"},
	} {
		t.Run(name, func(t *testing.T) {
			result := testkit.New(t, config(c.site)).Run(t, "", "validate").Want(t, 1)
			contains(t, result.Stderr, c.want)
			if strings.Contains(result.Stderr, key[:8]) {
				t.Errorf("the error has the secret: %s", result.Stderr)
			}
		})
	}
	tool.Want(t, "")
}

func TestExplainNeedsNoSecret(t *testing.T) {
	t.Parallel()
	g := testkit.New(t, testkit.Config{Site: gateFor(testkit.NewTool(t, nil), awsCredential("s3")+"not_secret X-Shop", "")})
	cases := g.WriteFile(t, "cases.jsonl", `{"agent":"bot","method":"PUT","url":"/b/k","expect":"allow"}`)
	g.Run(t, "", "explain", "--cases", cases).Want(t, 0)
}
