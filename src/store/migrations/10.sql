-- Up to format 9, local shadows saw the host's call before they decided, so those verdicts count in no rate.
DELETE FROM tallies WHERE verdict <> '' AND (shadow IN ('lexical', 'embedded') OR shadow LIKE 'embedded:%');

-- What holds for the whole store, as JSON: what its monitors have noted for retention, and a team's past purges.
CREATE TABLE notes (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
