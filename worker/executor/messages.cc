#include "worker/executor/messages.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

constexpr size_t kLongestMessage = 8192;

using Strings = std::vector<std::string>;

// Proto JSON spells NaN and the infinities as strings, and may do so with any number.
double NumberFrom(const Json& json) {
  return json.is_string() ? std::stod(json.get<std::string>()) : json.get<double>();
}

Json Number(double x) {
  if (std::isfinite(x)) return x;
  return std::isnan(x) ? "NaN" : x > 0 ? "Infinity" : "-Infinity";
}

std::string Clipped(const std::string& text) {
  return text.size() <= kLongestMessage ? text : text.substr(0, kLongestMessage) + "...";
}

ToleranceOverride::Tier TierFrom(const Json& json) {
  ToleranceOverride::Tier tier;
  if (json.contains("rtol")) tier.rtol = NumberFrom(json["rtol"]);
  if (json.contains("atol")) tier.atol = NumberFrom(json["atol"]);
  return tier;
}

std::vector<Dtype> KnownDtypes(const Strings& names) {
  std::vector<Dtype> dtypes;
  for (const Dtype dtype : TestedDtypes()) {
    if (std::ranges::count(names, DtypeName(dtype)) > 0) dtypes.push_back(dtype);
  }
  return dtypes;
}

Json ToJson(const Failure& failure) {
  const Finding& finding = failure.finding;
  Json json = {{"trial", failure.trial},
               {"call", Clipped(failure.call)},
               {"shapes", failure.shapes},
               {"overload", failure.overload},
               {"symptom", finding.symptom},
               {"errorType", finding.error_type},
               {"message", Clipped(finding.message)},
               {"traceback", Clipped(finding.traceback)}};
  if (const auto& worst = finding.worst) {
    json["worst"] = {{"index", worst->index},
                     {"expected", worst->expected},
                     {"actual", worst->actual},
                     {"rtol", Number(worst->rtol)},
                     {"atol", Number(worst->atol)},
                     {"category", worst->category},
                     {"mismatched", Cat(worst->mismatched)},
                     {"elements", Cat(worst->elements)}};
  }
  return json;
}

void ExplainSkip(const CaseResult& result, Json& json) {
  // What the manifest or the machine rules out says more than what CPU did not take.
  const auto telling = std::ranges::min_element(
      result.left_out, {}, [](const LeftOut& left) { return left.reason == "cpu_not_applicable"; });
  const bool none = telling == result.left_out.end();
  json["skipReason"] = none ? "cpu_not_applicable" : telling->reason;
  json["skipDetail"] = none ? "CPU accepts no call of this kind" : Clipped(telling->detail);
}

}  // namespace

Settings SettingsFrom(const Json& json) {
  Settings settings;
  settings.seed = std::stoull(json.value("seed", "0"));
  settings.max_samples = json.value("maxSamples", 0);
  settings.max_samples_ieee754 = json.value("maxSamplesIeee754", 0);
  for (const Json& given : json.value("toleranceOverrides", Json::array())) {
    settings.tolerance_overrides.push_back({given.value("category", ""), given.value("dtype", ""),
                                            TierFrom(given.value("golden", Json::object())),
                                            TierFrom(given.value("usable", Json::object()))});
  }
  if (const Strings names = json.value("claimedDtypes", Strings()); !names.empty())
    settings.claimed_dtypes = KnownDtypes(names);
  settings.capabilities = json.value("capabilities", Strings());
  settings.max_tensor_size_mb = NumberFrom(json.value("maxTensorSizeMb", Json(0)));
  settings.max_device_memory_mb = NumberFrom(json.value("maxDeviceMemoryMb", Json(0)));
  settings.max_system_memory_mb = NumberFrom(json.value("maxSystemMemoryMb", Json(0)));
  settings.unified_memory = json.value("unifiedMemory", false);
  const std::string mode = json.value("memoryMode", "");
  if (mode == "MEMORY_MODE_CONSERVATIVE") settings.memory_mode = MemoryMode::kConservative;
  if (mode == "MEMORY_MODE_PERFORMANCE") settings.memory_mode = MemoryMode::kPerformance;
  settings.cleanup_threshold_pct = json.value("cleanupThresholdPct", 80);
  settings.no_fallback = json.value("noFallback", false);
  settings.restart_after_oom = json.value("restartAfterOom", false);
  settings.show_traceback = json.value("showTraceback", false);
  settings.compile_backend = json.value("compileBackend", "");
  for (const Json& decoder : json.value("decoders", Json::array()))
    settings.decoders[decoder.value("format", "")] = decoder.value("function", "");
  const Json custom = json.value("customCode", Json::object());
  settings.custom_folder = custom.value("folder", "");
  for (const Json& dir : custom.value("testDirs", Json::array()))
    settings.custom_test_dirs[dir.value("name", "")] = dir.value("path", "");
  settings.manifest_json = json.value("manifestJson", "{}");
  const Json replay = json.value("replay", Json::object());
  settings.replay = {replay.value("packaged", Strings()), replay.value("sent", Strings()),
                     replay.value("folder", ""), DtypesFrom(replay)};
  return settings;
}

CaseRequest CaseRequestFrom(const Json& json) {
  return {json.value("id", ""),
          json.value("onlyTrials", Strings()),
          json.value("skipTrials", Strings()),
          json.value("referenceOnly", false),
          json.value("haltOnFailure", false),
          json.value("listTrials", false)};
}

DiagnoseRequest DiagnoseRequestFrom(const Json& json) {
  const Json failure = json.value("failure", Json::object());
  Finding finding{failure.value("symptom", ""), failure.value("message", ""),
                  failure.value("errorType", "")};
  if (const auto worst = failure.find("worst"); worst != failure.end()) {
    finding.worst = {worst->value("index", ""), worst->value("expected", ""),
                     worst->value("actual", ""), NumberFrom(worst->value("rtol", Json(0))),
                     NumberFrom(worst->value("atol", Json(0)))};
  }
  return {json.value("id", ""),
          failure.value("trial", ""),
          std::move(finding),
          NumberFrom(json.value("seconds", Json(0))),
          json.value("fatalSteps", std::vector<int>()),
          json.value("spoiledSteps", std::vector<int>()),
          NumberFrom(json.value("hangSeconds", Json(0)))};
}

ProbeRequest ProbeRequestFrom(const Json& json) {
  return {DtypesFrom(json), json.value("thorough", false), json.value("skip", Strings())};
}

std::vector<Dtype> DtypesFrom(const Json& json) {
  return KnownDtypes(json.value("dtypes", Strings()));
}

Json ToJson(const CaseInfo& info) {
  Json json = {{"id", info.id},
               {"suite", info.suite},
               {"op", info.op},
               {"check", info.check},
               {"dtype", info.dtype},
               {"level", info.level},
               {"cost", info.cost},
               {"group", info.group},
               {"contractKey", info.contract_key},
               {"overloads", info.overloads}};
  if (!info.capabilities.empty()) json["capabilities"] = info.capabilities;
  if (info.defines_contract) json["definesContract"] = true;
  if (info.large_tensor_mb > 0) json["largeTensorMb"] = info.large_tensor_mb;
  if (info.tensor_mb > 0) json["tensorMb"] = info.tensor_mb;
  if (info.device_memory_mb > 0) json["deviceMemoryMb"] = info.device_memory_mb;
  if (info.host_memory_mb > 0) json["hostMemoryMb"] = info.host_memory_mb;
  if (!info.labels.empty()) json["labels"] = info.labels;
  if (!info.gate.empty()) json["gate"] = info.gate;
  if (!info.proven_gates.empty()) json["provenGates"] = info.proven_gates;
  if (info.authored) json["authored"] = true;
  if (!info.model.recording.empty()) {
    json["model"] = {{"recording", info.model.recording},
                     {"overload", info.model.overload},
                     {"calls", Cat(info.model.calls)},
                     {"totalCalls", Cat(info.model.total_calls)},
                     {"incomplete", info.model.incomplete}};
  }
  if (!info.not_run_reason.empty()) {
    json["notRunReason"] = info.not_run_reason;
    json["notRunDetail"] = info.not_run_detail;
  }
  return json;
}

Json ToJson(const CaseResult& result) {
  constexpr const char* kExecutions[] = {"EXECUTION_NATIVE", "EXECUTION_UNSPECIFIED",
                                         "EXECUTION_FALLBACK"};
  const std::string status = result.Status();
  Json json = {{"id", result.id},
               {"status", "STATUS_" + status},
               {"trials", result.trials},
               {"failedTrials", result.failed_trials},
               {"covers", result.covers},
               {"durationMs", result.duration_ms},
               {"operatorMs", result.operator_ms}};
  if (!result.covers.empty() || status == "PASS") json["execution"] = kExecutions[result.execution];
  if (!result.fallbacks.empty()) json["fallbacks"] = result.fallbacks;
  for (const Failure& failure : result.failures) json["failures"].push_back(ToJson(failure));
  for (const LeftOut& left : result.left_out) {
    json["leftOut"].push_back({{"reason", left.reason},
                               {"count", left.count},
                               {"trial", left.trial},
                               {"call", Clipped(left.call)},
                               {"detail", left.detail.substr(0, 400)}});
  }
  if (status == "SKIP") ExplainSkip(result, json);
  const Precision& precision = result.precision;
  if (precision.max_error) json["maxError"] = Number(*precision.max_error);
  if (precision.max_ulps) json["maxUlps"] = Number(*precision.max_ulps);
  if (precision.cosine) json["cosine"] = Number(*precision.cosine);
  if (precision.missed_golden) json["missedGolden"] = true;
  if (status == "PASS" && !precision.warning.empty()) json["qualityWarning"] = precision.warning;
  return json;
}

Json ToJson(const Diagnosis& diagnosis) {
  Json json = {{"overload", diagnosis.overload},
               {"call", Clipped(diagnosis.call)},
               {"symptom", diagnosis.symptom},
               {"script", diagnosis.script},
               {"complete", diagnosis.complete}};
  for (const Diagnosis::Need& need : diagnosis.needs)
    json["needs"].push_back({{"kind", need.kind}, {"text", need.text}});
  return json;
}

Json ToJson(const Probe& probe) {
  Json json = {{"kind", probe.kind}, {"name", probe.name}, {"ok", !probe.problem}};
  if (probe.problem) {
    json["errorType"] = probe.problem->error_type;
    json["note"] = Clipped(probe.problem->message);
  }
  return json;
}

std::string Line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace torchcts
