-- A turn is one row. `upgrade.rs` fills the new tables from the old ones, and then drops those.

ALTER TABLE turns RENAME TO old_turns;
CREATE TABLE turns (
    key     INTEGER PRIMARY KEY AUTOINCREMENT,
    -- It grows at each write, so that a change can tell whether what it has read is still so.
    version BIGINT NOT NULL,
    -- While the turn waits for shadows, this lists those that have read it already, as JSON.
    waiting TEXT,
    -- The user's words and the end of the host's reply are here, and nowhere else.
    text    TEXT,
    reply   TEXT,
    -- All the rest, as `codec.rs` writes it.
    body    BLOB NOT NULL
);
CREATE INDEX turns_waiting ON turns (key, waiting) WHERE waiting IS NOT NULL;

-- The three tables that follow are derived from the turns.
CREATE TABLE tags (
    tag  BIGINT NOT NULL,
    at   BIGINT NOT NULL,
    turn BIGINT NOT NULL,
    PRIMARY KEY (tag, at, turn)
) WITHOUT ROWID;

-- A block is a run of keys. While it is stale it has no rollup, and the other columns may overstate what it holds.
CREATE TABLE blocks (
    number         BIGINT PRIMARY KEY,
    version        BIGINT NOT NULL,
    changed_at     BIGINT NOT NULL,
    is_stale       BIGINT NOT NULL,
    first_at       BIGINT NOT NULL,
    last_at        BIGINT NOT NULL,
    kept_from      BIGINT NOT NULL,
    has_spent_text BIGINT NOT NULL
);

CREATE TABLE rollups (
    block BIGINT PRIMARY KEY,
    body  BLOB NOT NULL
);

-- A row is here only within a transaction. On PostgreSQL, whoever adds the same one waits for that to end.
CREATE TABLE locks (name BIGINT PRIMARY KEY);

DROP TABLE IF EXISTS leases;
CREATE TABLE leases (
    turn   BIGINT NOT NULL,
    shadow TEXT NOT NULL,
    owner  TEXT NOT NULL,
    until  BIGINT NOT NULL,
    home   TEXT NOT NULL,
    PRIMARY KEY (turn, shadow)
);

-- The built-in tools that each host has been seen to call, with the first turn that did.
CREATE TABLE builtins (
    host TEXT NOT NULL,
    name TEXT NOT NULL,
    turn BIGINT NOT NULL,
    PRIMARY KEY (host, name)
);

ALTER TABLE writers ADD COLUMN hidden TEXT; -- JSON
ALTER TABLE writers ADD COLUMN progress TEXT; -- JSON
ALTER TABLE writers ADD COLUMN arm TEXT; -- JSON
CREATE INDEX writers_by_parent ON writers (parent) WHERE parent IS NOT NULL;
CREATE INDEX writers_in_trials ON writers (seen_at, opened_at) WHERE arm IS NOT NULL;

-- The findings that a person has dismissed, each with its evidence and a hash of its tools at the time.
CREATE TABLE dismissals (
    finding   TEXT PRIMARY KEY,
    server    TEXT NOT NULL,
    wording   TEXT NOT NULL,
    turns     BIGINT NOT NULL,
    last_turn BIGINT NOT NULL
);

-- The purges of a shared store, for the turns that were still in other homes' spools.
CREATE TABLE purges (
    at     BIGINT NOT NULL,
    notice TEXT NOT NULL -- JSON
);
