-- Up to format 9, local shadows saw the host's call before they decided, so those verdicts count in no rate.
DELETE FROM tallies WHERE verdict <> '' AND (shadow IN ('lexical', 'embedded') OR shadow LIKE 'embedded:%');
