#include "cli/manifest_file/toml_manifest.h"

#include <absl/strings/str_cat.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "server/manifest/field.h"
#include "server/manifest/json_text.h"

namespace torchcts {
namespace {

using nlohmann::json;

constexpr std::string_view kTableNames[] = {"torchcts", "torch-cts", "backend-validator"};

// toml++ limits the depth of brackets but not of dotted keys, which could use up its stack.
constexpr int kMaxDots = 20'000;

json Opaque(std::string_view description) { return {{kOpaqueKey, description}}; }

json ToJson(const toml::node& node, size_t depth) {
  if (depth > kMaxJsonDepth) return nullptr;  // Deep enough for the checker to refuse.
  if (const toml::table* table = node.as_table()) {
    json object = json::object();
    for (const auto& [key, value] : *table) object[key.str()] = ToJson(value, depth + 1);
    return object;
  }
  if (const toml::array* array = node.as_array()) {
    json list = json::array();
    for (const toml::node& item : *array) list.push_back(ToJson(item, depth + 1));
    return list;
  }
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* real = node.as_floating_point()) {
    return std::isfinite(real->get()) ? json(real->get()) : Opaque(absl::StrCat(real->get()));
  }
  return Opaque("a date or time");
}

// `torch.float32 = true` without quotes is, to TOML, a table named torch.
void FlattenDtypeKeys(json& manifest) {
  const json::json_pointer nested("/supported_dtypes/torch");
  if (!manifest.contains(nested) || !manifest[nested].is_object()) return;
  const json claims = std::move(manifest[nested]);
  json& dtypes = manifest["supported_dtypes"];
  dtypes.erase("torch");
  for (const auto& [name, claim] : claims.items()) {
    // Where it is there in quotes too, both must reach the checker.
    const std::string key = absl::StrCat("torch.", name);
    dtypes[dtypes.contains(key) ? name : key] = claim;
  }
}

}  // namespace

absl::StatusOr<std::string> ConvertTomlManifest(std::string_view text, std::string_view name) try {
  if (std::ranges::count(text, '.') > kMaxDots) {
    return absl::InvalidArgumentError(absl::StrCat(name, " has more than ", kMaxDots,
                                                   " dots; put the manifest in manifest.json"));
  }
  const toml::table file = toml::parse(text);
  for (const std::string_view table : kTableNames) {
    const toml::node* node = file["tool"][table].node();
    if (node == nullptr) continue;
    json manifest = ToJson(*node, 0);
    FlattenDtypeKeys(manifest);
    return manifest.dump();
  }
  return absl::NotFoundError(absl::StrCat(name, " has no [tool.torchcts] table"));
} catch (const toml::parse_error& error) {
  return absl::InvalidArgumentError(absl::StrCat(name, ":", error.source().begin.line,
                                                 ": not valid TOML: ", error.description()));
}

}  // namespace torchcts
