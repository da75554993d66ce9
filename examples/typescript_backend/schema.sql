CREATE EXTENSION IF NOT EXISTS vector;

CREATE TABLE messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id text NOT NULL,
    chat_id text NOT NULL,
    user_id text NOT NULL,
    role text NOT NULL,
    content text NOT NULL
);
CREATE INDEX ON messages (account_id, chat_id);
CREATE INDEX ON messages (account_id, user_id);

CREATE TABLE embeddings (
    message_id bigint PRIMARY KEY REFERENCES messages,
    embedding vector NOT NULL
);

-- A memory belongs to a user and to no chat, so it goes when the user is purged.
CREATE TABLE memories (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account_id text NOT NULL,
    user_id text NOT NULL,
    content text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON memories (account_id, user_id);
