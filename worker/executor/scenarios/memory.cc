// The allocator as kernels meet it, and determinism. Its counters are Python's.
#include <ATen/Context.h>
#include <c10/util/ScopeExit.h>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

// A live tensor on the device, with what it must hold.
struct Block {
  Block(Scene& s, int64_t count) : host(s.Draw({count}, -100, 100).round()), there(s.Put(host)) {}

  // Only a mismatch is kept, since there are thousands of blocks.
  void Check(Scene& s, const char* after) const {
    const Tensor now = ReadBack(there);
    s.Require(true, "");
    if (!SameBits(now, host) && s.record().shown.empty())
      s.Expect(Cat("a tensor of ", host.numel(), " elements, after ", after), now, host);
  }

  Tensor host;
  Tensor there;
};

// Blocks of one size come from one pool, and so lie side by side.
void NeighboursAreSafe(Scene& s, void (*write)(const Tensor&)) {
  for (const int64_t count : {1, 3, 15, 16, 17, 63, 127, 128, 129, 255, 1023, 1025, 4097}) {
    std::vector<Block> blocks;
    blocks.reserve(7);
    for (int i = 0; i < 7; ++i) blocks.emplace_back(s, count);
    for (size_t i = 1; i < blocks.size(); i += 2) {
      write(blocks[i].there);
      write(blocks[i].host);
    }
    for (const Block& block : blocks) block.Check(s, "others of its size were written");
  }
}

void ViewOutlivesItsBase(Scene& s) {
  std::optional<Block> block(std::in_place, s, 1000);
  const Tensor expected = block->host.slice(0, 100);
  const Tensor view = block->there.slice(0, 100);
  block.reset();
  const Block later(s, 1000);
  s.Expect("a view whose base was dropped", view, expected);
}

void Churn(Scene& s) {
  constexpr int kLive = 64;
  std::vector<std::optional<Block>> live(kLive);
  for (int i = 0; i < 3000; ++i) {
    std::optional<Block>& slot = live[s.rng().Below(kLive)];
    if (slot) slot->Check(s, "others were allocated and freed");
    slot.reset();
    slot.emplace(s, 1 + s.rng().Below(int64_t{2} << s.rng().Below(17)));
  }
}

void GrowingKeepsContents(Scene& s) {
  const Block block(s, 3);
  for (int64_t count = 5; count < 1 << 20; count = count * 3 / 2) {
    const Block between(s, count);
    block.there.resize_({count});
    s.Expect(Cat("the first elements after growing to ", count), block.there.slice(0, 0, 3),
             block.host);
  }
}

// More than an address space holds, so that no memory is ever touched.
void RecoversFromOutOfMemory(Scene& s) {
  if (s.setup().device->is_lazy())
    throw NotApplicable{"runtime_skip", "a lazy device allocates nothing until it computes"};
  const Block before(s, 1000);
  for (int attempt = 0; attempt < 3; ++attempt) {
    s.RequireRaises("allocating 2^59 bytes", [&] { before.there.new_empty({int64_t{1} << 57}); });
  }
  before.Check(s, "an allocation failed");
  const Block after(s, 100'000);
  s.Expect("a sum after an allocation failed", after.there.add(after.there), after.host.mul(2));
}

// `prepare` makes the inputs, and returns the computation.
using Computation = std::function<Tensor()>;
void RepeatsBitForBit(Scene& s, Computation (*prepare)(Scene&)) {
  at::Context& context = at::globalContext();
  const auto restore = c10::make_scope_exit([&, was = context.deterministicAlgorithms(),
                                             warned = context.deterministicAlgorithmsWarnOnly()] {
    context.setDeterministicAlgorithms(was, warned);
  });
  const Computation compute = prepare(s);
  context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  Tensor first;
  const std::optional<Finding> error = Catch([&] { first = ReadBack(compute()); });
  // PyTorch's way to say that a kernel has no such form. Sums and products must have one.
  if (error && error->message.find("deterministic") != std::string::npos && s.setup().op != "sum" &&
      s.setup().op != "mm") {
    throw NotApplicable{"runtime_skip", error->message};
  }
  if (error) throw Finding(*error);
  for (int run = 2; run <= 5; ++run) s.Expect(Cat("run ", run, " beside run 1"), compute(), first);
}

// Many terms meet in few sums, where atomic additions would come in any order.
// clang-format off
const std::pair<const char*, Computation (*)(Scene&)> kRepeated[] = {
    {"sum", [](Scene& s) -> Computation {
       return [x = s.Random({3, 200'003})] { return x.sum(1); }; }},
    {"mm", [](Scene& s) -> Computation {
       return [x = s.Random({8, 20'011})] { return x.mm(x.t()); }; }},
    {"index_add", [](Scene& s) -> Computation {
       const Tensor index = s.Indices({20'011}, 3);
       return [index, x = s.Random({20'011, 4})] { return x.new_zeros({3, 4}).index_add(0, index, x); }; }},
    {"scatter_add", [](Scene& s) -> Computation {
       const Tensor index = s.Indices({20'011}, 3);
       return [index, x = s.Random({20'011})] { return x.new_zeros({3}).scatter_add(0, index, x); }; }},
    {"index_put", [](Scene& s) -> Computation {
       const c10::List<std::optional<Tensor>> index({s.Indices({20'011}, 3)});
       return [index, x = s.Random({20'011})] { return x.new_zeros({3}).index_put(index, x, true); }; }},
};
// clang-format on

}  // namespace

void AddMemory(Scenarios& all) {
  const auto writing = [](void (*write)(const Tensor&)) {
    return [=](Scene& s) { NeighboursAreSafe(s, write); };
  };
  all.push_back({"memory",
                 "allocator",
                 "guarded",
                 6,
                 "guard_alloc",
                 "float",
                 kAlone,
                 "exact",
                 {{"fill_", writing([](const Tensor& t) { t.fill_(7); })},
                  {"zero_", writing([](const Tensor& t) { t.zero_(); })},
                  {"neg_", writing([](const Tensor& t) { t.neg_(); })},
                  {"copy_", writing([](const Tensor& t) { t.copy_(t.abs()); })}}});
  all.push_back({"memory",
                 "allocator",
                 "lifetime",
                 6,
                 "",
                 "any",
                 kAlone,
                 "exact",
                 {{"view", ViewOutlivesItsBase}}});
  all.push_back({"memory",
                 "allocator",
                 "out_of_memory",
                 6,
                 "",
                 "any",
                 kAlone,
                 "exact",
                 {{"recovery", RecoversFromOutOfMemory}}});
  all.push_back({"stress",
                 "allocator",
                 "churn",
                 8,
                 "",
                 "any",
                 kAlone,
                 "exact",
                 {{"random_sizes", Churn}, {"growth", GrowingKeepsContents}},
                 4,
                 12});
  for (const auto& entry : kRepeated) {
    all.push_back({"memory",
                   entry.first,
                   "deterministic",
                   6,
                   "deterministic",
                   "float",
                   kAlone,
                   "exact",
                   {{"repeat", [&](Scene& s) { RepeatsBitForBit(s, entry.second); }}}});
  }
}

}  // namespace torchcts
