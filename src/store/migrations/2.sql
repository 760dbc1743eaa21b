-- Turns that hosts tell of through hooks and transcripts.

ALTER TABLE writers ADD COLUMN catalog TEXT;
-- The process that started the edge, and whether hooks have been seen to descend from it too.
ALTER TABLE writers ADD COLUMN parent BIGINT;
ALTER TABLE writers ADD COLUMN parent_runs_hooks BIGINT NOT NULL DEFAULT 0;

ALTER TABLE calls ADD COLUMN host_id TEXT;
ALTER TABLE calls ADD COLUMN fingerprint TEXT;
CREATE INDEX calls_unjoined_by_time ON calls (at) WHERE joined = 0 AND writer IS NOT NULL;

-- Whether a turn without a call would have been seen in this one's place.
ALTER TABLE pairs ADD COLUMN watched BIGINT NOT NULL DEFAULT 0;
UPDATE pairs SET watched = 1 WHERE turn IN (SELECT key FROM turns WHERE source = 'api');
-- Whether the turn has had neither a call nor a stop, so that its route is not known.
ALTER TABLE pairs ADD COLUMN unfinished BIGINT NOT NULL DEFAULT 0;

CREATE TABLE host_turns (
    turn    BIGINT PRIMARY KEY,
    -- When it ended, or will be taken to have.
    ends_at BIGINT NOT NULL,
    paired  BIGINT NOT NULL,
    account TEXT NOT NULL -- JSON
);
CREATE INDEX host_turns_by_end ON host_turns (ends_at);
CREATE INDEX host_turns_unpaired ON host_turns (ends_at) WHERE paired = 0;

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

DROP INDEX turns_by_host_id;
CREATE INDEX turns_by_host_id ON turns (host_id, host_session) WHERE host_id IS NOT NULL;
