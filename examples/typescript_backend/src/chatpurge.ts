// A typed client of chatpurge's HTTP API. `npm run types` generates `openapi.d.ts`.

import { setTimeout as sleep } from "node:timers/promises";
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { Hash } from "@smithy/hash-node";
import { SignatureV4 } from "@smithy/signature-v4";
import createClient from "openapi-fetch";
import type { components, paths } from "./openapi.js";

type Problem = components["schemas"]["Problem"];

const TRIES = 4;

/** chatpurge refused a call. Status 410 means that the chat is gone, and 409 that it is another user's. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function connect(apiUrl: string, region: string) {
  const signer = new SignatureV4({
    service: "execute-api",
    region,
    credentials: defaultProvider(),
    sha256: Hash.bind(null, "sha256"),
  });

  async function send(request: Request): Promise<Response> {
    const { protocol, hostname, host, pathname, searchParams } = new URL(request.url);
    const { method } = request;
    const body = (await request.text()) || undefined;
    const query = Object.fromEntries(searchParams);
    const unsigned = { host, "content-type": "application/json" };
    for (let tried = 1; ; tried++) {
      const { headers } = await signer.sign({ method, protocol, hostname, path: pathname, query, headers: unsigned, body });
      const response = await fetch(request.url, { method, headers, body });
      if (response.ok) return response;
      // A proxy on the way may answer with something other than JSON.
      const problem = (await response.json().catch(() => ({ message: response.statusText }))) as Problem;
      // Every call of this backend is safe to repeat.
      const isTransient = response.status === 429 || response.status >= 500;
      if (!isTransient || tried === TRIES) throw new Refusal(response.status, problem.message);
      await sleep(Math.random() * 100 * 2 ** tried);
    }
  }

  return createClient<paths>({ baseUrl: apiUrl, fetch: send });
}
