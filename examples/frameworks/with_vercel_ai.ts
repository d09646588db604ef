// The Vercel AI SDK, with no approval feature of its own in use: the gate's inbox decides.
import { generateText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import * as app from "./app.ts";
import { gate } from "./app.ts";

const refund = tool({
  description: "Refund an order.",
  inputSchema: z.object({ order: z.string(), amount: z.number() }),
  async execute(input, { toolCallId, abortSignal }) {
    return (await gate.call("/refunds", input, { callId: toolCallId, signal: abortSignal })).text;
  },
});

const scriptedModel = new MockLanguageModelV4({
  doGenerate: {
    content: Object.entries({ "A-1": 20, "A-2": 95, "A-3": 500 }).map(([order, amount]) => ({
      type: "tool-call",
      toolName: "refund",
      toolCallId: app.callId(order),
      input: JSON.stringify({ order, amount }),
    })),
    finishReason: { unified: "tool-calls", raw: undefined },
    usage: {
      inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 0, text: 0, reasoning: 0 },
    },
    warnings: [],
  },
});

const { toolResults } = await generateText({ model: scriptedModel, tools: { refund }, prompt: "Settle today's refunds." });
for (const { toolCallId, output } of toolResults) console.log(`${toolCallId}: ${String(output)}`);
