-- Times are seconds since 1970.

CREATE TABLE runs (
  number INTEGER PRIMARY KEY AUTOINCREMENT,  -- In order of submission.
  id TEXT NOT NULL UNIQUE,
  owner TEXT NOT NULL,
  request_id TEXT NOT NULL,
  detached INTEGER NOT NULL,
  wheel TEXT NOT NULL,  -- Its digest, or ''.
  ended_at INTEGER,
  info BLOB NOT NULL,  -- torchcts.v1.RunInfo, as it was at submission or at the end.
  UNIQUE (owner, request_id)
) STRICT;

CREATE INDEX unfinished_runs ON runs (number) WHERE ended_at IS NULL;
CREATE INDEX runs_by_owner ON runs (owner, number);
CREATE INDEX runs_by_end ON runs (ended_at) WHERE ended_at IS NOT NULL;

-- Apart, so that a list of runs reads no manifest.
CREATE TABLE specs (
  run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
  spec BLOB NOT NULL  -- torchcts.v1.RunSpec
) STRICT;

-- All that is known of a run: watchers are sent these, and a restart replays them. One event holds
-- a part of the plan or a batch of results, so a run of 250,000 cases has a few thousand rows.
CREATE TABLE events (
  run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  sequence INTEGER NOT NULL,
  brief BLOB NOT NULL,  -- What a brief watcher gets of it. Empty: nothing.
  event BLOB NOT NULL,  -- torchcts.v1.WatchRunResponse
  PRIMARY KEY (run, sequence)
) STRICT;

CREATE TABLE leases (
  worker_id TEXT PRIMARY KEY,
  lease BLOB NOT NULL  -- torchcts.v1.StoredLease
) STRICT;

-- Catalogs and wheels.
CREATE TABLE files (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  kind TEXT NOT NULL,
  digest TEXT,  -- NULL until it is whole.
  used_at INTEGER NOT NULL DEFAULT (unixepoch()),
  UNIQUE (kind, digest)
) STRICT;

CREATE TABLE file_parts (
  file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
  position INTEGER NOT NULL,
  part BLOB NOT NULL,  -- Of a catalog: torchcts.v1.CatalogPart
  PRIMARY KEY (file, position)
) STRICT;

-- The catalogs that a run is planned on.
CREATE TABLE pins (
  run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
  dtype TEXT NOT NULL,
  catalog_digest TEXT NOT NULL,
  corpus_digest TEXT NOT NULL,
  PRIMARY KEY (run, dtype)
) STRICT;

CREATE TABLE manifests (
  name TEXT NOT NULL,
  version INTEGER NOT NULL,
  owner TEXT NOT NULL,
  created_at INTEGER NOT NULL DEFAULT (unixepoch()),
  json TEXT NOT NULL,
  PRIMARY KEY (name, version)
) STRICT;

CREATE TABLE tokens (
  number INTEGER PRIMARY KEY,
  sha256 TEXT NOT NULL UNIQUE,
  info BLOB NOT NULL  -- torchcts.v1.TokenInfo
) STRICT;

-- The workers that get no work.
CREATE TABLE holds (
  name TEXT PRIMARY KEY,
  info BLOB NOT NULL  -- torchcts.v1.WorkerInfo
) STRICT;
