// Runs, their events and their leases.
#include <absl/strings/str_cat.h>

#include <limits>

#include "server/store/rows.h"
#include "server/store/store.h"

namespace torchcts {

using Row = Database::Row;

absl::Status Store::AddRun(const StoredRun& run, const std::string& request_id) {
  absl::MutexLock lock(mu_);
  Database& database = *database_;
  return database.Transaction([&] {
    RETURN_IF_ERROR(database.Execute(
        "INSERT INTO runs (id, owner, request_id, detached, wheel, info) VALUES (?, ?, ?, ?, ?, ?)",
        {run.info.id(), run.info.owner(), request_id, int64_t{run.detached},
         run.spec.backend_wheel().sha256(), Blob{run.info.SerializeAsString()}}));
    return database.Execute("INSERT INTO specs (run, spec) VALUES (last_insert_rowid(), ?)",
                            {Blob{run.spec.SerializeAsString()}});
  });
}

absl::StatusOr<std::optional<std::string>> Store::FindRequest(const std::string& owner,
                                                              const std::string& request_id) {
  absl::MutexLock lock(mu_);
  std::optional<std::string> run_id;
  RETURN_IF_ERROR(database_->Query("SELECT id FROM runs WHERE owner = ? AND request_id = ?",
                                   {owner, request_id}, [&](const Row& row) {
                                     run_id = row.Bytes(0);
                                     return false;
                                   }));
  return run_id;
}

absl::StatusOr<StoredRun> Store::GetRun(const std::string& run_id) {
  absl::MutexLock lock(mu_);
  ASSIGN_OR_RETURN(const int64_t number, RunNumber(run_id));
  StoredRun run;
  absl::Status parsed;
  RETURN_IF_ERROR(database_->Query(
      "SELECT info, spec, detached FROM runs JOIN specs ON run = number WHERE number = ?", {number},
      [&](const Row& row) {
        parsed = ParseStored(row.Bytes(0), run.info);
        parsed.Update(ParseStored(row.Bytes(1), run.spec));
        run.detached = row.Integer(2) != 0;
        return false;
      }));
  RETURN_IF_ERROR(parsed);
  RETURN_IF_ERROR(
      database_->Query("SELECT dtype, catalog_digest, corpus_digest FROM pins WHERE run = ?",
                       {number}, [&](const Row& row) {
                         auto& pin = run.pins[std::string(row.Bytes(0))];
                         pin.set_catalog_digest(row.Bytes(1));
                         pin.set_corpus_digest(row.Bytes(2));
                         return true;
                       }));
  return run;
}

absl::StatusOr<v1::ListRunsResponse> Store::ListRuns(const v1::ListRunsRequest& request,
                                                     int64_t before, int page_size) {
  const std::string sql = absl::StrCat(
      "SELECT number, info FROM runs ", request.unfinished() ? "INDEXED BY unfinished_runs " : "",
      "WHERE number < ?1 AND ", request.owner().empty() ? "?2 = ''" : "owner = ?2",
      request.unfinished() ? " AND ended_at IS NULL" : "", " ORDER BY number DESC");
  if (before == 0) before = std::numeric_limits<int64_t>::max();
  v1::ListRunsResponse page;
  absl::Status parsed;
  int64_t last = 0;
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(database_->Query(sql, {before, request.owner()}, [&](const Row& row) {
    if (page.runs_size() == page_size) {
      page.set_next_page_token(absl::StrCat(last));
      return false;
    }
    last = row.Integer(0);
    parsed = ParseStored(row.Bytes(1), *page.add_runs());
    return parsed.ok();
  }));
  RETURN_IF_ERROR(parsed);
  return page;
}

absl::StatusOr<std::vector<StoredRun>> Store::UnfinishedRuns() {
  std::vector<v1::RunInfo> infos;
  {
    absl::MutexLock lock(mu_);
    ASSIGN_OR_RETURN(
        infos, QueryMessages<v1::RunInfo>(
                   *database_, "SELECT info FROM runs WHERE ended_at IS NULL ORDER BY number"));
  }
  std::vector<StoredRun> runs;
  for (const v1::RunInfo& info : infos) {
    ASSIGN_OR_RETURN(runs.emplace_back(), GetRun(info.id()));
  }
  return runs;
}

absl::Status Store::Commit(const Changes& changes) {
  absl::MutexLock lock(mu_);
  Database& database = *database_;
  return database.Transaction([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    for (const auto& [run_id, news] : changes.runs) {
      ASSIGN_OR_RETURN(const int64_t run, RunNumber(run_id));
      for (const EventPtr& logged : news.events) {
        RETURN_IF_ERROR(database.Execute(
            "INSERT OR REPLACE INTO events (run, sequence, brief, event) VALUES (?, ?, ?, ?)",
            {run, logged->event.sequence(),
             Blob{logged->brief ? logged->brief->SerializeAsString() : ""},
             Blob{logged->event.SerializeAsString()}}));
      }
      if (!news.ended) continue;
      RETURN_IF_ERROR(database.Execute(
          "UPDATE runs SET ended_at = ?, info = ? WHERE number = ?",
          {news.ended->end_time().seconds(), Blob{news.ended->SerializeAsString()}, run}));
    }
    for (const auto& [worker_id, lease] : changes.leases) {
      RETURN_IF_ERROR(
          lease ? database.Execute("INSERT OR REPLACE INTO leases VALUES (?, ?)",
                                   {worker_id, Blob{lease->SerializeAsString()}})
                : database.Execute("DELETE FROM leases WHERE worker_id = ?", {worker_id}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::WatchRunResponse>> Store::ReadEvents(const std::string& run_id,
                                                                    int64_t& sequence, bool brief) {
  constexpr size_t kPageBytes = 1 << 20;
  constexpr size_t kRowBytes = 256;  // So that a page of nothing ends too.
  std::vector<std::string> page;
  {
    absl::MutexLock lock(mu_);
    ASSIGN_OR_RETURN(const int64_t run, RunNumber(run_id));
    size_t bytes = 0;
    RETURN_IF_ERROR(database_->Query(
        absl::StrCat("SELECT sequence, ", brief ? "brief" : "event",
                     " FROM events WHERE run = ? AND sequence > ? ORDER BY sequence"),
        {run, sequence}, [&](const Row& row) {
          sequence = row.Integer(0);
          if (!row.Bytes(1).empty()) page.emplace_back(row.Bytes(1));
          bytes += row.Bytes(1).size() + kRowBytes;
          return bytes < kPageBytes;
        }));
  }
  std::vector<v1::WatchRunResponse> events;
  for (const std::string& bytes : page) RETURN_IF_ERROR(ParseStored(bytes, events.emplace_back()));
  return events;
}

absl::StatusOr<std::vector<v1::StoredLease>> Store::Leases() {
  absl::MutexLock lock(mu_);
  return QueryMessages<v1::StoredLease>(*database_, "SELECT lease FROM leases");
}

absl::Status Store::Pin(const std::string& run_id, const std::string& dtype,
                        const v1::FinishTaskRequest::Prepared& catalog) {
  absl::MutexLock lock(mu_);
  ASSIGN_OR_RETURN(const int64_t run, RunNumber(run_id));
  return database_->Execute(
      "INSERT OR REPLACE INTO pins (run, dtype, catalog_digest, corpus_digest) VALUES (?, ?, ?, ?)",
      {run, dtype, catalog.catalog_digest(), catalog.corpus_digest()});
}

absl::StatusOr<int64_t> Store::RunNumber(const std::string& run_id) {
  ASSIGN_OR_RETURN(const int64_t number,
                   database_->Integer("SELECT number FROM runs WHERE id = ?", {run_id}));
  if (number != 0) return number;
  return absl::NotFoundError(
      absl::StrCat("there is no run \"", run_id, "\"; `torchcts runs` lists those that are kept"));
}

}  // namespace torchcts
