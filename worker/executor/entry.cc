#include "worker/executor/entry.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "worker/executor/base/text.h"
#include "worker/executor/cases/inventory.h"
#include "worker/executor/cases/models.h"
#include "worker/executor/cases/scenario_cases.h"
#include "worker/executor/messages.h"
#include "worker/executor/options.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

// The reference's warnings are noise, and a backend's would repeat in every trial.
class Warnings final : public c10::WarningHandler {
 public:
  explicit Warnings(const ProgressPage& page) : page_(page), guard_(this) {}
  void process(const c10::Warning& warning) override {
    constexpr size_t kTellingPrefix = 48;
    if (seen_.insert(warning.msg().substr(0, kTellingPrefix)).second &&
        page_.stage == TrialStage::kDevice) {
      std::fprintf(stderr, "Warning: %s\n", warning.msg().c_str());
    }
  }

 private:
  const ProgressPage& page_;
  std::set<std::string> seen_;
  c10::WarningUtils::WarningHandlerGuard guard_;
};

Device OpenDevice(const Options& options) {
  if (!options.backend_library.empty()) LoadBackendLibrary(options.backend_library);
  return Device(options.device);
}

class Session {
 public:
  Session(const Options& options, ProgressPage& page)
      : options_(options),
        warnings_(page),
        progress_(page),
        device_(OpenDevice(options)),
        precision_settings_(DisableReducedPrecision()),
        library_(options.corpus),
        runner_(library_, device_, progress_) {}

  Json Hello() const {
    const Json device = {{"deviceName", device_.TypeName()},
                         {"deviceIndex", std::max<int>(device_.get().index(), 0)},
                         {"deviceCount", device_.count()},
                         {"hardwareName", options_.hardware_name},
                         {"deviceMemoryGb", std::stod(options_.device_memory_gb)},
                         {"pytorchVersion", options_.pytorch_version},
                         {"executorBuild", ExecutorBuild(options_)},
                         {"gates", device_.Gates()},
                         {"pythonVersion", options_.python_version},
                         {"precisionSettings", precision_settings_}};
    return {{"hello", {{"device", device}, {"corpusDir", options_.corpus}}}};
  }

  // Null for a request that has no reply.
  Json Answer(const Json& request) {
    if (request.contains("configure")) {
      runner_.Configure(SettingsFrom(request["configure"]));
      return {};
    }
    if (request.contains("runCase")) {
      if (halted_) return {};
      const CaseRequest run = CaseRequestFrom(request["runCase"]);
      const CaseResult result = runner_.Run(run);
      halted_ = run.halt_on_failure && !result.failures.empty();
      return {{"finished",
               {{"result", ToJson(result)},
                {"restart", result.restart},
                {"brokenByTrial", result.broken_by_trial},
                {"halted", halted_},
                {"trials", result.trial_names},
                {"wantsPythonHost", result.wants == CaseResult::kPythonHost},
                {"wantsNewProcess", result.wants == CaseResult::kNewProcess}}}};
    }
    if (request.contains("diagnose")) {
      halted_ = false;
      const Diagnosis diagnosis =
          runner_.Diagnose(DiagnoseRequestFrom(request["diagnose"]),
                           {device_.TypeName(), options_.backend_import, options_.backend_library});
      return {{"diagnosed", {{"diagnosis", ToJson(diagnosis)}, {"restart", diagnosis.restart}}}};
    }
    if (request.contains("checkCorpus"))
      return {{"corpus", {{"files", CheckCorpus(DtypesFrom(request["checkCorpus"]))}}}};
    if (request.contains("listCases"))
      return {{"catalog", {{"cases", Catalog(request["listCases"])}}}};
    if (request.contains("healthCheck"))
      return {{"health", {{"problem", device_.HealthProblem()}}}};
    if (request.at("probe").value("inventory", false))
      return {{"probes", {{"overloads", ListOverloads()}}}};
    Json probes = Json::array();
    for (const Probe& probe :
         RunProbes(device_, ProbeRequestFrom(request.at("probe")), runner_.settings(), progress_)) {
      probes.push_back(ToJson(probe));
    }
    return {{"probes", {{"probes", probes}}}};
  }

  Json Catalog(const std::string& name) {
    ForgetSubject();
    Json cases = Json::array();
    for (const CaseInfo& info : CasesOf(name)) cases.push_back(ToJson(info));
    return cases;
  }

  CaseResult Run(const CaseRequest& request) { return runner_.Run(request); }

 private:
  std::vector<CaseInfo> CasesOf(const std::string& name) {
    if (const std::optional<Dtype> dtype = FindDtype(name)) return ListCases(library_, *dtype);
    if (name == recording::kSuite) return ListModels(runner_.settings());
    const std::vector<std::string> words = Split(name, ' ');
    if (words.empty() || words[0] != kCustomSuite)
      throw std::runtime_error(Cat("there are no cases for the dtype '", name, "'"));
    return runner_.ListCustomTests({words.begin() + 1, words.end()});
  }

  // The runner's subject points into the corpus that is mapped.
  void ForgetSubject() { runner_.Configure(runner_.settings()); }

  Json CheckCorpus(const std::vector<Dtype>& dtypes) {
    ForgetSubject();
    library_.Close();
    Json files = Json::array();
    for (const Dtype dtype : dtypes) {
      Json& file = files.emplace_back(Json{{"dtype", DtypeName(dtype)}});
      if (access(library_.CorpusPath(dtype).c_str(), F_OK) != 0) continue;
      if (const auto error = Catch([&] { file["digest"] = library_.CorpusOf(dtype).digest(); })) {
        file = {{"dtype", DtypeName(dtype)}, {"damage", error->message}};
      }
    }
    return files;
  }

  const Options& options_;
  Warnings warnings_;
  Progress progress_;
  Device device_;
  std::vector<std::string> precision_settings_;
  Library library_;
  CaseRunner runner_;
  // As in ExecutorReply.Finished.
  bool halted_ = false;
};

void Send(const Json& reply) {
  std::fflush(nullptr);  // What a backend printed goes with this reply's case.
  const std::string line = Line(reply);
  for (size_t sent = 0; sent < line.size();) {
    const ssize_t count = write(kExecutorSocketFd, line.data() + sent, line.size() - sent);
    if (count < 0 && errno != EINTR) _exit(1);  // The worker is gone.
    sent += std::max<ssize_t>(count, 0);
  }
}

int Serve(const Options& options) {
  void* page =
      mmap(nullptr, sizeof(ProgressPage), PROT_READ | PROT_WRITE, MAP_SHARED, kProgressPageFd, 0);
  FILE* requests = fdopen(kExecutorSocketFd, "r");
  if (page == MAP_FAILED || requests == nullptr)
    throw std::runtime_error("--serve is for torchcts-worker to use");
  // A backend's own child must not keep the socket open after we die.
  fcntl(kExecutorSocketFd, F_SETFD, FD_CLOEXEC);
  Session session(options, *static_cast<ProgressPage*>(page));
  Send(session.Hello());
  char* line = nullptr;
  size_t capacity = 0;
  while (true) {
    errno = 0;
    if (getline(&line, &capacity, requests) > 0) {
      if (const Json reply = session.Answer(Json::parse(line)); !reply.is_null()) Send(reply);
    } else if (errno == EINTR) {
      clearerr(requests);
    } else {
      std::free(line);
      return 0;
    }
  }
}

int RunAlone(Options options) {
  if (!options.cases_from.empty()) {
    std::ifstream file(options.cases_from);
    if (!file) throw std::runtime_error(Cat("cannot read ", options.cases_from));
    for (std::string word; file >> word;) options.cases.push_back(word);
  }
  if (options.help || (options.cases.empty() && options.list.empty() && !options.overloads)) {
    std::fputs(kUsage, options.help ? stdout : stderr);
    return options.help ? 0 : 2;
  }
  static ProgressPage page;  // For a debugger to look at.
  Session session(options, page);
  for (const Json& info : options.list.empty() ? Json::array() : session.Catalog(options.list))
    std::fputs(Line(info).c_str(), stdout);
  for (const Json& overload : options.overloads ? ListOverloads() : Json::array())
    std::fputs(Line(overload).c_str(), stdout);
  bool failed = false;
  for (const std::string& name : options.cases) {
    const size_t mark = name.find('#');
    CaseRequest request{name.substr(0, mark)};
    if (mark != std::string::npos) request.only_trials = {name.substr(mark + 1)};
    const CaseResult result = session.Run(request);
    std::fputs(Line(ToJson(result)).c_str(), stdout);
    std::fflush(stdout);
    failed |= !result.failures.empty();
    if (failed && options.stop_at_failure) break;
  }
  return failed ? 1 : 0;
}

}  // namespace
}  // namespace torchcts

int torchcts_executor_main(int argc, char** argv) {
  using torchcts::Json;
  const bool serving =
      std::any_of(argv, argv + argc, [](std::string_view word) { return word == "--serve"; });
  Json fatal;
  try {
    const torchcts::Options options = torchcts::ParseOptions(argc, argv);
    return serving ? torchcts::Serve(options) : torchcts::RunAlone(options);
  } catch (const torchcts::DeviceError& error) {
    fatal = {{"message", error.what()}, {"deviceChoices", error.choices}};
  } catch (const c10::Error& error) {
    fatal = {{"message", error.what_without_backtrace()}};
  } catch (const std::exception& error) {
    fatal = {{"message", error.what()}};
  }
  std::fprintf(stderr, "torchcts-executor: %s\n", fatal["message"].get<std::string>().c_str());
  if (serving) torchcts::Send({{"fatal", fatal}});
  return 2;
}
