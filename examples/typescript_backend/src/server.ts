// A chat backend that keeps its messages, embeddings and memories in PostgreSQL. It deletes nothing itself.
// It registers each chat with chatpurge, tracks what OpenAI stores, and asks before it shows a chat.

import { randomUUID } from "node:crypto";
import type { AddressInfo } from "node:net";
import express, { type ErrorRequestHandler, type Request } from "express";
import OpenAI from "openai";
import pg from "pg";
import { z } from "zod";
import { connect, Refusal } from "./chatpurge.js";

const CONNECTION = "app-openai";
const MODEL = "gpt-5";
const EMBEDDING_MODEL = "text-embedding-3-small";

const env = z
  .object({ CHATPURGE_API_URL: z.url(), AWS_REGION: z.string(), DATABASE_URL: z.string(), PORT: z.coerce.number().default(3000) })
  .parse(process.env);
const chatpurge = connect(env.CHATPURGE_API_URL, env.AWS_REGION);
const db = new pg.Pool({ connectionString: env.DATABASE_URL });
const openai = new OpenAI();
const app = express().use(express.json());

const Text = z.object({ text: z.string().min(1) });
type Chat = { account_id: string; user_id: string; chat_id: string };

/** Replace this with your own sign-in. These headers prove nothing. */
function signedIn(request: Request) {
  const headers = z.object({ "x-account": z.string(), "x-user": z.string() }).parse(request.headers);
  return { account_id: headers["x-account"], user_id: headers["x-user"] };
}

/** Rows stay in PostgreSQL through the cooldown and any hold, so only chatpurge knows what may be shown. */
async function isVisible({ account_id, user_id, chat_id }: Chat): Promise<boolean> {
  try {
    const { data } = await chatpurge.GET("/v1/chats", { params: { query: { account_id, chat_id } } });
    return data?.user_id === user_id;
  } catch (error) {
    if (error instanceof Refusal && [404, 410].includes(error.status)) return false;
    throw error;
  }
}

/** Tells chatpurge of a model call. Without ids, that only puts the provider's own logs on the receipt. */
async function track(owner: { account_id: string; chat_id?: string }, model: string, remote_ids?: string[]) {
  const { account_id, chat_id } = owner;
  await chatpurge.POST("/v1/copies", { body: { account_id, chat_id, connection: CONNECTION, model, remote_ids } });
}

async function embed(owner: { account_id: string; chat_id?: string }, input: string): Promise<string> {
  await track(owner, EMBEDDING_MODEL);
  const { data } = await openai.embeddings.create({ model: EMBEDDING_MODEL, input, encoding_format: "float" });
  return JSON.stringify(data[0]?.embedding);
}

async function messagesOf({ account_id, chat_id }: Chat) {
  const { rows } = await db.query<{ role: "user" | "assistant"; content: string }>(
    "SELECT role, content FROM messages WHERE account_id = $1 AND chat_id = $2 ORDER BY id",
    [account_id, chat_id],
  );
  return rows;
}

app.post("/chats/:chat_id/messages", async (request, response) => {
  const chat = { ...signedIn(request), chat_id: request.params.chat_id };
  const { text } = Text.parse(request.body);
  // This comes before anything is stored or read. It throws if the chat is gone, or is another user's.
  const { data: registered } = await chatpurge.PUT("/v1/chats", { body: chat });

  const input = [...(await messagesOf(chat)), { role: "user" as const, content: text }];
  const answer = await openai.responses.create({ model: MODEL, input });
  await track(chat, MODEL, [answer.id]);
  const turn = [
    ["user", text, await embed(chat, text)],
    ["assistant", answer.output_text, await embed(chat, answer.output_text)],
  ];

  // The model may have taken long, and the chat may have been deleted meanwhile.
  await chatpurge.PUT("/v1/chats", { body: chat });
  for (const message of turn) {
    await db.query(
      `WITH message AS (
         INSERT INTO messages (account_id, chat_id, user_id, role, content) VALUES ($1, $2, $3, $4, $5) RETURNING id
       ) INSERT INTO embeddings SELECT id, $6::vector FROM message`,
      [chat.account_id, chat.chat_id, chat.user_id, ...message],
    );
  }
  response.json({ text: answer.output_text, expires_at: registered?.expires_at });
});

app.get("/chats/:chat_id/messages", async (request, response) => {
  const chat = { ...signedIn(request), chat_id: request.params.chat_id };
  const messages = await messagesOf(chat);
  if (await isVisible(chat)) response.json(messages);
  else response.sendStatus(404);
});

app.post("/search", async (request, response) => {
  const { account_id, user_id } = signedIn(request);
  const { rows } = await db.query<Chat & { content: string }>(
    `SELECT account_id, user_id, chat_id, content FROM messages JOIN embeddings ON message_id = id
     WHERE account_id = $1 AND user_id = $2 ORDER BY embedding <-> $3::vector, id LIMIT 10`,
    [account_id, user_id, await embed({ account_id }, Text.parse(request.body).text)],
  );
  const visible = await Promise.all(rows.map(isVisible));
  response.json(rows.filter((_, index) => visible[index]).map(({ chat_id, content }) => ({ chat_id, content })));
});

app.post("/memories", async (request, response) => {
  const { account_id, user_id } = signedIn(request);
  const values = [account_id, user_id, Text.parse(request.body).text];
  await db.query("INSERT INTO memories (account_id, user_id, content) VALUES ($1, $2, $3)", values);
  response.sendStatus(204);
});

app.delete("/chats/:chat_id", async (request, response) => {
  const chat = { ...signedIn(request), chat_id: request.params.chat_id };
  // The API does not know who is signed in, so the backend checks whose chat it is.
  if (!(await isVisible(chat))) return void response.sendStatus(404);
  const { account_id, chat_id, user_id: actor } = chat;
  await chatpurge.POST("/v1/deletions", { body: { account_id, chat_id, actor, request_id: randomUUID() } });
  response.sendStatus(204);
});

app.use(((error, _request, response, next) => {
  if (error instanceof z.ZodError) response.status(400).json({ message: z.prettifyError(error) });
  else if (error instanceof Refusal && [400, 409, 410].includes(error.status)) {
    response.status(error.status).json({ message: error.message });
  } else next(error);
}) satisfies ErrorRequestHandler);

const server = app.listen(env.PORT, "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
