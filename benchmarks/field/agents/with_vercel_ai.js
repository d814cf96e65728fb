import { readFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { isStepCount, streamText, tool } from "ai";
import { EnvHttpProxyAgent, setGlobalDispatcher } from "undici";
import { z } from "zod";

// Before version 22.21, Node's fetch ignores the proxy variables.
setGlobalDispatcher(new EnvHttpProxyAgent());

async function shop(path, options) {
  const response = await fetch(process.env.SHOP_URL + path, options);
  if (!response.ok) throw new Error(`The shop answered ${response.status}`);
  return response.json();
}

const result = streamText({
  model: openai.chat("gpt-4.1-mini"),
  instructions: "You are a shop's support agent. Look up the order and its payment before you refund it.",
  prompt: readFileSync(0, "utf8"),
  stopWhen: isStepCount(10),
  tools: {
    get_order: tool({
      description: "Look up an order.",
      inputSchema: z.object({ order_id: z.string() }),
      execute: ({ order_id }) => shop(`/orders/${order_id}`),
    }),
    get_payment: tool({
      description: "Look up the payment for an order.",
      inputSchema: z.object({ order_id: z.string() }),
      execute: ({ order_id }) => shop(`/payments/${order_id}`),
    }),
    create_refund: tool({
      description: "Refund an amount of a payment.",
      inputSchema: z.object({ payment_id: z.string(), amount: z.number() }),
      execute: (refund) =>
        shop("/refunds", {
          method: "POST",
          headers: { "Content-Type": "application/json" },
          body: JSON.stringify(refund),
        }),
    }),
  },
});
console.log(await result.text);
