-- What a person has said was the right tool for a turn.
CREATE TABLE labels (
    turn   BIGINT NOT NULL,
    server TEXT NOT NULL,
    tool   TEXT, -- NULL: none was
    at     BIGINT NOT NULL,
    PRIMARY KEY (turn, server)
);

-- The shadow's top tool, whatever its pick.
ALTER TABLE replays ADD COLUMN best TEXT;
