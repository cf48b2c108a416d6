#include "worker/executor/cases/checks.h"

#include "worker/executor/recording/names.h"
#include "worker/executor/shapes/corpus.h"

namespace torchcts {
namespace {

constexpr auto kOpInfo = Subject::kOpInfo;
constexpr auto kOverload = Subject::kOverload;

Check Plain(Check check) {
  check.plain = true;
  return check;
}

Check Light(Check check) {
  check.light = true;
  return check;
}

// A check of an OpInfo that has its variation's name.
Check Varied(const char* suite, int level, const Variation& variation,
             std::vector<const char*> capabilities = {}) {
  return {suite, variation.name, level, kOpInfo, {&variation}, std::move(capabilities)};
}

Check Backward(const char* suite, const char* name, int level,
               std::vector<const Variation*> variations,
               std::vector<const char*> capabilities = {}) {
  capabilities.push_back("training");
  return {suite,
          name,
          level,
          kOpInfo,
          std::move(variations),
          std::move(capabilities),
          Trial::kGradients};
}

// In 16 bits, these derivatives of many operators are mostly rounding.
Check Derivative(const char* name, Trial::Derivative derivative, const char* dtypes,
                 std::vector<const char*> capabilities = {}) {
  Check check = Plain(Backward("autograd", name, 4, {}, std::move(capabilities)));
  check.derivative = derivative;
  check.dtypes = dtypes;
  return check;
}

Check OfOverloads(Check check) {
  check.subjects = kOverload;
  return check;
}

Check Large(const Variation& variation, double elements) {
  Check check = Light(Varied("stress", 8, variation));
  check.large_elements = elements;
  return check;
}

// Each row has its own level and capabilities, and no variation changes its shape.
Check PathShape(const char* suite, Trial::Expect expect) {
  const char* name = expect == Trial::kGradients ? shapes::kBackwardCheck : shapes::kForwardCheck;
  return Plain({suite, name, 0, Subject::kPathShape, {}, {}, expect});
}

// A model's calls may be large, and each operator has been varied in full elsewhere.
Check OfModels(const char* name, int level, std::vector<const Variation*> variations,
               std::vector<const char*> capabilities = {}, Trial::Expect expect = Trial::kResult) {
  Check check{recording::kSuite,       name,  level, Subject::kModel, std::move(variations),
              std::move(capabilities), expect};
  check.plain = check.variations.empty();
  check.light = true;
  return check;
}

}  // namespace

// NOLINTNEXTLINE(readability-function-size): a table.
const std::vector<Check>& Checks() {
  static const std::vector<Check> checks = {
      Plain({"operators", "primitive", 1, Subject::kPrimitive}),

      Plain({"opinfo", "forward", 2, kOpInfo}),
      Plain(Backward("opinfo", "backward", 2, {})),
      Plain({"opinfo", "errors", 2, Subject::kErrorInputs, {}, {}, Trial::kError}),
      Varied("opinfo", 2, kNans, {"ieee754"}),
      Varied("opinfo", 2, kInfinities, {"ieee754"}),
      Varied("opinfo", 2, kSignedZeros, {"ieee754"}),

      Varied("operators", 3, kDims),
      Varied("operators", 3, kOptions),
      Varied("operators", 3, kScalars),
      Varied("operators", 3, kAliases),
      Varied("operators", 3, kRepeats),
      Varied("operators", 3, kUnread),
      Varied("operators", 3, kLists),
      Varied("operators", 3, kEmpty),
      {"errors", "preconditions", 3, kOpInfo, {&kPreconditions}, {}, Trial::kError},
      Backward("autograd", "upstream", 3, {&kUpstreams}),

      Varied("dtypes", 4, kPromotions),
      Varied("dtypes", 4, kLimits),
      Backward("autograd", "arguments", 4, {&kDims, &kOptions, &kAliases, &kLists, &kDuplicates}),
      Derivative("second", Trial::kSecond, "float32 float64 complex64", {"double_backward"}),
      Derivative("forward_mode", Trial::kForwardMode, "float32 float64 complex64"),
      Derivative("gradcheck", Trial::kChecked, "float64 complex128", {"gradcheck"}),

      Varied("strides", 5, kOffsets),
      Varied("strides", 5, kStrides),
      Varied("strides", 5, kExpansions),
      Varied("strides", 5, kLazyBits),
      Varied("strides", 5, kChannelsLast, {"channels_last"}),
      Varied("operators", 5, kTails),
      Varied("operators", 5, kHighRank),
      Varied("operators", 5, kRanges),
      Varied("operators", 5, kTies),
      Varied("operators", 5, kDuplicates),
      Varied("dtypes", 5, kAccumulations),
      Varied("dtypes", 5, kSweeps),
      Backward("autograd", "layouts", 5, {&kOffsets, &kStrides, &kExpansions, &kLazyBits}),
      Backward("autograd", "channels_last", 5, {&kChannelsLast, &kChannelsLastUpstream},
               {"channels_last"}),
      Light(Backward("autograd", "shapes", 5, {&kEmpty, &kTails, &kHighRank})),
      Light(Backward("autograd", "values", 5, {&kRanges, &kAccumulations})),

      Varied("stress", 8, kLongAxes),
      Light(Backward("stress", "long_axis_backward", 8, {&kLongAxes})),
      Large(kLargeAxes, 0x1p24),
      Large(kHugeStrides, 0x1p31),
      Large(kHugeAxes, 0x1p31),

      PathShape("operators", Trial::kResult),
      PathShape("operators", Trial::kGradients),
      PathShape("workloads", Trial::kResult),
      PathShape("workloads", Trial::kGradients),

      OfModels(recording::kPlainCheck, 1, {}),
      OfModels(recording::kGradientCheck, 1, {}, {}, Trial::kGradients),
      OfModels("specials", 3, {&kNans, &kInfinities, &kSignedZeros}, {"ieee754"}),
      OfModels("arguments", 3, {&kDims, &kOptions, &kScalars, &kAliases, &kRepeats, &kUnread}),
      OfModels("layouts", 5, {&kOffsets, &kStrides, &kExpansions}),
      OfModels("channels_last", 5, {&kChannelsLast}, {"channels_last"}),
      OfModels("shapes", 5, {&kEmpty, &kTails}),
      OfModels("values", 5, {&kRanges, &kTies, &kDuplicates}),
      OfModels("varied_gradients", 5, {&kUpstreams, &kOffsets, &kStrides}, {"training"},
               Trial::kGradients),

      // Overloads outnumber OpInfos, so their variations share fewer cases.
      Plain({"generated", "", 3, kOverload, {&kTargets}}),
      Light({"generated",
             "specials",
             3,
             kOverload,
             {&kNans, &kInfinities, &kSignedZeros},
             {"ieee754"}}),
      Light(
          {"generated",
           "arguments",
           3,
           kOverload,
           {&kDims, &kOptions, &kScalars, &kAliases, &kRepeats, &kUnread, &kLists, &kPromotions}}),
      Light({"errors", "preconditions", 3, kOverload, {&kPreconditions}, {}, Trial::kError}),
      {"dtypes", "cast", 4, kOverload, {&kCasts}},
      {"strides", "layouts", 5, kOverload, {&kOffsets, &kStrides, &kExpansions, &kLazyBits}},
      {"strides", "channels_last", 5, kOverload, {&kChannelsLast}, {"channels_last"}},
      Light({"generated", "shapes", 5, kOverload, {&kEmpty, &kTails, &kHighRank}}),
      Light({"generated",
             "values",
             5,
             kOverload,
             {&kLimits, &kRanges, &kTies, &kDuplicates, &kAccumulations, &kSweeps}}),
      OfOverloads(Plain(Backward("autograd", "gradients", 3, {&kUpstreams}))),
      OfOverloads(
          Light(Backward("autograd", "varied_gradients", 5,
                         {&kOffsets, &kStrides, &kExpansions, &kEmpty, &kTails, &kRanges}))),
      Light({"stress", "long_axis", 8, kOverload, {&kLongAxes}}),
      OfOverloads(Large(kHugeStrides, 0x1p31)),

      Plain({"rng", "seed", 3, Subject::kRandom, {}, {"rng"}, Trial::kSeeding}),
      Plain({"rng",
             "generator",
             3,
             Subject::kRandom,
             {},
             {"rng", "device_generator"},
             Trial::kGenerator}),
      Plain({"rng",
             "distribution",
             3,
             Subject::kRandom,
             {},
             {"rng", "rng_distributions"},
             Trial::kDistribution}),
      Light({"rng",
             "layouts",
             5,
             Subject::kRandom,
             {&kDrawLayouts, &kTargets},
             {"rng", "rng_distributions"},
             Trial::kDistribution}),
  };
  return checks;
}

bool Suits(const Variation& variation, const Call& call, Trial::Expect expect) {
  if (expect == Trial::kGradients && call.op->in_place) return false;
  const Rules& rules = call.op->rules;
  if (rules.Names(Rule::kUnchecked, "as_given"))
    return &variation == &kTargets || &variation == &kOffsets;
  return variation.safe || !rules.Has(Rule::kUnchecked) ||
         (variation.resizes && HasTabledAxes(rules));
}

}  // namespace torchcts
