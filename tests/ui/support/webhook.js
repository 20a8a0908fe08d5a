// A channel that takes everything, except what is addressed to the user "unreachable".

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export async function startWebhook() {
  const received = [];
  const server = createServer(async (request, response) => {
    // A node that a test kills may break off in the middle of a request.
    const body = await text(request).catch(() => null);
    if (body === null) return;
    const delivery = JSON.parse(body);
    if (delivery.user === "unreachable") response.statusCode = 410;
    else received.push(delivery);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/push`,
    received,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
