-- A store that several homes share, retention, and rates that a scrape need not count afresh.

-- The same for one caller on every replica of a proxy.
ALTER TABLE turns ADD COLUMN caller TEXT;
CREATE INDEX turns_by_caller ON turns (caller, at) WHERE caller IS NOT NULL;
-- When retention begins: at the turn, or at its import.
ALTER TABLE turns ADD COLUMN kept_from BIGINT NOT NULL DEFAULT 0;
CREATE INDEX turns_by_age ON turns (kept_from);
-- Whether the turn once had a text that has been dropped since.
ALTER TABLE turns ADD COLUMN text_dropped BIGINT NOT NULL DEFAULT 0;
CREATE INDEX turns_with_text ON turns (key) WHERE text IS NOT NULL;
-- Set by an `agree_none` verdict, until it has been seen whether the turn has no other.
ALTER TABLE turns ADD COLUMN maybe_unrelated BIGINT NOT NULL DEFAULT 0;
UPDATE turns SET maybe_unrelated = 1 WHERE key IN (SELECT turn FROM replays WHERE verdict = 'agree_none');
CREATE INDEX turns_maybe_unrelated ON turns (kept_from) WHERE maybe_unrelated = 1;
CREATE INDEX answers_by_time ON answers (at);
CREATE INDEX writers_by_time ON writers (seen_at);

-- Only a process's own home can see whether it lives. Empty in a store that is not shared.
ALTER TABLE writers ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE leases ADD COLUMN home TEXT NOT NULL DEFAULT '';
-- And a hook tells only of its own home's calls.
ALTER TABLE host_turns ADD COLUMN home TEXT NOT NULL DEFAULT '';

-- When each home's monitor last showed itself.
CREATE TABLE homes (
    id      TEXT PRIMARY KEY,
    seen_at BIGINT NOT NULL
);

-- The one home that exports the store's metrics in each way.
CREATE TABLE exporters (
    way       TEXT PRIMARY KEY,
    home      TEXT NOT NULL,
    at        BIGINT NOT NULL,
    handovers BIGINT NOT NULL
);

-- One row. Counters count from its time.
CREATE TABLE origin (
    id TEXT NOT NULL,
    at BIGINT NOT NULL
);

-- The replays, summed by the hour of their turns.
CREATE TABLE tallies (
    hour    BIGINT NOT NULL,
    server  TEXT NOT NULL,
    shadow  TEXT NOT NULL,
    source  TEXT NOT NULL,
    verdict TEXT NOT NULL, -- empty for none
    watched BIGINT NOT NULL,
    blind   BIGINT NOT NULL, -- whether they had no chance of being sampled
    turns   BIGINT NOT NULL,
    weight  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (hour, server, shadow, source, verdict, watched, blind)
);
