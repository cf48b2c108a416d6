#include "server/manifest/field.h"

#include <absl/strings/str_cat.h>

#include "server/manifest/json_text.h"

namespace torchcts {

using nlohmann::json;

void Field::Error(std::string_view problem) const {
  check_->errors.push_back(absl::StrCat(path_.empty() ? "manifest" : path_, ": ", problem));
}

void Field::Warn(std::string_view problem) const {
  check_->warnings.push_back(absl::StrCat(path_, ": ", problem));
}

void Field::Expected(std::string_view allowed) const {
  Error(absl::StrCat("found ", Describe(), "; expected ", allowed));
}

std::string Field::Describe() const {
  const json& value = *value_;
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (value.is_number()) return value.dump();
  if (value.is_string()) return Quoted(value.get_ref<const std::string&>());
  if (value.is_array()) {
    return value.empty() ? "an empty list" : absl::StrCat("a list of ", value.size());
  }
  if (is_dict() || !value[kOpaqueKey].is_string()) return "a dict";
  const std::string quoted = Quoted(value[kOpaqueKey].get_ref<const std::string&>());
  return quoted.substr(1, quoted.size() - 2);
}

Field Field::Child(const json& value, std::string path, std::string_view key) const {
  Field child(value, *check_);
  child.path_ = std::move(path);
  child.key_ = key;
  return child;
}

Field Field::Entry(std::string_view key) const {
  const auto entry = value_->find(key);
  return Child(*entry, KeyPath(path_, key), entry.key());
}

std::vector<Field> Field::Entries(std::string_view allowed) const {
  std::vector<Field> entries;
  if (!is_dict()) {
    Expected(allowed);
    return entries;
  }
  for (const auto& [key, value] : value_->get_ref<const json::object_t&>()) {
    entries.push_back(Child(value, KeyPath(path_, key), key));
  }
  return entries;
}

std::vector<Field> Field::Items(std::string_view allowed) const {
  std::vector<Field> items;
  if (!value_->is_array()) {
    Expected(allowed);
    return items;
  }
  for (const json& value : *value_) {
    items.push_back(Child(value, absl::StrCat(path_, "[", items.size(), "]"), {}));
  }
  return items;
}

bool Field::HasKnownKey(std::string_view kind, Names names) const {
  if (Contains(names, key_)) return true;
  Error(absl::StrCat("unknown ", kind, "; ", SuggestName(key_, names)));
  return false;
}

void Field::Read(bool& out) const {
  if (!value_->is_boolean()) return Expected("True or False");
  out = value_->get<bool>();
}

void Field::Read(std::vector<std::string>& out) const {
  for (const Field& item : Items("a list of strings")) {
    if (item.value().is_string()) {
      out.push_back(item.value().get<std::string>());
    } else {
      item.Expected("a string");
    }
  }
}

void Field::ReadInteger(int& out, int min, int max) const {
  if (value_->is_number_integer()) {
    const auto number = value_->get<double>();
    if (number >= min && number <= max) {
      out = static_cast<int>(number);
      return;
    }
    if (number > max) return Expected(absl::StrCat("an integer from ", min, " to ", max));
  }
  Expected(max == INT32_MAX ? absl::StrCat("an integer of at least ", min)
                            : absl::StrCat("an integer from ", min, " to ", max));
}

void Field::ReadInteger(uint64_t& out) const {
  if (!value_->is_number_unsigned()) return Expected("an integer from 0 to 2**64 - 1");
  out = value_->get<uint64_t>();
}

void Field::ReadAmount(std::optional<double>& out, const json& none) const {
  if (value_->is_number() && value_->get<double>() > 0) {
    out = value_->get<double>();
  } else if (*value_ != none) {
    Expected(absl::StrCat("a number above 0, or ", Child(none, {}, {}).Describe()));
  }
}

}  // namespace torchcts
