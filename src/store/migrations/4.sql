-- Several shadows side by side: a lease is for one shadow's replay of a pair, and each shadow has its own budget.

CREATE TABLE leases (
    turn   BIGINT NOT NULL,
    server TEXT NOT NULL,
    shadow TEXT NOT NULL,
    owner  TEXT NOT NULL,
    until  BIGINT NOT NULL,
    PRIMARY KEY (turn, server, shadow)
);
ALTER TABLE pairs DROP COLUMN lease_owner;
ALTER TABLE pairs DROP COLUMN lease_until;

CREATE TABLE budgets (
    day      BIGINT NOT NULL, -- in days since the Unix epoch
    shadow   TEXT NOT NULL,
    requests BIGINT NOT NULL,
    tokens   BIGINT NOT NULL,
    PRIMARY KEY (day, shadow)
);
INSERT INTO budgets SELECT day, name, requests, tokens FROM spending, shadows;
DROP TABLE spending;
