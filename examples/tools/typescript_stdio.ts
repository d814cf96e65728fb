// A TypeScript agent whose tools are on a stdio server. Its flaw: it retries a refund that may have been made.
import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import OpenAI from "openai";
import { EnvHttpProxyAgent, setGlobalDispatcher } from "undici";

// Before version 22.21, Node's fetch ignores the proxy variables.
setGlobalDispatcher(new EnvHttpProxyAgent());

const shop = new Client({ name: "support", version: "1.0.0" });
const env = { SHOP_URL: process.env.SHOP_URL! };
await shop.connect(new StdioClientTransport({ command: ".venv/bin/python", args: ["shop_server.py"], env }));
const tools = (await shop.listTools()).tools.map(({ name, description, inputSchema }) => ({
  type: "function" as const,
  function: { name, description, parameters: inputSchema },
}));

async function runTool(name: string, given: string): Promise<string> {
  const attempt = () => shop.callTool({ name, arguments: JSON.parse(given) }, { timeout: 2000 });
  try {
    const { content, isError } = await attempt().catch(attempt);
    const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
    return isError ? `Error: ${text}` : text;
  } catch (error) {
    return `Error: ${error}`;
  }
}

const model = new OpenAI();
const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: readFileSync(0, "utf8") }];
for (;;) {
  const { message } = (await model.chat.completions.create({ model: "stand-in", messages, tools })).choices[0];
  messages.push(message);
  if (!message.tool_calls?.length) {
    console.log(message.content);
    break;
  }
  for (const call of message.tool_calls.filter((each) => each.type === "function")) {
    const content = await runTool(call.function.name, call.function.arguments);
    messages.push({ role: "tool", tool_call_id: call.id, content });
  }
}
await shop.close();
