package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-proxy/countersign/internal/testkit"
)

const shopAPI = `openapi: 3.0.3
info: {title: Shop}
servers: [{url: "https://shop.example/v2"}]
paths:
  /orders/{id}:
    get: {operationId: getOrder, summary: Get an order}
  /orders/{id}/refunds:
    post:
      operationId: refund
      summary: "Refund an order {$TOOL_KEY}"
      requestBody:
        content:
          application/json:
            schema: {required: [amount], properties: {amount: {type: integer}}}
  "/#{$TOOL_KEY}\n}":
    post: {}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: Shop-Key}
`

func (u user) write(t *testing.T, name, content string) {
	t.Helper()
	testkit.Must(t, os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o600))
}

func TestImportOpenAPI(t *testing.T) {
	u, tool := newUser(t), testkit.NewTool(t, nil)
	flags, gateURL := addresses(t)
	u.write(t, "shop.yaml", "\uFEFF"+strings.ReplaceAll(shopAPI, "\n", "\r\n"))
	command := "countersign import openapi shop.yaml --dir 'my gate' --upstream " + tool.URL + flags
	advice := u.run(t, command).Want(t, 0, "2 tools: 1 read-only", "No tool for POST /#", "cd 'my gate'", gateURL+"/v2").Stdout
	u.run(t, command).Want(t, 1, "here already")

	u.dir = filepath.Join(u.dir, "my gate")
	u.run(t, "countersign explain --cases cases.jsonl").Want(t, 0, "3 passed, 0 failed")
	u.run(t, "countersign fmt >/dev/null").Want(t, 0)
	u.run(t, "countersign adapt | grep tool-key").Want(t, 1)
	testkit.Spawn(t, u.shell(t, "exec countersign run")).Await(t, "serving initial configuration")

	curl := testkit.Need(t, "curl") + ` -si -H "Shop-Key: $(cat countersign-data/agent.token)" ` + gateURL
	u.run(t, curl+"/v2/orders/7").Want(t, 0, "Countersign-Status: forwarded")
	u.run(t, curl+"/v2/orders/7 -X DELETE").Want(t, 0, "Countersign-Status: denied")
	u.run(t, curl+`/v2/orders/7/refunds -H 'Content-Type: application/json' -d '{"amount":25}'`).Want(t, 0, "Countersign-Status: pending")
	signIn := regexp.MustCompile(`export .*\n  export .*\n`).FindString(advice)
	u.run(t, signIn+"countersign calls").Want(t, 0, "Refund an order", "25")
	if got := tool.Want(t, "", "")[0]; got.Path != "/v2/orders/7" || got.Header.Get("Shop-Key") != "tool-key" {
		t.Errorf("the tool got %+v", got)
	}
}

func TestImportOfAThousandOperations(t *testing.T) {
	u := newUser(t)
	type object = map[string]any
	paths := object{}
	for i := range 200 { // Caddy has placeholders of its own with some of these names
		paths[fmt.Sprint("/things", i)] = object{"get": object{}, "post": object{}}
		paths[fmt.Sprint("/things", i, []string{"/{id}", "/{file}", "/{dir}", "/{host}", "/{path}"}[i%5])] = object{"get": object{}, "delete": object{}}
		paths[fmt.Sprint("/things", i, "/search")] = object{"get": object{}}
	}
	description, err := json.Marshal(object{"openapi": "3.1.0", "paths": paths})
	testkit.Must(t, err)
	u.write(t, "api.json", string(description))
	u.run(t, "countersign import openapi api.json").Want(t, 2, "--upstream")
	u.run(t, "ls Caddyfile countersign-data").Want(t, 2)
	u.run(t, "countersign import openapi - --upstream localhost:9000 <api.json").Want(t, 0, "1,000 tools: 600 read-only")
	u.run(t, "countersign explain --cases cases.jsonl").Want(t, 0, "1001 passed, 0 failed")
}

func TestEachPresetPassesItsCases(t *testing.T) {
	for _, flags := range []string{"stripe", "github", "github --upstream https://git.example.com/api/v3", "s3"} {
		t.Run(flags, func(t *testing.T) {
			u := newUser(t)
			u.env = append(u.env, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret")
			u.run(t, "countersign init --preset "+flags).Want(t, 0, "explain --cases")
			if report := u.run(t, "countersign explain --cases cases.jsonl").Want(t, 0, " 0 failed").Stdout; strings.Contains(report, "No case matched") {
				t.Error(report)
			}
			u.run(t, "countersign fmt >/dev/null && countersign validate").Want(t, 0)
		})
	}
	t.Run("unknown", func(t *testing.T) {
		newUser(t).run(t, "countersign init --preset paypal").Want(t, 2, "github, s3, stripe")
	})
}
