CREATE TABLE runs (
  number INTEGER PRIMARY KEY,  -- In order of submission.
  id TEXT NOT NULL UNIQUE,
  request_id TEXT NOT NULL UNIQUE,
  spec BLOB NOT NULL,  -- torchcts.v1.RunSpec
  submitted_at INTEGER NOT NULL DEFAULT (unixepoch()),
  ended_at INTEGER
) STRICT;

CREATE INDEX unfinished_runs ON runs (number) WHERE ended_at IS NULL;

-- All that is known of a run: watchers are sent these, and a restart replays them. One event holds
-- a part of the plan or a batch of results, so a run of 250,000 cases has a few thousand rows.
CREATE TABLE events (
  run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  sequence INTEGER NOT NULL,
  attempt INTEGER,  -- The lease that results came from.
  event BLOB NOT NULL,  -- torchcts.v1.WatchRunResponse
  PRIMARY KEY (run, sequence)
) STRICT;

CREATE TABLE catalog_parts (
  digest TEXT NOT NULL,
  position INTEGER NOT NULL,
  part BLOB NOT NULL,  -- torchcts.v1.CatalogPart
  PRIMARY KEY (digest, position)
) STRICT;

-- The catalogs that a run is planned on.
CREATE TABLE pins (
  run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  dtype TEXT NOT NULL,
  catalog_digest TEXT NOT NULL,
  corpus_digest TEXT NOT NULL,
  PRIMARY KEY (run, dtype)
) STRICT;
