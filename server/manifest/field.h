#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/manifest/manifest.h"
#include "server/manifest/names.h"

namespace torchcts {

// `{"$opaque": "a function"}` stands for a Python or TOML value that JSON has no form for, so that
// it is reported under its key with the manifest's other problems.
inline constexpr char kOpaqueKey[] = "$opaque";

// A value in a manifest, which knows its place there. Reading it as what it is not adds an error
// to the check, leaves the destination as it was, and lets the caller go on.
class Field {
 public:
  // The whole manifest. Both arguments must outlive every Field made from this one.
  Field(const nlohmann::json& value, ManifestCheck& check) : value_(&value), check_(&check) {}

  const nlohmann::json& value() const { return *value_; }
  // Its key in the dict that holds it.
  std::string_view key() const { return key_; }
  bool is_dict() const { return value_->is_object() && !value_->contains(kOpaqueKey); }

  void Error(std::string_view problem) const;
  void Warn(std::string_view problem) const;
  // An error that says what was found, and what is allowed.
  void Expected(std::string_view allowed) const;
  // The value as a Python user would know it.
  std::string Describe() const;

  // `allowed` describes the container, for the error.
  std::vector<Field> Entries(std::string_view allowed) const;
  std::vector<Field> Items(std::string_view allowed) const;
  // An entry of a dict, which must exist.
  Field Entry(std::string_view key) const;

  // Whether its key is among `names`. `kind` says what they are: "capability".
  bool HasKnownKey(std::string_view kind, Names names) const;

  void Read(bool& out) const;
  void Read(std::vector<std::string>& out) const;
  void ReadInteger(int& out, int min, int max = INT32_MAX) const;
  void ReadInteger(uint64_t& out) const;
  // A number above 0, or `none` to leave `out` unset.
  void ReadAmount(std::optional<double>& out, const nlohmann::json& none) const;

 private:
  Field Child(const nlohmann::json& value, std::string path, std::string_view key) const;

  const nlohmann::json* value_;
  ManifestCheck* check_;
  std::string path_;
  std::string_view key_;
};

}  // namespace torchcts
