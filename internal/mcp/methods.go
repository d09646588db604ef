package mcp

import "strings"

const (
	methodCall   = "tools/call"
	methodList   = "tools/list"
	methodCancel = "notifications/cancelled"
	methodListen = "subscriptions/listen"

	methodDiscover   = "server/discover"
	methodTaskGet    = "tasks/get"
	methodTaskUpdate = "tasks/update"
	methodTaskCancel = "tasks/cancel"
)

// definedMethods holds every method that a client may send in a revision from
// 2025-03-26 to 2026-07-28, or in the official tasks extension. The value is
// the member of params that Mcp-Name mirrors, if there is one.
var definedMethods = map[string]string{
	"initialize":          "",
	methodDiscover:        "",
	"ping":                "",
	"logging/setLevel":    "",
	"completion/complete": "",
	methodListen:          "",

	methodCall: "name",
	methodList: "",

	"prompts/get":  "name",
	"prompts/list": "",

	"resources/read":           "uri",
	"resources/subscribe":      "uri",
	"resources/unsubscribe":    "uri",
	"resources/list":           "",
	"resources/templates/list": "",

	methodTaskGet:    "taskId",
	"tasks/result":   "taskId",
	methodTaskUpdate: "taskId",
	methodTaskCancel: "taskId",
	"tasks/list":     "",

	methodCancel:                       "",
	"notifications/initialized":        "",
	"notifications/progress":           "",
	"notifications/roots/list_changed": "",
	"notifications/tasks/status":       "",
}

// resemblesCall reports whether a lax server could take the method for tools/call.
func resemblesCall(method string) bool {
	return strings.EqualFold(strings.TrimSpace(method), methodCall)
}
