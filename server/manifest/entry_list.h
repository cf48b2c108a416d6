// A user's file of the form {"version": 1, LIST: [ENTRY, ...]}, and the values of its entries.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/time/civil_time.h>

#include "server/manifest/field.h"

namespace torchcts {

struct EntryListForm {
  std::string_view list;
  // What an entry is called: "rule".
  std::string_view noun;
  size_t max_bytes;
};

// Reads one entry, and returns its name, if it has one. `errors` are the entry's so far.
using EntryReader =
    absl::FunctionRef<std::string(const Field& entry, const std::vector<std::string>& errors)>;

// InvalidArgument lists the problems, each with `file` and its entry.
absl::Status ReadEntryList(std::string_view text, std::string_view file, const EntryListForm& form,
                           EntryReader read);

// Empty, with an error, if it is no text or a blank one.
std::string TextOf(const Field& field);

// Its place among `names`, in any letter case. 0, with an error, if it has none.
size_t ChoiceOf(const Field& field, Names names);

absl::CivilDay DateOf(const Field& field);

}  // namespace torchcts
