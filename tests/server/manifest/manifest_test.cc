#include "server/manifest/manifest.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <nlohmann/json.hpp>

#include "server/manifest/names.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::StartsWith;

// The least valid manifest, with these members added or replaced.
ManifestCheck CheckWith(std::string_view members) {
  json manifest = {
      {"manifest_version", 1}, {"device_name", "auto"}, {"capabilities", json::object()}};
  manifest.update(json::parse(absl::StrCat("{", members, "}")));
  return CheckManifest(manifest.dump());
}

constexpr std::string_view kEveryKey = R"({
  "manifest_version": 1, "device_name": "ocl", "backend_import": "my.backend",
  "capabilities": {"training": true, "custom_quantized_decode": true, "ieee754": ["^a", "^b"]},
  "supported_dtypes": {"float32": true, "torch.half": "mm", "long": false},
  "semantic_level": 8, "device_count": 2, "ieee754_seed": 18446744073709551615,
  "max_samples": 0, "max_samples_ieee754": 5, "skip_ops": ["add"], "custom_test_dirs": ["t"],
  "show_traceback": true,
  "hardware": {"memory_model": "unified", "device_memory_gb": [8, 0.5], "system_memory_gb": 64,
               "oom_recoverable": false},
  "resource_limits": {"max_device_memory_mb": 1, "max_system_memory_mb": null,
                      "max_tensor_size_mb": 2.5, "cleanup_threshold_pct": 100},
  "tolerance_overrides": {"matmul:float32": [0.1, 0.2]},
  "supported_container_formats": {"nf4": true}, "custom_container_decoders": {"nf4": "a.b:C.d"}
})";

TEST(Manifest, ReadsEveryKey) {
  const ManifestCheck check = CheckManifest(kEveryKey);
  ASSERT_THAT(check.errors, IsEmpty());
  EXPECT_THAT(check.warnings, IsEmpty());
  const Manifest& manifest = check.manifest;
  EXPECT_EQ(manifest.device_name, "ocl");
  EXPECT_EQ(manifest.backend_import, "my.backend");
  EXPECT_TRUE(CapabilityClaim(manifest, "training").claimed);
  EXPECT_THAT(CapabilityClaim(manifest, "ieee754").patterns, SizeIs(2));
  EXPECT_TRUE(manifest.supported_dtypes.at("float32").claimed);
  EXPECT_EQ(manifest.supported_dtypes.at("float16").patterns.at(0).source(), "mm");
  EXPECT_FALSE(manifest.supported_dtypes.at("int64").claimed);
  EXPECT_EQ(manifest.semantic_level, 8);
  EXPECT_EQ(manifest.device_count, 2);
  EXPECT_EQ(manifest.ieee754_seed, UINT64_MAX);
  EXPECT_EQ(manifest.max_samples, 0);
  EXPECT_EQ(manifest.max_samples_ieee754, 5);
  EXPECT_THAT(manifest.skip_ops, ElementsAre("add"));
  EXPECT_THAT(manifest.custom_test_dirs, ElementsAre("t"));
  EXPECT_TRUE(manifest.show_traceback);
  EXPECT_EQ(manifest.hardware.memory_model, "unified");
  EXPECT_THAT(manifest.hardware.device_memory_gb, ElementsAre(8, 0.5));
  EXPECT_EQ(manifest.hardware.system_memory_gb, 64);
  EXPECT_FALSE(manifest.hardware.oom_recoverable);
  EXPECT_EQ(manifest.resource_limits.max_device_memory_mb, 1);
  EXPECT_EQ(manifest.resource_limits.max_system_memory_mb, std::nullopt);
  EXPECT_EQ(manifest.resource_limits.max_tensor_size_mb, 2.5);
  EXPECT_EQ(manifest.resource_limits.cleanup_threshold_pct, 100);
  EXPECT_TRUE(manifest.supported_container_formats.at("nf4"));
  EXPECT_EQ(manifest.custom_container_decoders.at("nf4"), "a.b:C.d");
}

TEST(Manifest, AbsentKeysHaveTheirDefaults) {
  const Manifest manifest = CheckWith("").manifest;
  EXPECT_EQ(manifest.semantic_level, 3);
  EXPECT_EQ(manifest.ieee754_seed, 67);
  EXPECT_EQ(manifest.max_samples, 10);
  EXPECT_EQ(manifest.max_samples_ieee754, 3);
  EXPECT_TRUE(CapabilityClaim(manifest, "inference").claimed);
  EXPECT_TRUE(CapabilityClaim(manifest, "ieee754").claimed);
  EXPECT_FALSE(CapabilityClaim(manifest, "training").claimed);
  EXPECT_FALSE(CapabilityClaim(manifest, "rng", "rng").claimed);
  EXPECT_TRUE(CapabilityClaim(manifest, "rng", "generated").claimed);
}

TEST(Manifest, KnowsAllOfTorchCtsNames) {
  EXPECT_THAT(CapabilityNames(), SizeIs(31));
  EXPECT_THAT(ContainerFormatNames(), SizeIs(25));
  EXPECT_THAT(ToleranceCategoryNames(), SizeIs(28));
}

struct Problem {
  std::string_view members;
  std::string_view start;
};

TEST(Manifest, AnErrorNamesTheKeyTheValueAndWhatIsAllowed) {
  constexpr Problem kErrors[] = {
      {R"("semantic_level": 9)", "semantic_level: found 9; expected an integer from 1 to 8"},
      {R"("semantic_level": true)", "semantic_level: found True; expected an integer"},
      {R"("semantic_level": 2.0)", "semantic_level: found 2.0; expected an integer"},
      {R"("manifest_version": true)", "manifest_version: found True"},
      {R"("device_count": 0)", "device_count: found 0; expected an integer of at least 1"},
      {R"("max_samples": 4294967296)", "max_samples: found 4294967296; expected an integer from"},
      {R"("ieee754_seed": -1)", "ieee754_seed: found -1"},
      {R"("device_name": null)", "device_name: found None"},
      {R"("device_name": {"$opaque": "a Python function"})",
       "device_name: found a Python function"},
      {R"("backend_import": "my backend")", R"(backend_import: found "my backend")"},
      {R"("skip_ops": "add")", R"(skip_ops: found "add"; expected a list of strings)"},
      {R"("skip_ops": ["add", 3])", "skip_ops[1]: found 3; expected a string"},
      {R"("sematic_level": 3)", R"(sematic_level: unknown key; did you mean "semantic_level"?)"},
      {R"("hardware": {"colour": 1})", "hardware.colour: unknown key; allowed: memory_model, "},
      {R"("hardware": [])", "hardware: found an empty list; expected a dict"},
      {R"("hardware": {"memory_model": "big"})", R"(hardware.memory_model: found "big")"},
      {R"("hardware": {"device_memory_gb": []})", "hardware.device_memory_gb: found an empty"},
      {R"("hardware": {"device_memory_gb": [0]})", "hardware.device_memory_gb[0]: found 0"},
      {R"("hardware": {"system_memory_gb": true})", "hardware.system_memory_gb: found True"},
      {R"("resource_limits": {"max_tensor_size_mb": 0})",
       "resource_limits.max_tensor_size_mb: found 0; expected a number above 0, or None"},
      {R"("capabilities": {"trainnig": true})",
       R"(capabilities.trainnig: unknown capability; did you mean "training"?)"},
      {R"("capabilities": {"generator": true})",
       "capabilities.generator: unknown capability; it was split into rng, "},
      {R"("capabilities": {"rng": "x"})", R"(capabilities.rng: found "x"; expected True or False)"},
      {R"("capabilities": {"ieee754": ["("]})", R"(capabilities.ieee754[0]: "(" is not a valid)"},
      {R"("capabilities": {"custom_quantized_decode": true})",
       "capabilities.custom_quantized_decode: True needs"},
      {R"("supported_dtypes": {"torch.flaot32": true})",
       R"(supported_dtypes["torch.flaot32"]: unknown dtype "torch.flaot32"; did you mean "float32")"},
      {R"("supported_dtypes": {"bf16": true})",
       R"(supported_dtypes.bf16: unknown dtype "bf16"; did you mean "bfloat16"?)"},
      {R"("supported_dtypes": {"float16": true, "half": false})",
       R"(supported_dtypes.half: contradicts "float16")"},
      {R"("supported_dtypes": {"bool": 1})", "supported_dtypes.bool: found 1"},
      {R"("supported_container_formats": {"nf5": true})",
       R"(supported_container_formats.nf5: unknown format; did you mean "nf4"?)"},
      {R"("custom_container_decoders": {"nf4": "decode"})",
       R"(custom_container_decoders.nf4: found "decode"; expected "module:function")"},
      {R"("tolerance_overrides": {"matmul": [1, 1]})", "tolerance_overrides.matmul: a key must be"},
      {R"("tolerance_overrides": {"matmull:half": [1, 1]})",
       R"(tolerance_overrides["matmull:half"]: unknown category "matmull"; did you mean "matmul")"},
      {R"("tolerance_overrides": {"fft:half": [1, -1]})",
       R"(tolerance_overrides["fft:half"][1]: found -1)"},
      {R"("tolerance_overrides": {"fft:half": [1]})",
       R"(tolerance_overrides["fft:half"]: found a list of 1)"},
      {R"("tolerance_overrides": {"fft:half": {"tol": 1}})",
       R"(tolerance_overrides["fft:half"].tol: unknown key)"},
      {R"("tolerance_overrides": {"fft:half": [1, 1], "fft/float16": [2, 2]})",
       R"(tolerance_overrides["fft:half"]: means the same as "fft/float16")"},
  };
  for (const auto& [members, start] : kErrors) {
    EXPECT_THAT(CheckWith(members).errors, ElementsAre(StartsWith(start))) << members;
  }
}

TEST(Manifest, ADoubtfulValueIsOnlyAWarning) {
  constexpr Problem kWarnings[] = {
      {R"("manifest_version": 2)", "manifest_version: found 2"},
      {R"("supported_dtypes": {"half": "False"})", R"(supported_dtypes.half: "False" is read as)"},
      {R"x("supported_dtypes": {"half": "^(?!aten\\.fft_)"})x", "supported_dtypes.half: no operat"},
      {R"("hardware": {"device_memory_gb": [8, 8]})", "hardware.device_memory_gb: found 2 sizes"},
      {R"("tolerance_overrides": {"fft:half": {"golden": [2, 2], "usable": [1, 1]}})",
       R"(tolerance_overrides["fft:half"]: the usable tier is tighter)"},
  };
  for (const auto& [members, start] : kWarnings) {
    const ManifestCheck check = CheckWith(members);
    EXPECT_THAT(check.errors, IsEmpty()) << members;
    EXPECT_THAT(check.warnings, ElementsAre(StartsWith(start))) << members;
  }
}

TEST(Manifest, ReportsEveryProblemAtOnce) {
  const absl::Status status =
      ParseManifest(R"({"device_count": 0, "custom_container_decoders": {"nf4": "a:b"}})").status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(status.message(),
              AllOf(HasSubstr("device_count: found 0"), HasSubstr(R"("manifest_version" is miss)"),
                    HasSubstr(R"("device_name" is missing)"), HasSubstr(R"("capabilities" is mi)"),
                    HasSubstr("needs supported_container_formats.nf4"),
                    HasSubstr("needs capabilities.custom_quantized_decode")));
}

TEST(Manifest, ReadsEveryShapeOfTolerance) {
  const ManifestCheck check = CheckWith(R"("tolerance_overrides": {
      "conv:torch.half": [1, 2], "fft/float32": {"atol": 3},
      "norm:bfloat16": {"golden": {"rtol": 4, "atol": 5}, "usable": [6, 7]}})");
  ASSERT_THAT(check.errors, IsEmpty());
  const std::vector<v1::ToleranceOverride>& overrides = check.manifest.tolerance_overrides;
  ASSERT_THAT(overrides, SizeIs(3));
  EXPECT_EQ(overrides[0].category(), "conv");
  EXPECT_EQ(overrides[0].dtype(), "float16");
  EXPECT_EQ(overrides[0].golden().rtol(), 1);
  EXPECT_EQ(overrides[0].usable().atol(), 2);
  EXPECT_FALSE(overrides[1].golden().has_rtol());
  EXPECT_EQ(overrides[1].usable().atol(), 3);
  EXPECT_EQ(overrides[2].golden().atol(), 5);
  EXPECT_EQ(overrides[2].usable().rtol(), 6);
}

TEST(Manifest, RefusesTextThatIsNoManifest) {
  const auto errors = [](const std::string& text) { return CheckManifest(text).errors; };
  EXPECT_THAT(errors(""), ElementsAre(HasSubstr("not valid JSON")));
  EXPECT_THAT(errors("{\n\"a\": True}"), ElementsAre(HasSubstr("line 2")));
  EXPECT_THAT(errors("[1e999]"), ElementsAre(HasSubstr("not valid JSON")));
  EXPECT_THAT(errors("[]"), ElementsAre("manifest: found an empty list; expected a dict"));
  EXPECT_THAT(errors(std::string(500'000, '[')), ElementsAre(HasSubstr("nested more than 32")));
  EXPECT_THAT(errors(std::string(kMaxManifestBytes + 1, ' ')), ElementsAre(HasSubstr("limit")));
  EXPECT_THAT(errors(R"({"capabilities": {"rng": true, "rng": false}})"),
              testing::Contains("capabilities.rng: the key is given twice; keep one"));
}

json AnyValue(int depth) {
  switch (*rc::gen::inRange(0, depth > 0 ? 7 : 5)) {
    case 0:
      return nullptr;
    case 1:
      return *rc::gen::arbitrary<bool>();
    case 2:
      return *rc::gen::arbitrary<int64_t>();
    case 3:
      return *rc::gen::arbitrary<double>();
    case 4:
      return *rc::gen::arbitrary<std::string>();
    case 5:
      return json::array({AnyValue(depth - 1), AnyValue(depth - 1)});
    default:
      const char* keys[] = {"golden", "rtol", "nf4", "ieee754", "half", "fft:half", "$opaque", ""};
      return {{keys[*rc::gen::inRange<size_t>(0, std::size(keys))], AnyValue(depth - 1)}};
  }
}

TEST(Manifest, AnyValueUnderAKeyIsAcceptedOrBlamedOnThatKey) {
  const json valid = json::parse(kEveryKey);
  for (const auto& member : valid.items()) {
    const std::string& key = member.key();
    EXPECT_TRUE(rc::check([&] {
      json manifest = {
          {"manifest_version", 1}, {"device_name", "auto"}, {"capabilities", json::object()}};
      manifest[key] = AnyValue(3);
      const std::string text = manifest.dump(-1, ' ', false, json::error_handler_t::replace);
      for (const std::string& error : CheckManifest(text).errors) {
        RC_ASSERT(error.starts_with(key));
        RC_ASSERT(error.find('\n') == std::string::npos);
      }
    })) << key;
  }
}

TEST(Manifest, EveryCutOfAValidManifestIsOneError) {
  for (size_t size = 0; size < kEveryKey.size(); ++size) {
    EXPECT_THAT(CheckManifest(kEveryKey.substr(0, size)).errors, SizeIs(1)) << size;
  }
}

}  // namespace
}  // namespace torchcts
