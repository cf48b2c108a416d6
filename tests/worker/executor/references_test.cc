// Holds our references to the fixed cases of tests/oracles/, whose values come from mpmath.
#include <fstream>
#include <set>

#include "tests/worker/executor/support.h"
#include "worker/executor/base/text.h"
#include "worker/executor/references/reference.h"
#include "worker/executor/references/route.h"
#include "worker/executor/scenarios/scripted.h"
#include "worker/executor/scenes/script.h"

namespace torchcts {
namespace {

// They have no one right answer. The scripts' own rules check them, below.
const std::set<std::string> kWithoutValues = {"opaque", "refusal", "dropout", "derived_keys",
                                              "keyed_draw"};

const std::vector<Json>& FixedCases() {
  static const std::vector<Json> cases = [] {
    SetShareDir(TORCHCTS_SOURCE_DIR);
    std::vector<Json> all;
    for (const auto& entry :
         std::filesystem::directory_iterator(ShareDir() / "tests/oracles/cases")) {
      const Json file = Json::parse(std::ifstream(entry.path()));
      all.insert(all.end(), file.at("cases").begin(), file.at("cases").end());
    }
    return all;
  }();
  return cases;
}

// Empty if the reference gives the case's values.
std::string ProblemOf(const Json& fixed) {
  const Settings settings;
  const Script script = ParseScript(fixed.at("script").get<std::string>());
  const Record record = Perform([&](Scene& scene) { PlayScript(scene, script); },
                                {settings, nullptr, Dtype::Double, Dtype::Double});
  if (record.left_out) return record.left_out->detail;
  if (record.error) return record.error->message;
  if (!record.broken.empty()) return record.broken[0].message;
  size_t place = 0;
  for (const Record::Shown& shown : record.shown) {
    const at::Tensor& values = shown.output.values;
    if (!values.defined()) continue;
    if (place == fixed.at("expected").size()) return "it gave too many results";
    const Json& expected = fixed["expected"][place++];
    if (values.sizes() != expected.at("sizes").get<Ints>())
      return shown.output.name + ": its shape";
    if (!Widened(values).flatten().allclose(TensorOf(expected.at("values")), 1e-10, 1e-12))
      return shown.output.name + ": its values";
  }
  return place == fixed["expected"].size() && place > 0 ? "" : "it gave too few results";
}

std::string ForwardName(const std::string& reference) {
  return reference.substr(0, reference.find("_backward"));
}

TEST(References, GiveTheValuesOfEachFixedCase) {
  for (const Json& fixed : FixedCases()) EXPECT_EQ(ProblemOf(fixed), "") << fixed["script"];
}

TEST(References, EachRouteHasAFixedCaseThatAgreesOnItsReference) {
  std::set<std::string> checked;
  for (const Json& fixed : FixedCases()) {
    const std::string overload = fixed.at("overload");
    const Script script = ParseScript(fixed.at("script").get<std::string>());
    EXPECT_EQ(Cat(kNamespace, SubjectOf(script)->text), overload);
    EXPECT_EQ(AllRoutes().at(overload).reference, fixed.at("reference").get<std::string>());
    checked.insert(overload);
  }
  std::set<std::string> used;
  for (const auto& [overload, route] : AllRoutes()) {
    EXPECT_TRUE(checked.contains(overload) || kWithoutValues.contains(route.reference)) << overload;
    EXPECT_LE(route.returns.size(), FindOperator(overload)->handle.schema().returns().size());
    used.insert(ForwardName(route.reference));
  }
  EXPECT_EQ(used.size(), AllReferences().size());
}

// Until it goes, `change` is made to each result of that reference.
class Breakage {
 public:
  Breakage(const std::string& name, const std::function<at::Tensor(const at::Tensor&)>& change)
      : slot_(AllReferences().at(name)), sound_(slot_) {
    slot_ = [this, change](Arguments& arguments) {
      NamedValues results = sound_(arguments);
      for (auto& [key, value] : results) {
        if (value.isBool()) value = !value.toBool();
        if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
      }
      return results;
    };
  }
  Breakage(const Breakage&) = delete;
  Breakage& operator=(const Breakage&) = delete;
  ~Breakage() { slot_ = sound_; }

 private:
  Reference& slot_;
  Reference sound_;
};

TEST(References, EachFailsItsCasesWhenItIsBroken) {
  std::map<std::string, bool> caught;
  for (const Json& fixed : FixedCases()) {
    const Breakage breakage(ForwardName(fixed.at("reference")),
                            [](const at::Tensor& x) { return x * (1 + 1e-7); });
    caught[fixed.at("overload")] |= !ProblemOf(fixed).empty();
  }
  for (const auto& [overload, failed] : caught) EXPECT_TRUE(failed) << overload;
}

TEST(References, EachFailsItsCasesWhenItIgnoresAnOption) {
  const std::pair<const char*, const char*> options[] = {
      {"attention",
       "bias scale is_causal bottom_right heads_inside custom_mask_type window_size_left "
       "window_size_right cum_seq_q"},
      {"convolution", "bias stride padding dilation output_padding groups transposed relu z alpha"},
      {"max_pool", "stride padding dilation ceil_mode"},
      {"batch_norm", "weight bias training momentum eps"},
      {"gathered_statistics", "counts momentum eps"},
      {"rms_norm", "weight eps rstd"},
      {"lstm_cell", "input_bias hidden_bias"},
      {"gru_cell", "input_bias hidden_bias"},
      {"recurrent", "mode bidirectional num_layers batch_first"},
      {"product", "input alpha beta by_row transposed"},
      {"grouped_product", "offs"},
      {"int4_codes", "paired"},
      {"ctc_loss", "input_lengths"}};
  for (const auto& [name, words] : options) {
    Reference& slot = AllReferences().at(name);
    const Reference sound = slot;
    for (const std::string& option : Split(words, ' ')) {
      slot = [&](Arguments& arguments) {
        arguments.Forget(option);
        return sound(arguments);
      };
      EXPECT_TRUE(std::ranges::any_of(FixedCases(),
                                      [&](const Json& fixed) {
                                        return ForwardName(fixed.at("reference")) == name &&
                                               !ProblemOf(fixed).empty();
                                      }))
          << name << " without " << option;
    }
    slot = sound;
  }
}

// What the script tells of a legal answer, as "True False".
std::string FactsOf(const std::string& overload) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  const Settings settings;
  std::string facts;
  for (const auto& shown :
       Perform(ScriptedScenarios().at(overload).acts[0].play, {settings}).shown) {
    if (shown.fact == "True" || shown.fact == "False")
      facts += (facts.empty() ? "" : " ") + shown.fact;
  }
  return facts;
}

TEST(References, DrawsMeetTheRulesOfTheirScriptsAndBrokenOnesDoNot) {
  const std::pair<const char*, const char*> rules[] = {
      {"aten::_fused_dropout", "True True"},       {"aten::_philox_key_split", "True False"},
      {"aten::_philox_key_fold_in", "True False"}, {"aten::_philox_uniform", "True True True True"},
      {"aten::_philox_uniform_", "True True"},     {"aten::_philox_normal", "True True True"},
      {"aten::_philox_normal_", "True True"},      {"aten::_use_cudnn_ctc_loss", "False"}};
  for (const auto& [overload, facts] : rules) {
    EXPECT_EQ(FactsOf(overload), facts) << overload;
    const Breakage breakage(AllRoutes().at(overload).reference,
                            [](const at::Tensor& x) { return x.new_zeros(x.sizes()); });
    EXPECT_NE(FactsOf(overload), facts) << overload;
  }
}

}  // namespace
}  // namespace torchcts
