// Our own random numbers, so that a seed gives the same inputs with every PyTorch and library.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace torchcts {

// The finaliser of SplitMix64.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr uint64_t Hash(std::string_view text, uint64_t seed = 0) {
  uint64_t hash = Mix(seed) ^ 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return Mix(hash);
}

class Rng {
 public:
  explicit Rng(uint64_t seed) : state_(seed) {}

  uint64_t Next() { return Mix(state_ += 0x9e3779b97f4a7c15); }
  // In [0, count).
  int64_t Below(int64_t count) { return static_cast<int64_t>(Next() % count); }
  double Uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(Next() >> 11) * 0x1p-53;
  }
  template <class T>
  const T& Pick(const std::vector<T>& items) {
    return items[Below(std::ssize(items))];
  }
  template <class T>
  void Shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[Below(i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace torchcts
