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
