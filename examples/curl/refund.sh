#!/bin/sh
# One refund, as the agent and as the approver, with curl and jq:
#
#	examples/stack.py examples/curl/refund.sh
set -eu

agent() { # sends the arguments in $1, always under the same call ID
	curl --silent --show-error "$GATE_URL/refunds" \
		--header "Authorization: Bearer $AGENT_TOKEN" \
		--header "Countersign-Call-Id: refund-A-1" \
		--header "Content-Type: application/json" \
		--data-binary "$1"
}

approver() { # takes a route, then more options for curl
	route=$1 && shift
	curl --silent --show-error --fail "$CONSOLE_URL/api/v1$route" \
		--header "Authorization: Bearer $APPROVER_TOKEN" "$@"
}

refund='{"order":"A-1","amount":20}'

answer=$(agent "$refund")
ref=$(printf %s "$answer" | jq -r .ref)
echo "The agent asks: $(printf %s "$answer" | jq -r .code)"

# A decision quotes the binding of what was shown.
call=$(approver "/calls/$ref")
echo "The approver reads: $(printf %s "$call" | jq -r '.body_base64 | @base64d')"
decision=$(printf %s "$call" | jq '{decision: "approve", binding}')
answer=$(approver "/calls/$ref/decision" --json "$decision")
echo "The approver decides: $(printf %s "$answer" | jq -r .state)"

echo "The agent sends other bytes: $(agent '{"order":"A-1","amount":2000}' | jq -r .code)"
echo "The agent sends the approved bytes: $(agent "$refund")"
echo "The agent sends them again: $(agent "$refund" | jq -r .code)"
