-- Times are milliseconds since the Unix epoch. Flags are 0 or 1.

CREATE TABLE catalogs (
    hash  TEXT PRIMARY KEY,
    tools TEXT NOT NULL -- JSON
);

CREATE TABLE servers (
    name            TEXT PRIMARY KEY,
    command         TEXT,
    catalog         TEXT,
    catalog_at      BIGINT NOT NULL DEFAULT 0,
    catalog_version BIGINT NOT NULL DEFAULT 0
);

-- One for each connection of a host to a wrapped server.
CREATE TABLE writers (
    id        TEXT PRIMARY KEY,
    server    TEXT NOT NULL,
    host      TEXT,
    last_seq  BIGINT NOT NULL,
    dropped   BIGINT NOT NULL,
    opened_at BIGINT NOT NULL,
    seen_at   BIGINT NOT NULL,
    closed_at BIGINT
);
CREATE INDEX writers_open ON writers (server) WHERE closed_at IS NULL;

CREATE TABLE turns (
    key          INTEGER PRIMARY KEY AUTOINCREMENT,
    id           TEXT NOT NULL,
    source       TEXT NOT NULL,
    host         TEXT,
    text         TEXT,
    at           BIGINT NOT NULL,
    last_at      BIGINT NOT NULL,
    -- The named session, else a stretch of one connection.
    session      TEXT,
    -- What the host itself called the turn and its session.
    host_id      TEXT,
    host_session TEXT,
    -- Set for a turn that was seen on the wire.
    writer       TEXT,
    -- Set once a source that knows more has told of the same turn. A merged turn has no pairs.
    merged_into  BIGINT
);
CREATE INDEX turns_by_host_id ON turns (host_id) WHERE host_id IS NOT NULL;
CREATE INDEX turns_by_session ON turns (session, at) WHERE session IS NOT NULL;
CREATE INDEX turns_by_writer ON turns (writer, key) WHERE source <> 'wire';
CREATE INDEX turns_merged ON turns (merged_into) WHERE merged_into IS NOT NULL;

-- A call that an edge saw has a writer. One that a host told of has none.
CREATE TABLE calls (
    key     INTEGER PRIMARY KEY,
    turn    BIGINT NOT NULL,
    server  TEXT,
    tool    TEXT NOT NULL,
    at      BIGINT NOT NULL,
    writer  TEXT,
    number  BIGINT,
    -- Whether the server's catalogue had the tool.
    listed  BIGINT NOT NULL DEFAULT 0,
    outcome TEXT,
    micros  BIGINT,
    -- Whether it has been matched with its counterpart of the other kind.
    joined  BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX calls_by_turn ON calls (turn);
CREATE INDEX calls_running ON calls (writer, number) WHERE outcome IS NULL AND writer IS NOT NULL;
CREATE INDEX calls_unjoined ON calls (server, tool, at) WHERE joined = 0 AND writer IS NOT NULL;
CREATE INDEX calls_told ON calls (server, tool, at) WHERE joined = 0 AND writer IS NULL;

CREATE TABLE pairs (
    turn           BIGINT NOT NULL,
    server         TEXT NOT NULL,
    at             BIGINT NOT NULL,
    catalog        TEXT,
    route          TEXT NOT NULL,
    calls          TEXT NOT NULL, -- JSON
    -- open until due_at, then waiting for the shadow, then done.
    state          TEXT NOT NULL,
    due_at         BIGINT NOT NULL,
    skipped        TEXT,
    -- Above 0 once the totals hold the pair, and its replay. A pair that a late call reopens is not counted again.
    counted        BIGINT NOT NULL DEFAULT 0,
    replay_counted BIGINT NOT NULL DEFAULT 0,
    lease_owner    TEXT,
    lease_until    BIGINT,
    PRIMARY KEY (turn, server)
);
CREATE INDEX pairs_by_time ON pairs (at);
CREATE INDEX pairs_open ON pairs (due_at) WHERE state = 'open';
CREATE INDEX pairs_waiting ON pairs (turn) WHERE state = 'waiting';
CREATE INDEX pairs_uncatalogued ON pairs (server) WHERE skipped = 'no_catalog';

CREATE TABLE replays (
    turn    BIGINT NOT NULL,
    server  TEXT NOT NULL,
    shadow  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    chance  DOUBLE PRECISION NOT NULL,
    pick    TEXT,
    verdict TEXT,
    skipped TEXT,
    PRIMARY KEY (turn, server, shadow)
);

CREATE TABLE shadows (
    name    TEXT PRIMARY KEY,
    problem TEXT
);

CREATE TABLE totals (
    key     INTEGER PRIMARY KEY,
    counter TEXT NOT NULL,
    labels  TEXT NOT NULL, -- JSON
    value   BIGINT NOT NULL,
    UNIQUE (counter, labels)
);
