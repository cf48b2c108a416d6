#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

using at::Tensor;

Tensor ChannelSums(const Tensor& x) { return x.transpose(0, 1).flatten(1).sum(1); }

struct Moments {
  Tensor mean;
  // Biased.
  Tensor variance;
  double count = 0;
};

Moments MomentsOf(const Tensor& x) {
  const double count = static_cast<double>(x.numel()) / static_cast<double>(x.size(1));
  const Tensor mean = ChannelSums(x) / count;
  return {mean, ChannelSums((x - AlongChannels(mean, x)).square()) / count, count};
}

Tensor InverseDeviation(const Arguments& a, const Tensor& variance) {
  return (variance + a.Real("eps", 0)).rsqrt();
}

// The running variance is the unbiased one.
NamedValues WithRunningMoments(const Arguments& a, const Moments& now, NamedValues results) {
  if (!a.Has("running_mean")) return results;
  const double momentum = a.Real("momentum", 0);
  results["running_mean"] = a["running_mean"].lerp(now.mean, momentum);
  results["running_var"] =
      a["running_var"].lerp(now.variance * now.count / (now.count - 1), momentum);
  return results;
}

Tensor Gain(Arguments& a) {
  return AlongChannels(a.Or("weight", at::ones({a["input"].size(1)})), a["input"]);
}

Tensor Normalised(Arguments& a, const Tensor& mean, const Tensor& invstd) {
  const Tensor x = a["input"];
  return (x - AlongChannels(mean, x)) * AlongChannels(invstd, x) * Gain(a) +
         AlongChannels(a.Or("bias", at::zeros({x.size(1)})), x);
}

NamedValues BatchNormReference(Arguments& a) {
  if (!a.Flag("training", true))
    return {{"output", Normalised(a, a["running_mean"], InverseDeviation(a, a["running_var"]))}};
  const Moments now = MomentsOf(a["input"]);
  return WithRunningMoments(
      a, now, {{"output", Normalised(a, now.mean, InverseDeviation(a, now.variance))}});
}

NamedValues BatchStatisticsReference(Arguments& a) {
  const Moments now = MomentsOf(a["input"]);
  return {{"mean", now.mean}, {"invstd", InverseDeviation(a, now.variance)}};
}

// Each row of `mean` and `invstd` is from another part of the batch.
NamedValues GatheredStatisticsReference(Arguments& a) {
  const Tensor counts =
      a.Or("counts", at::ones({a["mean"].size(0)}) * a.Int("count", 0)).unsqueeze(1);
  const double total = counts.sum().item().toDouble();
  const Tensor mean = (a["mean"] * counts).sum(0) / total;
  const Tensor within = a["invstd"].pow(-2) - a.Real("eps", 0);
  const Tensor variance = ((within + (a["mean"] - mean).square()) * counts).sum(0) / total;
  return WithRunningMoments(a, {mean, variance, total},
                            {{"mean", mean}, {"invstd", InverseDeviation(a, variance)}});
}

NamedValues NormaliseReference(Arguments& a) {
  return {{"output", Normalised(a, a["mean"], a["invstd"])}};
}

NamedValues NormaliseSumsReference(Arguments& a) {
  const Tensor x = a["input"];
  const Tensor sum_dy = ChannelSums(a["d_output"]);
  const Tensor sum_dy_xmu = ChannelSums(a["d_output"] * (x - AlongChannels(a["mean"], x)));
  return {{"sum_dy", sum_dy},
          {"sum_dy_xmu", sum_dy_xmu},
          {"d_weight", sum_dy_xmu * a["invstd"]},
          {"d_bias", sum_dy}};
}

NamedValues NormaliseGradientReference(Arguments& a) {
  const Tensor x = a["input"];
  const auto channels = [&](const char* name) { return AlongChannels(a[name], x); };
  const Tensor shared = channels("sum_dy") + (x - channels("mean")) * channels("invstd").square() *
                                                 channels("sum_dy_xmu");
  return {{"d_input", (a["d_output"] - shared / a["count"].sum()) * channels("invstd") * Gain(a)}};
}

NamedValues RmsNormReference(Arguments& a) {
  const Tensor x = a["input"];
  const Tensor rows = x.flatten(-std::ssize(a.Ints("normalized_shape", 1, 0)));
  const Tensor mean_square = rows.square().mean(-1, /*keepdim=*/true);
  // The backward overload is not told eps, but the saved result has it within.
  const Tensor rstd = a.Has("rstd")
                          ? (mean_square + (a["rstd"].pow(-2) - mean_square).detach()).rsqrt()
                          : InverseDeviation(a, mean_square);
  return {{"output", (rows * rstd).view_as(x) * a.Or("weight", at::ones({}))}, {"rstd", rstd}};
}

}  // namespace

void AddNormReferences(References& all) {
  all["batch_norm"] = BatchNormReference;
  all["batch_statistics"] = BatchStatisticsReference;
  all["gathered_statistics"] = GatheredStatisticsReference;
  all["normalise"] = NormaliseReference;
  all["normalise_sums"] = NormaliseSumsReference;
  all["normalise_gradient"] = NormaliseGradientReference;
  all["rms_norm"] = RmsNormReference;
}

}  // namespace torchcts
