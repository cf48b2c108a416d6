// Operators on sparse tensors, in each layout. Inputs are made sparse on the host.
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"
#include "worker/executor/scenes/script_values.h"

namespace torchcts {
namespace {

using at::Tensor;

constexpr std::pair<const char*, c10::Layout> kSparseLayouts[] = {{"coo", c10::kSparse},
                                                                  {"csr", c10::kSparseCsr},
                                                                  {"csc", c10::kSparseCsc},
                                                                  {"bsr", c10::kSparseBsr},
                                                                  {"bsc", c10::kSparseBsc}};

struct Pattern {
  const char* name;
  int64_t rows;
  int64_t columns;
  // The share of elements that are not zero.
  double density;
};
// At a low density some rows and columns are empty; a row of 70 spans several warps.
constexpr Pattern kPatterns[] = {
    {"small", 6, 8, 0.4}, {"scattered", 34, 70, 0.02}, {"full", 4, 70, 1}, {"none", 4, 6, 0}};

class Matrices {
 public:
  Matrices(Scene& scene, c10::Layout layout, const Pattern& pattern)
      : scene(scene),
        layout(layout),
        rows(pattern.rows),
        columns(pattern.columns),
        density_(pattern.density) {}

  Tensor Convert(const Tensor& dense) const {
    const bool blocks = layout == c10::kSparseBsr || layout == c10::kSparseBsc;
    const Ints block = {2, 2};
    return dense.to_sparse(layout, blocks ? at::OptionalIntArrayRef(block) : std::nullopt);
  }
  // Strided and on the host, with zeros.
  Tensor Holes() {
    const Tensor dice = RandomTensor({rows, columns}, Dtype::Double, 0, 1, scene.rng());
    return scene.Draw({rows, columns}, -4, 4).masked_fill(dice.ge(density_), 0);
  }
  Tensor Sparse() { return Convert(scene.Adapt(Holes())).to(scene.device()); }
  Tensor Dense(c10::IntArrayRef sizes) { return scene.Random(sizes, -4, 4); }

  Scene& scene;
  const c10::Layout layout;
  const int64_t rows;
  const int64_t columns;

 private:
  double density_;
};

// With repeated indices, out of order.
Tensor Uncoalesced(Matrices& m) {
  const int64_t count = m.rows * m.columns / 2;
  const Tensor indices = m.scene.Indices({2, count}, std::min(m.rows, m.columns));
  const Tensor values = m.Dense({count});
  return Op("sparse_coo_tensor.indices_size", {indices, values, Ints{m.rows, m.columns},
                                               values.scalar_type(), m.layout, values.device()});
}

Tensor CoalescedIndices(Matrices& m) {
  const Tensor merged = Uncoalesced(m).coalesce();
  m.scene.Show("the coalesced tensor", merged);
  return merged.indices();
}

// Of a product, by its dense operand.
Tensor ProductGradient(Matrices& m) {
  const Tensor sparse = m.Sparse();
  const Tensor dense = m.Dense({m.columns, 5}).requires_grad_();
  Op("_sparse_mm", {sparse, dense}).backward(m.Dense({m.rows, 5}));
  return dense.grad();
}

// Its first two operands are made in this order, which a call's arguments would not be.
template <class Function>
Tensor OnTwo(Matrices& m, bool second_is_sparse, c10::IntArrayRef sizes, Function function) {
  const Tensor first = m.Sparse();
  return function(first, second_is_sparse ? m.Sparse() : m.Dense(sizes));
}

// What its dense form does not tell. Later operators rely on it.
void CheckStructure(Scene& scene, const Tensor& result) {
  if (result.layout() == c10::kStrided) return;
  RequireWellFormed(scene, result);
  const bool blocks = result.layout() == c10::kSparseBsr || result.layout() == c10::kSparseBsc;
  scene.Require(!blocks || result.values().sizes().slice(1) == c10::IntArrayRef({2, 2}),
                "the result's blocks are not 2 by 2", "wrong_layout");
}

void PlaySparse(Scene& scene, Matrices matrices, Tensor (*compute)(Matrices&)) {
  const Tensor result = compute(matrices);
  // CPU's own product of two sparse matrices leaves its indices out of order.
  if (scene.setup().op != "mm.sparse") CheckStructure(scene, result);
  if (scene.record().broken.empty()) scene.Show("result", result);
}

struct SparseRow {
  const char* op;
  const char* layouts;
  const char* dtypes;
  const char* category;
  Tensor (*result)(Matrices&);
  const char* needs = "sparse";
};

constexpr char kEveryLayout[] = "coo csr csc bsr bsc";
constexpr char kStored[] = "float complex64 complex128 int32 int64 bool";
constexpr char kSummed[] = "float32 float64 complex64 complex128 int64";
constexpr char kMultiplied[] = "float32 float64 complex64 complex128";

// clang-format off
const SparseRow kSparseRows[] = {
    {"to", kEveryLayout, kStored, "exact", [](Matrices& m) { return m.Sparse().clone(); }},
    {"to_sparse", kEveryLayout, kStored, "exact",
     [](Matrices& m) { return m.Convert(m.scene.Put(m.Holes())); }},
    {"to_dense", kEveryLayout, kStored, "exact", [](Matrices& m) { return m.Sparse().to_dense(); }},
    {"to_sparse_coo", "csr csc bsr bsc", kStored, "exact",
     [](Matrices& m) { return m.Sparse().to_sparse(); }},
    {"transpose", kEveryLayout, kStored, "exact",
     [](Matrices& m) { return m.Sparse().transpose(0, 1); }},
    {"select", "coo csr", kSummed, "exact", [](Matrices& m) { return m.Sparse().select(0, 3); }},
    {"index_select", "coo", kSummed, "exact", [](Matrices& m) {
       const Tensor index = m.scene.Indices({9}, m.columns);
       return m.Sparse().index_select(1, index); }},
    {"cat", "coo", kSummed, "exact", [](Matrices& m) {
       return Op("cat", {std::vector{m.Sparse(), m.Sparse()}, 1}); }},
    {"coalesce", "coo", kSummed, "reduction", CoalescedIndices},
    {"neg", kEveryLayout, kSummed, "exact", [](Matrices& m) { return m.Sparse().neg(); }},
    {"abs", kEveryLayout, kSummed, "elementwise", [](Matrices& m) { return m.Sparse().abs(); }},
    {"sin", kEveryLayout, "float", "elementwise", [](Matrices& m) { return m.Sparse().sin(); }},
    {"mul.scalar", "coo csr", kSummed, "elementwise",
     [](Matrices& m) { return m.Sparse().mul(3); }},
    {"mul", "coo csr", kSummed, "elementwise", [](Matrices& m) {
       return OnTwo(m, true, {}, [](auto& a, const auto& b) { return a.mul(b); }); }},
    {"add", "coo csr", kMultiplied, "elementwise", [](Matrices& m) {
       return OnTwo(m, true, {}, [](auto& a, const auto& b) { return a.add(b, 2); }); }},
    {"add.dense", "coo csr", kSummed, "elementwise", [](Matrices& m) {
       return OnTwo(m, false, {m.rows, m.columns},
                    [](auto& a, const auto& b) { return b.add(a); }); }},
    {"sparse_mask", kEveryLayout, kSummed, "exact", [](Matrices& m) {
       return OnTwo(m, false, {m.rows, m.columns},
                    [](auto& a, const auto& b) { return b.sparse_mask(a); }); }},
    {"sum", kEveryLayout, kSummed, "reduction", [](Matrices& m) { return m.Sparse().sum(); }},
    {"sum.dim", "coo csr", kSummed, "reduction",
     [](Matrices& m) { return m.Sparse().sum({1}, /*keepdim=*/true); }},
    {"softmax", "coo", "float32 float64", "reduction",
     [](Matrices& m) { return Op("_sparse_softmax.int", {m.Sparse(), 1}); }},
    {"mv", "coo csr bsr", kMultiplied, "matmul", [](Matrices& m) {
       return OnTwo(m, false, {m.columns}, [](auto& a, const auto& b) { return a.mv(b); }); }},
    {"mm", "coo csr csc bsr", kMultiplied, "matmul", [](Matrices& m) {
       return OnTwo(m, false, {m.columns, 5}, [](auto& a, const auto& b) { return a.mm(b); }); }},
    {"mm.sparse", "coo csr", kMultiplied, "matmul", [](Matrices& m) {
       const Tensor first = m.Sparse();
       return first.mm(m.Convert(m.scene.Adapt(m.Holes().t().contiguous())).to(first.device())); }},
    {"addmm", "coo csr csc bsr", kMultiplied, "matmul", [](Matrices& m) {
       const Tensor bias = m.Dense({m.rows, 5});
       return OnTwo(m, false, {m.columns, 5},
                    [&](auto& a, const auto& b) { return bias.addmm(a, b, 0.5, 2); }); }},
    {"sparse.sampled_addmm", "csr", kMultiplied, "matmul", [](Matrices& m) {
       return Op("sparse_sampled_addmm",
                 {m.Sparse(), m.Dense({m.rows, 5}), m.Dense({5, m.columns})}); }},
    {"sparse.mm.backward", "coo csr", "float32 float64", "matmul_backward", ProductGradient,
     "sparse training"},
};
// clang-format on

}  // namespace

void AddSparse(Scenarios& all) {
  for (const SparseRow& row : kSparseRows) {
    for (const auto& entry : kSparseLayouts) {
      if (std::string_view(row.layouts).find(entry.first) == std::string_view::npos) continue;
      Scenario scenario{"operators", row.op,      Cat("sparse_", entry.first),
                        5,           row.needs,   row.dtypes,
                        kCompared,   row.category};
      for (const Pattern& pattern : kPatterns) {
        scenario.acts.push_back({pattern.name, [&](Scene& scene) {
                                   PlaySparse(scene, {scene, entry.second, pattern}, row.result);
                                 }});
      }
      all.push_back(std::move(scenario));
    }
  }
}

}  // namespace torchcts
