// Messages that are kept as blobs.
#pragma once

#include <absl/strings/str_cat.h>
#include <google/protobuf/message.h>

#include <vector>

#include "proto/shared/status.h"
#include "server/store/database.h"

namespace torchcts {

// Adds to what `message` holds.
inline absl::Status ParseStored(std::string_view bytes, google::protobuf::Message& message) {
  if (message.MergeFromString(bytes)) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the store holds a damaged ", message.GetTypeName(),
                                          "; restore it, or use another --data-dir"));
}

// The first column of each row.
template <typename Message>
absl::StatusOr<std::vector<Message>> QueryMessages(
    Database& database, std::string_view sql, std::initializer_list<Database::Value> values = {}) {
  std::vector<Message> messages;
  absl::Status parsed;
  RETURN_IF_ERROR(database.Query(sql, values, [&](const Database::Row& row) {
    parsed = ParseStored(row.Bytes(0), messages.emplace_back());
    return parsed.ok();
  }));
  RETURN_IF_ERROR(parsed);
  return messages;
}

}  // namespace torchcts
