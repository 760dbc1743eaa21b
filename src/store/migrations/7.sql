-- The first released format, without the tables and indexes that no later step needs.
-- The rescue of a damaged store copies whole rows, so each table's columns keep their order.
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
    id                TEXT PRIMARY KEY,
    server            TEXT NOT NULL,
    host              TEXT,
    last_seq          BIGINT NOT NULL,
    dropped           BIGINT NOT NULL,
    opened_at         BIGINT NOT NULL,
    seen_at           BIGINT NOT NULL,
    closed_at         BIGINT,
    catalog           TEXT,
    -- The process that started the edge, and whether hooks have been seen to descend from it too.
    parent            BIGINT,
    parent_runs_hooks BIGINT NOT NULL DEFAULT 0,
    -- Only a process's own home can see whether it lives. Empty in a store that is not shared.
    home              TEXT NOT NULL DEFAULT ''
);
CREATE INDEX writers_open ON writers (server) WHERE closed_at IS NULL;
CREATE INDEX writers_by_time ON writers (seen_at);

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

-- Hook files that have been taken in, and the turn that started each subagent. Kept for a day.
CREATE TABLE marks (
    mark TEXT PRIMARY KEY,
    turn BIGINT,
    at   BIGINT NOT NULL
);
CREATE INDEX marks_by_time ON marks (at);

-- What a host calls a wrapped server, as joined calls have shown.
CREATE TABLE aliases (
    host   TEXT NOT NULL,
    alias  TEXT NOT NULL,
    server TEXT NOT NULL,
    PRIMARY KEY (host, alias)
);

CREATE TABLE hosts (
    name    TEXT PRIMARY KEY,
    hook_at BIGINT NOT NULL
);

-- What a model has answered, so that no question is paid for twice.
CREATE TABLE answers (
    question TEXT PRIMARY KEY, -- a hash of the model, the catalogue and the text
    at       BIGINT NOT NULL,
    answer   TEXT NOT NULL -- JSON
);
CREATE INDEX answers_by_time ON answers (at);

CREATE TABLE budgets (
    day      BIGINT NOT NULL, -- in days since the Unix epoch
    shadow   TEXT NOT NULL,
    requests BIGINT NOT NULL,
    tokens   BIGINT NOT NULL,
    PRIMARY KEY (day, shadow)
);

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

-- The six tables that follow hold the turns, until `upgrade.rs` has made one row of each turn.

CREATE TABLE turns (
    key             INTEGER PRIMARY KEY AUTOINCREMENT,
    id              TEXT NOT NULL,
    source          TEXT NOT NULL,
    host            TEXT,
    text            TEXT,
    at              BIGINT NOT NULL,
    last_at         BIGINT NOT NULL,
    session         TEXT,
    host_id         TEXT,
    host_session    TEXT,
    writer          TEXT,
    merged_into     BIGINT,
    caller          TEXT,
    kept_from       BIGINT NOT NULL DEFAULT 0,
    text_dropped    BIGINT NOT NULL DEFAULT 0,
    maybe_unrelated BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX turns_merged ON turns (merged_into) WHERE merged_into IS NOT NULL;

CREATE TABLE calls (
    key         INTEGER PRIMARY KEY,
    turn        BIGINT NOT NULL,
    server      TEXT,
    tool        TEXT NOT NULL,
    at          BIGINT NOT NULL,
    writer      TEXT,
    number      BIGINT,
    listed      BIGINT NOT NULL DEFAULT 0,
    outcome     TEXT,
    micros      BIGINT,
    joined      BIGINT NOT NULL DEFAULT 0,
    host_id     TEXT,
    fingerprint TEXT
);
CREATE INDEX calls_by_turn ON calls (turn);

CREATE TABLE pairs (
    turn           BIGINT NOT NULL,
    server         TEXT NOT NULL,
    at             BIGINT NOT NULL,
    catalog        TEXT,
    route          TEXT NOT NULL,
    calls          TEXT NOT NULL,
    state          TEXT NOT NULL,
    due_at         BIGINT NOT NULL,
    skipped        TEXT,
    counted        BIGINT NOT NULL DEFAULT 0,
    replay_counted BIGINT NOT NULL DEFAULT 0,
    watched        BIGINT NOT NULL DEFAULT 0,
    unfinished     BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (turn, server)
);

CREATE TABLE replays (
    turn    BIGINT NOT NULL,
    server  TEXT NOT NULL,
    shadow  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    chance  DOUBLE PRECISION NOT NULL,
    pick    TEXT,
    verdict TEXT,
    skipped TEXT,
    flaky   BIGINT NOT NULL DEFAULT 0,
    best    TEXT,
    PRIMARY KEY (turn, server, shadow)
);

CREATE TABLE host_turns (
    turn    BIGINT PRIMARY KEY,
    ends_at BIGINT NOT NULL,
    paired  BIGINT NOT NULL,
    account TEXT NOT NULL,
    home    TEXT NOT NULL DEFAULT ''
);

CREATE TABLE labels (
    turn   BIGINT NOT NULL,
    server TEXT NOT NULL,
    tool   TEXT,
    at     BIGINT NOT NULL,
    PRIMARY KEY (turn, server)
);
