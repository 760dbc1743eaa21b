-- Language models as shadows.

-- Whether the model's samples differed.
ALTER TABLE replays ADD COLUMN flaky BIGINT NOT NULL DEFAULT 0;

-- What a model has answered, so that no question is paid for twice.
CREATE TABLE answers (
    question TEXT PRIMARY KEY, -- a hash of the model, the catalogue and the text
    at       BIGINT NOT NULL,
    answer   TEXT NOT NULL -- JSON
);

CREATE TABLE spending (
    day      BIGINT PRIMARY KEY, -- in days since the Unix epoch
    requests BIGINT NOT NULL,
    tokens   BIGINT NOT NULL
);
