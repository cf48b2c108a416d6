// A thin, typed layer over one SQLite connection. Not thread-safe.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace torchcts {

struct Blob {
  std::string_view bytes;
};

// Errors that may pass, such as a full disk, are Unavailable; damage is DataLoss.
class Database {
 public:
  using Value = std::variant<int64_t, std::string_view, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    // Of a text or a blob. They last until the next row.
    std::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& file);
  ~Database();

  // Any number of statements, with no parameters.
  absl::Status Script(const std::string& sql);
  absl::Status Execute(std::string_view sql, std::initializer_list<Value> values = {});
  // Calls `on_row` until the rows end or it returns false.
  absl::Status Query(std::string_view sql, std::initializer_list<Value> values,
                     absl::FunctionRef<bool(const Row&)> on_row);
  // The first column of the first row; 0 if there is none.
  absl::StatusOr<int64_t> Integer(std::string_view sql, std::initializer_list<Value> values = {});
  // Commits if `body` succeeds, and otherwise leaves no trace.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Writes a whole copy, in one file, or none. Between its steps it calls `pause`, during which the
  // database may be used; what is written then reaches the copy too.
  absl::Status CopyTo(const std::filesystem::path& target, absl::FunctionRef<void()> pause);

  // Closing normally folds the write-ahead log into the file. This leaves both as they are.
  void KeepLogOnClose();

 private:
  explicit Database(std::string name) : name_(std::move(name)) {}
  absl::Status Check(int code) const;

  std::string name_;
  sqlite3* connection_ = nullptr;
};

}  // namespace torchcts
