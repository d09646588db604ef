// Follows a recipe that makes `client`, and evaluates each line of input as an agent's code.
import { createInterface } from "node:readline";

/* global client */
for await (const line of createInterface({ input: process.stdin })) {
  let outcome;
  try {
    outcome = { value: JSON.stringify(await new Function("client", `return ${line}`)(client)) };
  } catch (error) {
    outcome = { error: `${error.name}: ${error.message}` };
  }
  console.log(JSON.stringify(outcome));
}
