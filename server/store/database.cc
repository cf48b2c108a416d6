#include "server/store/database.h"

#include <absl/cleanup/cleanup.h>
#include <absl/functional/overload.h>
#include <absl/strings/str_cat.h>
#include <sqlite3.h>

#include "proto/shared/status.h"

namespace torchcts {
namespace {

// SQLite takes a null pointer for NULL, even where the length is 0.
const char* NonNull(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  return std::visit(
      absl::Overload{[&](int64_t number) { return sqlite3_bind_int64(statement, index, number); },
                     [&](std::string_view text) {
                       return sqlite3_bind_text64(statement, index, NonNull(text), text.size(),
                                                  SQLITE_STATIC, SQLITE_UTF8);
                     },
                     [&](Blob blob) {
                       return sqlite3_bind_blob64(statement, index, NonNull(blob.bytes),
                                                  blob.bytes.size(), SQLITE_STATIC);
                     }},
      value);
}

}  // namespace

int64_t Database::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& file) {
  std::unique_ptr<Database> database(new Database(file.string()));
  RETURN_IF_ERROR(database->Check(sqlite3_open_v2(
      file.c_str(), &database->connection_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr)));
  return database;
}

Database::~Database() { sqlite3_close(connection_); }

absl::Status Database::Script(const std::string& sql) {
  return Check(sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Database::Execute(std::string_view sql, std::initializer_list<Value> values) {
  return Query(sql, values, [](const Row&) { return true; });
}

absl::Status Database::Query(std::string_view sql, std::initializer_list<Value> values,
                             absl::FunctionRef<bool(const Row&)> on_row) {
  sqlite3_stmt* statement = nullptr;
  const absl::Cleanup finalize = [&] { sqlite3_finalize(statement); };
  RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_, sql.data(), static_cast<int>(sql.size()),
                                           &statement, nullptr)));
  int index = 0;
  for (const Value& value : values) RETURN_IF_ERROR(Check(Bind(statement, ++index, value)));
  while (true) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return Check(code);
    if (!on_row(Row(statement))) return absl::OkStatus();
  }
}

absl::StatusOr<int64_t> Database::Integer(std::string_view sql,
                                          std::initializer_list<Value> values) {
  int64_t number = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](const Row& row) {
    number = row.Integer(0);
    return false;
  }));
  return number;
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status()> body) {
  RETURN_IF_ERROR(Script("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Script("COMMIT");
  // After some errors SQLite has rolled back by itself.
  if (sqlite3_get_autocommit(connection_) == 0) status.Update(Script("ROLLBACK"));
  return status;
}

absl::Status Database::CopyTo(const std::filesystem::path& target,
                              absl::FunctionRef<void()> pause) {
  constexpr int kStepPages = 256;
  const std::filesystem::path draft = target.string() + ".tmp";
  std::error_code error;
  std::filesystem::remove(draft, error);
  const absl::Cleanup tidy = [&] { std::filesystem::remove(draft, error); };
  {
    ASSIGN_OR_RETURN(const std::unique_ptr<Database> copy, Open(draft));
    // A sync would come in the last step, and hold up every writer.
    RETURN_IF_ERROR(copy->Script(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF"));
    sqlite3_backup* backup = sqlite3_backup_init(copy->connection_, "main", connection_, "main");
    if (backup == nullptr) return copy->Check(sqlite3_errcode(copy->connection_));
    int code = SQLITE_OK;
    while ((code = sqlite3_backup_step(backup, kStepPages)) == SQLITE_OK) pause();
    sqlite3_backup_finish(backup);
    RETURN_IF_ERROR(copy->Check(code));
  }
  std::filesystem::rename(draft, target, error);
  return absl::ErrnoToStatus(error.value(), "cannot write " + target.string());
}

void Database::KeepLogOnClose() {
  sqlite3_db_config(connection_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

absl::Status Database::Check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  const std::string message = absl::StrCat(name_, ": ", sqlite3_errmsg(connection_));
  switch (code) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_NOMEM:
    case SQLITE_BUSY:
    case SQLITE_CANTOPEN:
      return absl::UnavailableError(message);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(absl::StrCat(message, "; restore it, or use another --data-dir"));
    default:
      return absl::InternalError(message);
  }
}

}  // namespace torchcts
