#include "server/manifest/manifest.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <span>

#include "server/manifest/dtypes.h"
#include "server/manifest/field.h"
#include "server/manifest/json_text.h"
#include "server/manifest/tolerance_overrides.h"

namespace torchcts {
namespace {

constexpr size_t kMaxProblems = 200;

// A key of a dict whose keys are fixed.
struct Key {
  std::string_view name;
  void (*read)(const Field&, Manifest&);
  // Set for a required key: what to write there.
  std::string_view required;
};

void ReadKeys(const Field& field, std::span<const Key> keys, Manifest& manifest) {
  std::vector<std::string_view> names;
  for (const Key& key : keys) names.push_back(key.name);
  for (const Field& entry : field.Entries("a dict")) {
    if (!entry.HasKnownKey("key", names)) continue;
    std::ranges::find(keys, entry.key(), &Key::name)->read(entry, manifest);
  }
  if (!field.is_dict()) return;
  for (const Key& key : keys) {
    if (key.required.empty() || field.value().contains(key.name)) continue;
    field.Error(absl::StrCat("the required key \"", key.name, "\" is missing; ", key.required));
  }
}

std::string_view TextOf(const Field& field) {
  if (!field.value().is_string()) return {};
  return field.value().get_ref<const std::string&>();
}

bool IsDottedName(std::string_view text) {
  const std::vector<std::string_view> words = absl::StrSplit(text, '.');
  return std::ranges::all_of(words, [](std::string_view word) {
    return !word.empty() && !absl::ascii_isdigit(word[0]) && std::ranges::all_of(word, [](char c) {
      return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c);
    });
  });
}

void ReadVersion(const Field& field, Manifest&) {
  if (field.value().is_boolean()) {
    field.Expected("the integer 1");
  } else if (field.value() != 1) {
    field.Warn(absl::StrCat("found ", field.Describe(), "; it is read as 1, the only version"));
  }
}

void ReadDeviceName(const Field& field, Manifest& manifest) {
  if (TextOf(field).empty()) return field.Expected(R"(a device's name, such as "cuda", or "auto")");
  manifest.device_name = TextOf(field);
}

void ReadBackendImport(const Field& field, Manifest& manifest) {
  if (field.value().is_null()) return;
  if (!IsDottedName(TextOf(field))) {
    return field.Expected(R"(a module's name, such as "torch_npu", or None)");
  }
  manifest.backend_import = TextOf(field);
}

void AddPattern(const Field& field, Claim& claim) {
  if (!field.value().is_string()) return field.Expected("a regex string");
  const std::string_view source = TextOf(field);
  absl::StatusOr<Pattern> pattern = Pattern::Compile(source);
  if (!pattern.ok()) return field.Error(pattern.status().message());
  if (source.empty()) {
    field.Warn("an empty regex matches every operator; write True or False");
  } else if (absl::EqualsIgnoreCase(source, "true") || absl::EqualsIgnoreCase(source, "false")) {
    field.Warn(absl::StrCat(Quoted(source), " is read as a regex; for a bool, drop the quotes"));
  } else if (absl::StrContains(source, R"(aten\.)")) {
    field.Warn(
        R"(no operator's name starts with "aten.", so that part of the regex has no effect; )"
        R"(names look like "linalg.svd" and "aten::linalg_svd.U")");
  }
  claim.claimed = true;
  claim.patterns.push_back(*std::move(pattern));
}

Claim ReadPatternClaim(const Field& field, bool takes_list) {
  Claim claim;
  if (field.value().is_boolean()) {
    field.Read(claim.claimed);
  } else if (field.value().is_string()) {
    AddPattern(field, claim);
  } else if (takes_list) {
    for (const Field& item : field.Items("True, False, a regex string or a list of them")) {
      AddPattern(item, claim);
    }
  } else {
    field.Expected("True, False or a regex string");
  }
  return claim;
}

void ReadCapabilities(const Field& field, Manifest& manifest) {
  static const std::map<std::string_view, std::string_view> kRetired = {
      {"generator", "rng, device_generator and rng_distributions"},
      {"quantized", "quantized_container_plumbing and custom_quantized_decode"},
  };
  for (const Field& entry : field.Entries("a dict from capability to True or False")) {
    if (const auto retired = kRetired.find(entry.key()); retired != kRetired.end()) {
      entry.Error(absl::StrCat("unknown capability; it was split into ", retired->second));
    } else if (entry.key() == "ieee754") {
      manifest.capabilities["ieee754"] = ReadPatternClaim(entry, /*takes_list=*/true);
    } else if (entry.HasKnownKey("capability", CapabilityNames())) {
      entry.Read(manifest.capabilities[std::string(entry.key())].claimed);
    }
  }
}

void ReadDtypes(const Field& field, Manifest& manifest) {
  std::map<const Dtype*, Field> seen;
  for (const Field& entry : field.Entries("a dict from dtype to True, False or a regex string")) {
    const absl::StatusOr<const Dtype*> dtype = ParseDtype(entry.key());
    if (!dtype.ok()) entry.Error(dtype.status().message());
    Claim claim = ReadPatternClaim(entry, /*takes_list=*/false);
    if (!dtype.ok()) continue;
    const Field& first = seen.emplace(*dtype, entry).first->second;
    if (first.value() != entry.value()) {
      entry.Error(absl::StrCat("contradicts ", Quoted(first.key()), ", the same dtype; keep one"));
    }
    manifest.supported_dtypes.emplace((*dtype)->name, std::move(claim));
  }
}

void ReadMemoryModel(const Field& field, Manifest& manifest) {
  constexpr std::string_view kModels[] = {"discrete", "unified"};
  if (!Contains(kModels, TextOf(field))) return field.Expected(R"("discrete" or "unified")");
  manifest.hardware.memory_model = TextOf(field);
}

void ReadDeviceMemory(const Field& field, Manifest& manifest) {
  constexpr std::string_view kAllowed = R"(a list with a number for each device, or "auto")";
  if (TextOf(field) == "auto") return;
  if (field.value().is_array() && field.value().empty()) return field.Expected(kAllowed);
  for (const Field& item : field.Items(kAllowed)) {
    if (item.value().is_number() && item.value().get<double>() > 0) {
      manifest.hardware.device_memory_gb.push_back(item.value().get<double>());
    } else {
      item.Expected("a number above 0");
    }
  }
}

void ReadFormats(const Field& field, Manifest& manifest) {
  for (const Field& entry : field.Entries("a dict from format to True or False")) {
    if (!entry.HasKnownKey("format", ContainerFormatNames())) continue;
    entry.Read(manifest.supported_container_formats[std::string(entry.key())]);
  }
}

void ReadDecoders(const Field& field, Manifest& manifest) {
  for (const Field& entry : field.Entries(R"(a dict from format to "module:function")")) {
    const bool known = entry.HasKnownKey("format", ContainerFormatNames());
    const std::vector<std::string_view> parts = absl::StrSplit(TextOf(entry), ':');
    if (parts.size() != 2 || !std::ranges::all_of(parts, IsDottedName)) {
      entry.Expected(R"("module:function")");
    } else if (known) {
      manifest.custom_container_decoders.emplace(entry.key(), TextOf(entry));
    }
  }
}

// clang-format off
constexpr Key kHardwareKeys[] = {
    {"memory_model", ReadMemoryModel},
    {"device_memory_gb", ReadDeviceMemory},
    {"system_memory_gb", [](const Field& f, Manifest& m) {
       f.ReadAmount(m.hardware.system_memory_gb, "auto"); }},
    {"oom_recoverable", [](const Field& f, Manifest& m) { f.Read(m.hardware.oom_recoverable); }},
};

constexpr Key kLimitKeys[] = {
    {"max_device_memory_mb", [](const Field& f, Manifest& m) {
       f.ReadAmount(m.resource_limits.max_device_memory_mb, nullptr); }},
    {"max_system_memory_mb", [](const Field& f, Manifest& m) {
       f.ReadAmount(m.resource_limits.max_system_memory_mb, nullptr); }},
    {"max_tensor_size_mb", [](const Field& f, Manifest& m) {
       f.ReadAmount(m.resource_limits.max_tensor_size_mb, nullptr); }},
    {"cleanup_threshold_pct", [](const Field& f, Manifest& m) {
       f.ReadInteger(m.resource_limits.cleanup_threshold_pct, 1, 100); }},
};

constexpr Key kManifestKeys[] = {
    {"manifest_version", ReadVersion, "set it to 1"},
    {"device_name", ReadDeviceName, R"(set it to a device's name, or to "auto")"},
    {"capabilities", ReadCapabilities, R"(set it to a dict such as {"inference": True})"},
    {"backend_import", ReadBackendImport},
    {"supported_dtypes", ReadDtypes},
    {"semantic_level", [](const Field& f, Manifest& m) {
       f.ReadInteger(m.semantic_level, 1, kMaxLevel); }},
    {"device_count", [](const Field& f, Manifest& m) { f.ReadInteger(m.device_count, 1); }},
    {"ieee754_seed", [](const Field& f, Manifest& m) { f.ReadInteger(m.ieee754_seed); }},
    {"max_samples", [](const Field& f, Manifest& m) { f.ReadInteger(m.max_samples, 0); }},
    {"max_samples_ieee754", [](const Field& f, Manifest& m) {
       f.ReadInteger(m.max_samples_ieee754, 0); }},
    {"skip_ops", [](const Field& f, Manifest& m) { f.Read(m.skip_ops); }},
    {"custom_test_dirs", [](const Field& f, Manifest& m) { f.Read(m.custom_test_dirs); }},
    {"show_traceback", [](const Field& f, Manifest& m) { f.Read(m.show_traceback); }},
    {"hardware", [](const Field& f, Manifest& m) { ReadKeys(f, kHardwareKeys, m); }},
    {"resource_limits", [](const Field& f, Manifest& m) { ReadKeys(f, kLimitKeys, m); }},
    {"tolerance_overrides", [](const Field& f, Manifest& m) {
       m.tolerance_overrides = ReadToleranceOverrides(f); }},
    {"supported_container_formats", ReadFormats},
    {"custom_container_decoders", ReadDecoders},
};
// clang-format on

// A decoder, its format and the capability need one another.
void CheckDecoders(const Field& root, const Manifest& manifest) {
  const bool claimed = CapabilityClaim(manifest, "custom_quantized_decode").claimed;
  for (const auto& [format, decoder] : manifest.custom_container_decoders) {
    const Field entry = root.Entry("custom_container_decoders").Entry(format);
    const auto supported = manifest.supported_container_formats.find(format);
    if (supported == manifest.supported_container_formats.end() || !supported->second) {
      entry.Error(absl::StrCat("a decoder needs supported_container_formats.", format, " True"));
    }
    if (!claimed) entry.Error("a decoder needs capabilities.custom_quantized_decode True");
  }
  if (claimed && manifest.custom_container_decoders.empty()) {
    root.Entry("capabilities")
        .Entry("custom_quantized_decode")
        .Error("True needs a valid entry in custom_container_decoders");
  }
}

void CheckDeviceCount(const Field& root, const Manifest& manifest) {
  const size_t sizes = manifest.hardware.device_memory_gb.size();
  if (sizes == 0 || std::cmp_equal(sizes, manifest.device_count)) return;
  root.Entry("hardware")
      .Entry("device_memory_gb")
      .Warn(absl::StrCat("found ", sizes, " sizes, but device_count is ", manifest.device_count));
}

void Shorten(std::vector<std::string>& problems) {
  if (problems.size() <= kMaxProblems) return;
  const size_t more = problems.size() - kMaxProblems;
  problems.resize(kMaxProblems);
  problems.push_back(absl::StrCat("and ", more, " more"));
}

}  // namespace

const Claim& CapabilityClaim(const Manifest& manifest, std::string_view capability,
                             std::string_view suite) {
  static const Claim kYes{.claimed = true};
  static const Claim kNo;
  const auto named = manifest.capabilities.find(capability);
  if (named != manifest.capabilities.end()) return named->second;
  if (capability == "inference" || capability == "ieee754") return kYes;
  const bool random = capability == "rng" || capability == "device_generator";
  return random && suite == "generated" ? kYes : kNo;
}

ManifestCheck CheckManifest(std::string_view json) {
  ManifestCheck check;
  if (json.size() > kMaxManifestBytes) {
    check.errors.push_back(
        absl::StrCat("manifest: it has ", json.size(), " bytes; the limit is ", kMaxManifestBytes));
    return check;
  }
  std::vector<std::string> repeated_keys;
  const absl::StatusOr<nlohmann::json> parsed = ParseJsonText(json, repeated_keys);
  if (!parsed.ok()) {
    check.errors.push_back(absl::StrCat("manifest: ", parsed.status().message()));
    return check;
  }
  for (const std::string& key : repeated_keys) {
    check.errors.push_back(absl::StrCat(key, ": the key is given twice; keep one"));
  }
  const Field root(*parsed, check);
  ReadKeys(root, kManifestKeys, check.manifest);
  CheckDecoders(root, check.manifest);
  CheckDeviceCount(root, check.manifest);
  Shorten(check.errors);
  Shorten(check.warnings);
  return check;
}

absl::StatusOr<Manifest> ParseManifest(std::string_view json) {
  ManifestCheck check = CheckManifest(json);
  if (!check.errors.empty()) return absl::InvalidArgumentError(absl::StrJoin(check.errors, "\n"));
  return std::move(check.manifest);
}

}  // namespace torchcts
