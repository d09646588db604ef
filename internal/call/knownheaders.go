package call

import (
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-proxy/countersign/approval"
)

// What the gate knows of headers that no option lists. Each name is canonical,
// and may end in *. A test keeps docs/protocol.md in step with the lists.
var (
	// routineHeaders say nothing of what a call does, and most change with each
	// try. They are not sent, and nobody is warned of that.
	routineHeaders = []string{
		// Request IDs, clocks and retry counts.
		"Date", "Request-Id", "X-Request-Id", "X-Correlation-Id", "Client-Request-Id", "X-Client-Request-Id", "X-Request-Start",
		"Amz-Sdk-*", "X-Amz-Date", "X-Ms-Client-Request-Id", "X-Ms-Return-Client-Request-Id", "X-Ms-Date", "Retry-Attempt", "X-Retry-Count",
		// What an SDK says of itself.
		"X-Stripe-Client-*", "X-Stainless-*", "X-Amz-User-Agent", "X-Goog-Api-Client", "X-Ms-Useragent",
		// Tracing.
		"Baggage", "B3", "X-B3-*", "Sentry-Trace", "X-Datadog-*", "Newrelic", "Uber-Trace-Id", "X-Amzn-Trace-Id",
		"X-Cloud-Trace-Context", "Request-Context", "Correlation-Context",
		// Browsers, fetch and git.
		"Sec-Fetch-*", "Sec-Ch-*", "Sec-Gpc", "Dnt", "Priority", "Referer", "Pragma", "Upgrade-Insecure-Requests",
	}

	// choosingHeaders choose the account, source or operation. Without one of
	// them, a call would run as another.
	choosingHeaders = []string{
		// The account.
		"Stripe-Account", "Stripe-Context", "Openai-Organization", "Openai-Project", "Paypal-Auth-Assertion", "Xero-Tenant-Id",
		"X-Goog-User-Project", "X-Amz-Expected-Bucket-Owner", "Dropbox-Api-Select-*", "Dropbox-Api-Path-Root", "X-Vault-Namespace",
		"X-Scope-Orgid", "Impersonate-*", "Sudo", "As-User", "Content-Profile",
		// The source or the destination.
		"X-Amz-Copy-Source*", "X-Amz-Rename-Source", "X-Goog-Copy-Source*", "X-Ms-Copy-Source*", "X-Ms-Rename-Source", "X-Copy-From", "Destination",
		// The operation.
		"X-Amz-Target", "Soapaction", "Dropbox-Api-Arg", "Overwrite", "X-Amz-Write-Offset-Bytes",
		// Where an aws-chunked body ends.
		"X-Amz-Decoded-Content-Length", "X-Amz-Trailer",
	}

	// With one of these, some servers run another method or path than the request's own.
	methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}
	pathOverrides   = []string{"X-Original-Url", "X-Rewrite-Url"}

	// hopHeaders are a proxy's word on who its client is. An agent's must not pass for that.
	hopHeaders = []string{"Forwarded", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "Cf-Connecting-Ip", "Proxy", "Proxy-*"}
)

func isOverride(name string) bool {
	return slices.Contains(methodOverrides, name) || slices.Contains(pathOverrides, name)
}

func overridesMethod(f approval.Field) bool {
	return strings.HasPrefix(f.Name, "x") && slices.Contains(methodOverrides, usualSpelling(f.Name))
}

// chooses reports whether a call that lost this header would run as another call.
func chooses(name string) bool { return isOverride(name) || matchesAny(choosingHeaders, name) }

var (
	secretName  = regexp.MustCompile(`(?i)secret|token|passw|passphrase|credential|signature|assertion|apikey|cookie|(^|[-_])(auth|authorization|authentication|session|jwt|otp)($|[-_])|[-_]key$`)
	secretValue = regexp.MustCompile(`(?m)^((?i:bearer|basic) \S{8}|[sr]k_(live|test)_|sk-[\w-]{20}|gh[opsur]_|github_pat_|glpat-|xox[abps]-|eyJ[\w-]+\.[\w-]+\.)`)
)

// looksSecret reports whether a header should be bound by its digest alone. The
// agent chooses the value, so no value hides a header that says what a call does.
func looksSecret(name, value string) bool {
	if strings.HasSuffix(name, "Idempotency-Key") {
		return false
	}
	return secretName.MatchString(name) || !chooses(name) && secretValue.MatchString(value)
}
