-- One question for each turn, in its conversation.

-- The same for the turns of one person's conversation, and NULL for a turn that has no known neighbours.
ALTER TABLE turns ADD COLUMN conversation TEXT;
-- Whether the conversation ends with this turn, or the turn that followed it was not recorded.
ALTER TABLE turns ADD COLUMN is_last BIGINT NOT NULL DEFAULT 0;
-- Every call of the turn in order, as JSON. It is NULL for an older turn, whose pairs have its calls.
ALTER TABLE turns ADD COLUMN steps TEXT;
-- Whether the host was seen to finish the turn.
ALTER TABLE turns ADD COLUMN complete BIGINT NOT NULL DEFAULT 0;
-- Whether the host's reply asked the user something or declined, if that is known, and its end, if replies are kept.
ALTER TABLE turns ADD COLUMN asked BIGINT;
ALTER TABLE turns ADD COLUMN refusal TEXT;
ALTER TABLE turns ADD COLUMN reply TEXT;
-- The host's own tools if it named them, and the rules by which its settings hid tools. Both are JSON.
ALTER TABLE turns ADD COLUMN builtin TEXT;
ALTER TABLE turns ADD COLUMN hidden TEXT;
ALTER TABLE writers ADD COLUMN hidden TEXT;
ALTER TABLE calls ADD COLUMN mishap TEXT;

-- A proxy's older turns get none, since it was not kept whether their caller was one person.
UPDATE turns SET conversation = COALESCE(writer, host, source) || ' ' || session
    || COALESCE((SELECT ' ' || home FROM host_turns WHERE turn = turns.key), '')
WHERE session <> '' AND caller IS NULL AND merged_into IS NULL;
UPDATE turns SET complete = 1 WHERE writer IS NULL;

-- The built-in tools that each host has been seen to call, with the first turn that did.
CREATE TABLE builtins (
    host TEXT NOT NULL,
    name TEXT NOT NULL,
    turn BIGINT NOT NULL,
    PRIMARY KEY (host, name)
);

-- What came of putting a turn to a shadow. Its replays, one for each server, follow from this.
CREATE TABLE readings (
    turn    BIGINT NOT NULL,
    shadow  TEXT NOT NULL,
    at      BIGINT NOT NULL,
    reading TEXT NOT NULL, -- JSON
    PRIMARY KEY (turn, shadow)
);

-- 1 for a verdict on one message and one server, as earlier releases gave them, and 2 for one that follows from a reading.
ALTER TABLE replays ADD COLUMN question BIGINT NOT NULL DEFAULT 1;
ALTER TABLE replays ADD COLUMN corrected BIGINT NOT NULL DEFAULT 0;
ALTER TABLE replays ADD COLUMN correction_weight DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE replays ADD COLUMN detail TEXT; -- JSON
-- Set while the counters wait for the verdict to settle: when to look at it again.
ALTER TABLE replays ADD COLUMN due_at BIGINT;
ALTER TABLE replays DROP COLUMN best;

DROP TABLE leases;
CREATE TABLE leases (
    turn   BIGINT NOT NULL,
    shadow TEXT NOT NULL,
    owner  TEXT NOT NULL,
    until  BIGINT NOT NULL,
    home   TEXT NOT NULL,
    PRIMARY KEY (turn, shadow)
);

-- The replays that follow from readings, summed by the hour of their turns.
DROP TABLE tallies;
CREATE TABLE tallies (
    hour              BIGINT NOT NULL,
    server            TEXT NOT NULL,
    shadow            TEXT NOT NULL,
    source            TEXT NOT NULL,
    verdict           TEXT NOT NULL, -- empty for none
    called            BIGINT NOT NULL,
    watched           BIGINT NOT NULL,
    correction        BIGINT NOT NULL, -- whether they were corrected, or -1 if they are not in that rate
    blind             BIGINT NOT NULL, -- whether they had no chance of being sampled
    turns             BIGINT NOT NULL,
    weight            DOUBLE PRECISION NOT NULL,
    correction_weight DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (hour, server, shadow, source, verdict, called, watched, correction, blind)
);

-- A turn on one server's wire is looked up on the wires of the host's other servers.
CREATE INDEX writers_by_parent ON writers (parent) WHERE parent IS NOT NULL;
