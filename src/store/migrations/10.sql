-- Tags tell which turns wait for a shadow.
DROP INDEX turns_waiting;
ALTER TABLE turns DROP COLUMN waiting;

-- The replays, summed by the hour of their turns.
DROP TABLE IF EXISTS tallies;
CREATE TABLE tallies (
    hour              BIGINT NOT NULL,
    kind              TEXT NOT NULL, -- JSON, as `tallies.rs` writes it
    turns             BIGINT NOT NULL,
    weight            DOUBLE PRECISION NOT NULL,
    correction_weight DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (hour, kind)
) WITHOUT ROWID;

-- What holds for the whole store, as JSON: what its monitors have noted for retention, and a team's past purges.
CREATE TABLE notes (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- The keys by which connections are found. `ConnectionRecord` has a method for each, from which it is derived.
ALTER TABLE writers ADD COLUMN open_until BIGINT;
ALTER TABLE writers ADD COLUMN showing TEXT;
ALTER TABLE writers ADD COLUMN lister_of TEXT;
ALTER TABLE writers ADD COLUMN traffic_at BIGINT;
DROP INDEX IF EXISTS writers_open;
CREATE INDEX writers_by_end ON writers (open_until, server);
CREATE INDEX writers_showing ON writers (showing) WHERE showing IS NOT NULL;
CREATE INDEX writers_listing ON writers (lister_of, opened_at) WHERE lister_of IS NOT NULL;

-- The example requests that were written for a tool. Those from users' turns are derived, and never get here.
CREATE TABLE examples (
    wording TEXT PRIMARY KEY, -- `Examples::key_of` the tool
    at      BIGINT NOT NULL,  -- when they last changed
    body    TEXT NOT NULL     -- JSON
);

-- Spans of agents' traces. Those that wait for the rest of their turn hold the user's words.
CREATE TABLE spans (
    key        INTEGER PRIMARY KEY AUTOINCREMENT,
    trace      TEXT NOT NULL,
    is_waiting BIGINT NOT NULL,
    due_at     BIGINT NOT NULL, -- when to look at a row that waits, or to delete another
    body       TEXT NOT NULL    -- JSON
);
CREATE INDEX spans_by_trace ON spans (trace);
CREATE INDEX spans_by_time ON spans (is_waiting, due_at);

-- The lists of tools that those spans name.
CREATE TABLE tool_lists (
    hash   TEXT PRIMARY KEY,
    due_at BIGINT NOT NULL, -- when to delete it
    body   TEXT NOT NULL    -- JSON
);
CREATE INDEX tool_lists_by_time ON tool_lists (due_at);
