#include "worker/executor/shrink/reproducer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "worker/executor/base/tables.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/shrink/python_call.h"
#include "worker/executor/shrink/python_values.h"

namespace torchcts {
namespace {

constexpr int64_t kMostLines = 25;
constexpr size_t kQuotedMessage = 160;

using Words = std::map<std::string, std::string>;

// The sections of contracts/reproducers/NAME.txt, by each key of their "== KEY..." lines.
Words ReadSections(const char* name) {
  Words sections;
  std::vector<std::string> keys;
  std::istringstream lines(ReadText(ShareDir() / "contracts/reproducers" / Cat(name, ".txt")));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("== ")) keys = Split(line.substr(3), ' ');
    for (const std::string& key : keys) sections[key] += line.starts_with("== ") ? "" : line + '\n';
  }
  for (auto& [key, text] : sections) text.erase(text.find_last_not_of('\n') + 2);
  return sections;
}

// In one pass, so that nothing in a word is replaced in its turn.
std::string Filled(const std::string& text, const Words& words) {
  std::string filled;
  for (size_t i = 0; i < text.size();) {
    const auto word = std::ranges::find_if(words, [&](const auto& entry) {
      return text.compare(i, entry.first.size(), entry.first) == 0;
    });
    filled += word == words.end() ? text.substr(i, 1) : word->second;
    i += word == words.end() ? 1 : word->first.size();
  }
  return filled;
}

std::string DeviceWord(const ScriptBackend& backend) {
  return Cat('"', PythonEscaped(backend.device), '"');
}

// The backend's words stand only in the docstring, where they are escaped.
std::string Head(const std::string& subject, const Finding& finding, const ScriptBackend& backend) {
  const std::string message =
      finding.message.substr(0, std::min(finding.message.find('\n'), kQuotedMessage));
  std::string head =
      Cat(R"(""")", PythonEscaped(Cat(subject, " on ", backend.device, ": ", message)),
          "\"\"\"\nimport torch\n");
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  };
  if (!backend.import.empty()) {
    head += std::ranges::all_of(backend.import, is_plain)
                ? Cat("import ", backend.import, '\n')
                : Cat("__import__(\"", PythonEscaped(backend.import), "\")\n");
  } else if (!backend.library.empty()) {
    // Python wants a module for each device, and a plain library brings none.
    head += Cat("torch.ops.load_library(\"", PythonEscaped(backend.library),
                "\"); torch._register_device_module(", DeviceWord(backend),
                ", type(torch)(\"device\"))\n");
  }
  return head + '\n';
}

// The body of run(), and the check that follows it.
class Body {
 public:
  Body(const Trial& trial, const Finding& finding, double hang_seconds)
      : trial_(trial),
        finding_(finding),
        call_(trial.call, /*name_bases=*/finding.symptom == "stray_write"),
        words_({{"$SECONDS", Cat(std::max(std::ceil(hang_seconds), 1.0))}}) {
    if (trial.expect != Trial::kError)
      outputs_ = Execute({.call = trial.call, .seed = trial.seed, .max_bytes = trial.max_bytes}, {})
                     .outputs;
    for (const Call& earlier : trial.before) lines_.push_back(PythonCall::Inline(earlier));
    std::ranges::copy(call_.setup(), std::back_inserter(lines_));
    check_ = Finish();
  }

  const std::vector<std::string>& lines() const { return lines_; }
  // A key of checks.txt, and what to put into it.
  const std::string& check() const { return check_; }
  const Words& words() const { return words_; }
  bool is_exact() const { return call_.is_exact(); }

 private:
  bool Is(std::string_view symptom) const { return finding_.symptom == symptom; }

  // The output that the message is about, or else the first. Null if there is none.
  const Output* Subject() const {
    const Output* found = nullptr;
    for (const Output& output : outputs_) {
      const bool named = finding_.message.starts_with(output.name + ':') ||
                         finding_.message.starts_with(output.name + " has ") ||
                         finding_.message.starts_with(output.name + " shares ");
      if (named || (found == nullptr && output.values.defined())) found = &output;
      if (named) break;
    }
    return found;
  }

  // Makes the call, and names one of its outputs.
  std::string CallFor(const Output* output) {
    if (output == nullptr) return call_.text();
    if (output->returned < 0) {
      lines_.push_back(call_.text());
      return call_.NameOf(output->operand);
    }
    const bool several = trial_.call.op->handle.schema().returns().size() > 1;
    const size_t member = output->name.find('[');
    const std::string text = Cat(call_.text(), several ? Cat('[', output->returned, ']') : "",
                                 member == std::string::npos ? "" : output->name.substr(member));
    return output->is_number ? Cat("torch.tensor(", text, ')') : text;
  }

  std::string Return(const std::string& expression, std::string check) {
    lines_.push_back("return " + expression);
    return check;
  }

  std::string Finish() {
    const Call& call = trial_.call;
    if (Is("missing_error")) return Return(CallFor(nullptr), finding_.symptom);
    if (Is("transfer") || Is("input_changed") || Is("stray_write")) return FinishDamage();
    const bool wrong = finding_.error_type == "AssertionError" && !Is("fallback");
    const std::string plain_check = Is("hang") || Is("fallback") ? finding_.symptom : "runs";
    if (finding_.worst) {
      char text[64];
      std::snprintf(text, sizeof text, "rtol=%.2g, atol=%.2g, ", finding_.worst->rtol,
                    finding_.worst->atol);
      words_["$TOLERANCE"] = text;
    } else {
      words_["$TOLERANCE"] = "";
    }
    if (trial_.expect == Trial::kGradients) return FinishGradients(wrong ? "close" : plain_check);
    const Output* output = Subject();
    if (!wrong) return Return(CallFor(output), output == nullptr ? "raises" : plain_check);
    if (Is("wrong_distribution") || (Is("wrong_value") && call.op->seeded && !finding_.worst))
      return Return(CallFor(output), CheckOfDraws(output));
    if (Is("wrong_value") && call.op->rules.Has(Rule::kProperty) && FinishInvariant())
      return "close";
    if (finding_.message.starts_with("it gave "))
      return Return(Cat("len(", CallFor(nullptr), ')'), "equal");
    if (Is("wrong_value") && output != nullptr) Prime(*output);
    const std::string result = CallFor(output);
    if (Is("wrong_value")) {
      const auto& worst = finding_.worst;
      const bool zeros =
          worst && (worst->expected == "-0" ? worst->actual == "0"
                                            : worst->expected == "0" && worst->actual == "-0");
      return zeros ? Return(result + ".cpu().signbit()", "equal") : Return(result, "close");
    }
    lines_.push_back("result = " + result);
    std::string inputs;
    for (int i = 0; i < std::ssize(call.operands); ++i)
      inputs += Cat(i > 0 ? ", " : "", call_.NameOf(i));
    const std::string form = Table("reproducers/expressions").at("forms").at(finding_.symptom);
    return Return(Filled(form, {{"$INPUTS", inputs}}), "equal");
  }

  std::string FinishDamage() {
    if (!Is("transfer")) lines_.push_back(call_.text());
    std::string kept;
    for (int i = 0; i < std::ssize(trial_.call.operands); ++i) {
      const bool written = trial_.call.IsWritten(i) && !Is("transfer");
      const std::string name = Is("stray_write") ? call_.BaseOf(i) : written ? "" : call_.NameOf(i);
      if (name.empty()) continue;
      if (written)
        lines_.push_back(call_.NameOf(i) + ".zero_()  # Only what lies around it counts.");
      kept += Cat(kept.empty() ? "" : ", ", name);
    }
    words_["$TOLERANCE"] = "rtol=0, atol=0, ";
    return Return(kept.empty() ? call_.text() : kept, "close");
  }

  std::string FinishGradients(const std::string& check) {
    const Json& table = Table("reproducers/expressions");
    std::string inputs;
    for (const int operand : trial_.differentiate)
      inputs += Cat(inputs.empty() ? "" : ", ", call_.NameOf(operand));
    const auto& returns = trial_.call.op->handle.schema().returns();
    const bool single =
        returns.size() == 1 && returns[0].type()->kind() == c10::TypeKind::TensorType;
    const Words words = {{"$CALL", single ? Cat('[', call_.text(), ']') : call_.text()},
                         {"$INPUTS", inputs},
                         {"$UPSTREAM", table.at("upstreams").at(trial_.upstream)}};
    const bool only_runs = trial_.derivative == Trial::kChecked && check != "close";
    const auto derivative = only_runs ? Trial::kFirst : trial_.derivative;
    for (const Json& line : table.at("derivatives").at(derivative))
      lines_.push_back(Filled(line, words));
    if (check != "close") lines_.back() += "[0]";
    return check;
  }

  // Where several answers are legal, it compares what all of them share.
  bool FinishInvariant() {
    const Call& call = trial_.call;
    const std::string name = finding_.message.substr(0, finding_.message.find(':'));
    const Json& table = Table("reproducers/expressions").at("invariants");
    const std::string key = Cat(call.op->rules.Word(Rule::kProperty), ": ", name);
    if (!table.contains(key) || call.operands.empty()) return false;
    lines_.push_back(Cat("results = [r.cpu() for r in ",
                         outputs_.size() > 1 ? call_.text() : Cat('[', call_.text(), ']'), ']'));
    const c10::IValue dim = call.Value("dim");
    const int64_t kept = std::min(call.operands[0].values.numel(), outputs_.at(0).values.numel());
    Return(Filled(table[key],
                  {{"$X", call_.NameOf(0) + ".cpu()"},
                   {"$DIM", Cat(dim.isInt() ? dim.toInt() : -1)},
                   {"$RANK",
                    call.op->family.substr(
                        std::min(call.op->family.find_first_of("123"), call.op->family.size()), 1)},
                   {"$KEPT", Cat(kept)}}),
           "");
    return true;
  }

  std::string CheckOfDraws(const Output* output) {
    constexpr int64_t kDraws = 1 << 16;
    const int64_t count = output == nullptr ? 1 : std::max<int64_t>(output->values.numel(), 1);
    words_["$REPEATS"] = Cat(std::clamp<int64_t>(kDraws / count, 1, 4096));
    const std::string& message = finding_.message;
    if (const size_t range = message.find(", outside ["); range != std::string::npos) {
      const std::vector<std::string> ends = Split(message.substr(range + 11), ',');
      const Param number;
      words_["$LOW"] = PythonArgument(number, std::stod(ends.at(0)));
      words_["$HIGH"] =
          Cat(message.ends_with(')') ? "< " : "<= ", PythonArgument(number, std::stod(ends.at(1))));
      return "support";
    }
    if (message.find("holds NaN") != std::string::npos) return "no_nan";
    if (message.find("restored") != std::string::npos) return "state";
    if (message.find("generator") != std::string::npos) return "generator";
    return trial_.expect == Trial::kSeeding ? "seeding" : "distribution";
  }

  // An element that was never written holds what was there before, and fresh memory may be zero.
  void Prime(const Output& output) {
    constexpr double kLikePoison = 2e4;
    if (!finding_.worst || output.alias_of >= 0 || output.is_number) return;
    const auto is_odd = [](const std::string& text) {
      return !(std::abs(std::strtod(text.c_str(), nullptr)) < kLikePoison);
    };
    if (!is_odd(finding_.worst->actual) || is_odd(finding_.worst->expected)) return;
    lines_.push_back(Cat("torch.full([", (output.values.nbytes() + 3) / 4,
                         "], torch.nan).to(device)  # Freed at once, for the result to reuse."));
  }

  const Trial& trial_;
  const Finding& finding_;
  const PythonCall call_;
  std::vector<Output> outputs_;
  std::vector<std::string> lines_;
  std::string check_;
  Words words_;
};

}  // namespace

std::string WriteReproducer(const Trial& trial, const Finding& finding,
                            const std::vector<Diagnosis::Need>& needs, const ScriptBackend& backend,
                            double hang_seconds) {
  static const Words checks = ReadSections("checks");
  const Body body(trial, finding, hang_seconds);
  // Python seeds a device through its module, and a plain library brings none.
  const bool has_module = !backend.import.empty() || backend.library.empty();
  const bool seeds =
      body.check() == "seeding" || body.check() == "generator" || body.check() == "state";
  if (seeds && !has_module) return "";
  std::string head = Head(trial.call.op->name, finding, backend);
  std::string remark;
  for (const Diagnosis::Need& need : needs)
    remark += (remark.empty() ? " Only " : " and ") + need.text;
  if (!remark.empty()) remark += '.';
  if (!body.is_exact()) remark += " The values were too many to list, so these are others.";
  if (!remark.empty()) head += Cat('#', PythonEscaped(remark), '\n');
  head +=
      Cat("def run(device", trial.call.op->Find("generator") >= 0 ? ", generator=None" : "", "):");

  Words words = body.words();
  words["$DEVICE"] = DeviceWord(backend);
  const std::string tail = "\n\n" + Filled(checks.at(body.check()), words);
  // With very many arguments, the first statements share a line.
  int64_t excess = std::ranges::count(head + tail, '\n') + std::ssize(body.lines()) - kMostLines;
  for (const std::string& line : body.lines()) {
    const bool first = &line == &body.lines().front();
    head += Cat(!first && excess-- > 0 ? "; " : "\n    ", line);
  }
  return head + tail;
}

std::string AuthoredReproducer(const DiagnoseRequest& request, const ScriptBackend& backend) {
  static const Words scripts = ReadSections("scenarios");
  const size_t slash = request.id.rfind('/');
  const std::string key = request.id.substr(0, slash);
  const std::string dtype = request.id.substr(slash + 1);
  auto script = scripts.find(Cat(key, '#', request.trial));
  if (script == scripts.end()) script = scripts.find(key);
  if (script == scripts.end()) return "";
  return Head(key, request.finding, backend) +
         Filled(script->second, {{"$DEVICE", DeviceWord(backend)},
                                 {"$DTYPE", "torch." + (dtype == "any" ? "float32" : dtype)}});
}

}  // namespace torchcts
