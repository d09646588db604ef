package openapi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const shop = `
openapi: 3.1.0
info: {title: "Shop API (v2)"}
servers:
  - url: https://{region}.shop.example/v2/
    variables: {region: {default: eu}}
security: [{key: []}]
paths:
  x-note: {get: {}}
  /orders/{order-id}:
    get: {operationId: getOrder, summary: Get an order., responses: {200: {}}}
    head: {operationId: getOrder}
    trace: {}
  /orders/{id}:
    get: {operationId: again}
  /orders/latest:
    get: {description: "<p>The <b>latest</b> [order](https://shop.example). It is cached.</p>"}
  /orders/{in}.pdf:
    get: {operationId: unlisted}
  /orders/{id}/refunds:
    $ref: "#/components/pathItems/refunds"
  /files/{key+}:
    put: {operationId: files/put, requestBody: {content: {multipart/form-data: {schema: {$ref: "#/components/schemas/Refund"}}}}}
  /uploads:
    servers: [{url: "https://uploads.shop.example"}]
    post: {}
  /#Action=Reset:
    post: {}
  /elsewhere:
    $ref: "https://shop.example/more.yaml"
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    key: {type: apiKey, in: header, name: x-shop-key}
  pathItems:
    refunds:
      post:
        operationId: refund
        summary: "Refund {$HOME} \"it\"\n}\nallow"
        requestBody: {content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Loop"}, {$ref: "#/components/schemas/Refund"}]}}}}
  schemas:
    Loop: {$ref: "#/components/schemas/Loop"}
    Refund:
      required: [pin, lines, two words, amount]
      properties:
        amount: {type: [integer, "null"]}
        pin: {type: string, format: password}
        lines: {type: array}
        two words: {type: string}
`

func TestRead(t *testing.T) {
	a, err := Read([]byte(shop))
	if err != nil {
		t.Fatal(err)
	}
	got := []string{fmt.Sprint(a.Name, " ", a.Server, " ", a.Base(), " ", a.KeyHeader)}
	for _, tool := range a.Tools {
		got = append(got, fmt.Sprintf("%s %s %s %t %s", tool.Name, tool.Method, tool.Path, tool.ReadOnly, tool.Summary))
	}
	want := []string{
		"shop-api-v2 https://eu.shop.example/v2 /v2 X-Shop-Key",
		"files_put PUT /files/{key...} false files/put: key {path.key}, amount {form.amount}",
		"get_orders_latest GET /orders/latest true The latest order",
		"unlisted_2 GET /orders/{p_in}.pdf true unlisted: p_in {path.p_in}",
		"getOrder HEAD /orders/{order_id} true getOrder: order_id {path.order_id}",
		"again GET /orders/{id} true again: id {path.id}",
		"refund POST /orders/{id}/refunds false Refund $HOME it allow: id {path.id}, amount {args.amount}",
		"POST /#Action=Reset: a tool's path begins with /, and has no query, fragment, * or stray brace",
		"/elsewhere: its $ref does not lead to a part of this file; bundle the description into one",
		"TRACE /orders/{order-id}: a gate never sends TRACE",
		"POST /uploads: it is on another server, which needs a gate of its own",
		"GET /orders/{order_id}: the tool again has the same requests",
	}
	if diff := cmp.Diff(want, append(got, a.Skipped...)); diff != "" {
		t.Error(diff)
	}
}

func TestWhatIsNoUsableDescription(t *testing.T) {
	bomb := "openapi: 3.0.0\na0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for source, want := range map[string]string{
		"":                                      `no "openapi" member`,
		"<html>":                                `no "openapi" member`,
		`{"swagger":"2.0"}`:                     "Swagger 2.0",
		"openapi: 4.0.0":                        "only 3.0 and 3.1",
		"openapi: 3.0":                          "no operations",
		"{\n\"openapi\":\"3.0.0\",\n}":          "line 3",
		"openapi: 3.0.0\n\tpaths: {}":           "line 2",
		"openapi: 3.0.0\npaths: {a: {get: {}}}": "begins with /",
		bomb:                                    "excessive aliasing",
		`{"a":` + strings.Repeat("[", 1<<20):    "depth",
	} {
		if _, err := Read([]byte(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", source, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(shop))
	f.Fuzz(func(t *testing.T, source []byte) {
		a, err := Read(source)
		if err != nil {
			return
		}
		for _, tool := range a.Tools {
			if all := tool.Name + tool.Path + tool.Summary; strings.ContainsAny(all, "`\"\\\r\n") || strings.Contains(all, "{$") || strings.ContainsAny(tool.Name+tool.Path, " #") {
				t.Errorf("a Caddyfile would act on %+v", tool)
			}
		}
	})
}
