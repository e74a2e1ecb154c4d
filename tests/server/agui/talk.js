// Drives the server with the official AG-UI client, which checks each event and their order.
// Usage: node talk.js URL TOKEN STEPS. A step is {agent, thread, say?, resume?}, where `resume`
// answers every open interrupt. Prints what the client holds after each step.

import { HttpAgent } from "@ag-ui/client";

const [url, token, steps] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}` };
const clients = new Map();
const report = [];

for (const { agent, thread, say, resume } of JSON.parse(steps)) {
  if (!clients.has(thread)) {
    const endpoint = `${url}/v1/agents/${agent}/ag-ui`;
    clients.set(thread, new HttpAgent({ url: endpoint, headers, threadId: thread }));
  }
  const client = clients.get(thread);
  const answers = client.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...resume }));
  if (say) client.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  let last;
  const { newMessages } = await client.runAgent(resume ? { resume: answers } : {}, {
    onEvent: ({ event }) => void (last = event),
  });
  report.push({ last, messages: newMessages, interrupts: client.pendingInterrupts });
}
console.log(JSON.stringify(report));
