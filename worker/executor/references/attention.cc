#include <cmath>

#include "worker/executor/base/dtypes.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

using at::Tensor;

// For each position of sequences that lie end to end: whose it is, and how far along.
struct Positions {
  Positions(const Arguments& a, const std::string& starts_name, int64_t total, bool from_end) {
    const std::vector<int64_t> starts =
        a.Has(starts_name) ? a.Ints(starts_name, 0, 0) : std::vector<int64_t>{0, total};
    std::vector<double> sequences;
    std::vector<double> places;
    for (size_t i = 0; i + 1 < starts.size(); ++i) {
      for (int64_t at = starts[i]; at < starts[i + 1]; ++at) {
        sequences.push_back(static_cast<double>(i));
        places.push_back(static_cast<double>(at - starts[from_end ? i + 1 : i]));
      }
    }
    sequence = TensorOf(sequences);
    place = TensorOf(places);
  }
  Tensor sequence;
  Tensor place;
};

// [query, key]: true where the key is hidden.
Tensor HiddenKeys(const Arguments& a, int64_t queries, int64_t keys) {
  // 1: causal from the top left; 2: from the bottom right.
  const int64_t mask_type = a.Int("custom_mask_type", 0);
  const bool from_end = a.Flag("bottom_right") || mask_type == 2;
  const Positions query(a, "cum_seq_q", queries, from_end);
  const Positions key(a, "cum_seq_k", keys, from_end);
  const Tensor ahead = key.place - query.place.unsqueeze(1);
  Tensor hidden = key.sequence != query.sequence.unsqueeze(1);
  const int64_t left = a.Int("window_size_left", -1);
  const int64_t right = a.Flag("is_causal") || mask_type != 0 ? 0 : a.Int("window_size_right", -1);
  if (left >= 0) hidden = hidden | (ahead < -left);
  if (right >= 0) hidden = hidden | (ahead > right);
  return hidden;
}

NamedValues AttentionReference(Arguments& a) {
  const bool heads_inside = a.Flag("heads_inside");
  const auto by_head = [&](const Tensor& x) { return heads_inside ? x.transpose(-3, -2) : x; };
  const Tensor query = by_head(a["query"]);
  const int64_t group = query.size(-3) / by_head(a["key"]).size(-3);
  const Tensor key = by_head(a["key"]).repeat_interleave(group, -3);
  const Tensor value = by_head(a["value"]).repeat_interleave(group, -3);

  Tensor scores = query.matmul(key.mT()) * a.Real("scale", 1 / std::sqrt(query.size(-1)));
  if (a.Has("bias")) scores = scores + a["bias"];
  scores = scores.masked_fill(HiddenKeys(a, query.size(-2), key.size(-2)), -kInfinity);
  const Tensor logsumexp = scores.logsumexp(-1);
  const Tensor weights = (scores - logsumexp.unsqueeze(-1)).exp();
  return {
      {"output", by_head(weights.matmul(value))}, {"logsumexp", logsumexp}, {"weights", weights}};
}

}  // namespace

void AddAttentionReferences(References& all) { all["attention"] = AttentionReference; }

}  // namespace torchcts
