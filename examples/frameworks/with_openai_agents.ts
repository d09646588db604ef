// The OpenAI Agents SDK keeps the model's argument string, so that string is what is approved and sent.
// After the set-up, `save FILE` stops once the person has answered, and `resume FILE...` goes on from there.
import { readFileSync, writeFileSync } from "node:fs";
import { Agent, run, RunState, setTracingDisabled, tool } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import { z } from "zod";
import * as app from "./app.ts";
import { delegate, gate } from "./app.ts";

const getOrder = tool({
  name: "get_order",
  description: "Look up an order.",
  parameters: z.object({ order: z.string() }),
  execute: async ({ order }) => (await gate.call(`/orders/${encodeURIComponent(order)}`, null, { method: "GET" })).text,
});

const refund = tool({
  name: "refund",
  description: "Refund an order.",
  parameters: z.object({ order: z.string(), amount: z.number() }),
  needsApproval: app.asks,
  async execute(_parsed, _context, details) {
    const call = details?.toolCall;
    if (!call) throw new Error("refund runs only as a model's tool call");
    return (await gate.call("/refunds", call.arguments, { callId: call.callId, signal: details.signal })).text;
  },
});

async function decide(state: RunState<undefined, Agent>): Promise<void> {
  for (const item of state.getInterruptions()) {
    const call = item.rawItem;
    if (call.type !== "function_call") continue;
    const approved = (await app.ask(call.arguments)) === "y";
    await delegate?.record("/refunds", call.arguments, { callId: call.callId, approver: app.user, approved });
    if (approved) state.approve(item);
    else state.reject(item);
  }
}

// Calls three tools, then repeats what it was told.
const turn = modelResponder(({ request: { input } }) => {
  const told = typeof input === "string" ? [] : input.filter((item) => item.type === "function_call_result");
  if (told.length > 0) return [assistantMessage(told.map((i) => `${i.callId}: ${JSON.stringify(i.output)}`).join("\n"))];
  return [
    functionCall("get_order", '{"order": "A-1"}', { callId: `${app.run}-look` }),
    functionCall("refund", '{"order": "A-1",  "amount": 20.00}', { callId: app.callId("A-1") }),
    functionCall("refund", '{"order": "A-3",  "amount": 500.00}', { callId: app.callId("A-3") }),
  ];
});

async function main(command?: string, ...files: string[]): Promise<void> {
  const model = new ScriptedModel([turn, turn, ...files.map(() => turn)]);
  const agent: Agent = new Agent({ name: "Support", model, tools: [getOrder, refund] });
  if (command === "resume") {
    for (const file of files) {
      const state = await RunState.fromString(agent, readFileSync(file, "utf8"));
      console.log((await run(agent, state)).finalOutput);
    }
    return;
  }

  let result = await run(agent, "Settle today's refunds.");
  while (result.interruptions.length > 0) {
    await decide(result.state);
    if (command === "save" && files[0]) return writeFileSync(files[0], result.state.toString());
    result = await run(agent, result.state);
  }
  console.log(result.finalOutput);
}

setTracingDisabled(true);
await main(...process.argv.slice(3));
