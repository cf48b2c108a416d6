#include "worker/executor/scenarios/container_formats.h"

#include <algorithm>
#include <cmath>

#include "worker/executor/base/dtypes.h"

namespace torchcts {
namespace {

using Numbers = std::vector<double>;

template <class Function>
Numbers Tabulate(int count, Function number) {
  Numbers numbers(count);
  for (int code = 0; code < count; ++code) numbers[code] = number(code);
  return numbers;
}

Numbers Counting(int count, int first) {
  return Tabulate(count, [=](int code) { return first + code; });
}

Numbers SignedBytes(double unit) {
  return Tabulate(256, [=](int code) { return (code < 128 ? code : code - 256) * unit; });
}

// Which codes of a small float are no numbers.
enum Specials { kAllFinite, kLastIsNan, kAsIeee, kNegativeZeroIsNan };

Numbers SmallFloats(int exponent_bits, int fraction_bits, int bias, Specials specials) {
  const int half = 1 << (exponent_bits + fraction_bits);
  return Tabulate(2 * half, [=](int code) {
    const int exponent = code % half >> fraction_bits;
    const int fraction = code % (1 << fraction_bits);
    double size = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                             std::max(exponent, 1) - bias - fraction_bits);
    if (specials == kAsIeee && exponent == (1 << exponent_bits) - 1)
      size = fraction == 0 ? kInfinity : kNan;
    if (specials == kLastIsNan && code % half == half - 1) size = kNan;
    if (specials == kNegativeZeroIsNan && code == half) size = kNan;
    return code < half ? size : -size;
  });
}

const Numbers& E4M3() {
  static const Numbers numbers = SmallFloats(4, 3, 7, kLastIsNan);
  return numbers;
}

double Largest(const Numbers& numbers) {
  double largest = 0;
  for (const double x : numbers) largest = std::isfinite(x) ? std::max(largest, x) : largest;
  return largest;
}

uint8_t NearestCode(const Numbers& numbers, double value) {
  const auto distance = [&](double x) { return std::isnan(x) ? kInfinity : std::abs(x - value); };
  return static_cast<uint8_t>(std::ranges::min_element(numbers, {}, distance) - numbers.begin());
}

double Single(double x) { return static_cast<float>(x); }

double LargestSize(std::span<const double> values) {
  const auto [low, high] = std::ranges::minmax(values);
  return std::max(-low, high);
}

void AddScale(const ContainerFormat& format, std::span<const double> block, Container& container) {
  const double top = Largest(format.numbers);
  double scale = Single(LargestSize(block) / top);
  if (format.scale == ContainerFormat::kWithZero) {
    const auto [low, high] = std::ranges::minmax(block);
    scale = Single((high - low) / top);
    container.zero_points.push_back(std::round(-low / scale));
  } else if (format.scale == ContainerFormat::kE8M0) {
    const int exponent = std::ilogb(LargestSize(block)) - std::ilogb(top);
    container.scale_codes.push_back(static_cast<uint8_t>(exponent + 127));
    scale = std::ldexp(1, exponent);
  } else if (format.scale == ContainerFormat::kE4M3Scaled) {
    container.scale_codes.push_back(NearestCode(E4M3(), scale / container.tensor_scale));
    scale = Single(E4M3()[container.scale_codes.back()] * container.tensor_scale);
  }
  container.scales.push_back(scale);
}

double OfBlock(const std::vector<double>& each, size_t block, double otherwise) {
  return each.empty() ? otherwise : each[block];
}

}  // namespace

const std::vector<ContainerFormat>& ContainerFormats() {
  using enum ContainerFormat::Scale;
  static const Numbers e2m1 = SmallFloats(2, 1, 1, kAllFinite);
  static const Numbers e3m2 = SmallFloats(3, 2, 3, kAllFinite);
  static const Numbers e2m3 = SmallFloats(2, 3, 1, kAllFinite);
  static const Numbers e5m2 = SmallFloats(5, 2, 15, kAsIeee);
  // clang-format off
  static const Numbers nf4 = {
      -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
      -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
      0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
      0.7229568362236023, 1};
  static const Numbers af4 = {
      1, 0.72424863, 0.55496234, 0.42563882, 0.31675666, 0.21961274, 0.12934483, 0.04273164, 0,
      -0.04934812, -0.14982478, -0.25607552, -0.3736951, -0.51243739, -0.69441008, -1};
  // clang-format on
  static const Numbers bnb = Tabulate(16, [](int code) {
    constexpr double kTwelfths[] = {0, 0.0625, 8, 12, 4, 6, 2, 3};
    return kTwelfths[code % 8] / (code < 8 ? 12 : -12);
  });
  static const Numbers powers =
      Tabulate(256, [](int code) { return code == 255 ? kNan : std::ldexp(1, code - 127); });
  static const std::vector<ContainerFormat> formats = {
      {"int2_ternary", 2, Counting(3, -1), kFloat, 128, true},
      {"int4_symmetric", 4, Counting(16, -8), kFloat, 128},
      {"int4_asymmetric", 4, Counting(16, 0), kWithZero, 128},
      {"uint4", 4, Counting(16, 0), kFloat, 128},
      {"nf4", 4, nf4, kFloat, 64},
      {"fp4_e2m1", 4, e2m1, kFloat, 32, true},
      {"fp4_bnb", 4, bnb, kFloat, 64},
      {"af4", 4, af4, kFloat, 64},
      {"mxfp4", 4, e2m1, kE8M0, 32, true},
      {"nvfp4", 4, e2m1, kE4M3Scaled, 16, true},
      {"fp6_e3m2", 6, e3m2, kFloat, 128},
      {"fp6_e2m3", 6, e2m3, kFloat, 128},
      {"mxfp6_e3m2", 6, e3m2, kE8M0, 32},
      {"mxfp6_e2m3", 6, e2m3, kE8M0, 32},
      {"fp8_e4m3fn", 8, E4M3(), kFloat, 128},
      {"fp8_e5m2", 8, e5m2, kFloat, 128},
      {"fp8_e4m3fnuz", 8, SmallFloats(4, 3, 8, kNegativeZeroIsNan), kFloat, 128},
      {"fp8_e5m2fnuz", 8, SmallFloats(5, 2, 16, kNegativeZeroIsNan), kFloat, 128},
      {"int8_symmetric", 8, SignedBytes(1), kFloat, 128},
      {"int8_asymmetric", 8, Counting(256, 0), kWithZero, 128},
      {"uint8", 8, Counting(256, 0), kFloat, 128},
      {"e8m0fnu", 8, powers, kNone, 128},
      {"mxfp8_e4m3", 8, E4M3(), kE8M0, 32},
      {"mxfp8_e5m2", 8, e5m2, kE8M0, 32},
      {"mxint8", 8, SignedBytes(0x1p-6), kE8M0, 32},
  };
  return formats;
}

Container Quantize(const ContainerFormat& format, std::span<const double> values) {
  Container container;
  if (format.scale == ContainerFormat::kE4M3Scaled) {
    container.tensor_scale =
        Single(LargestSize(values) / Largest(format.numbers) / Largest(E4M3()));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t block = i / format.block;
    if (i % format.block == 0 && format.scale != ContainerFormat::kNone)
      AddScale(format, values.subspan(i, format.block), container);
    container.codes.push_back(
        NearestCode(format.numbers, values[i] / OfBlock(container.scales, block, 1) +
                                        OfBlock(container.zero_points, block, 0)));
  }
  return container;
}

std::vector<double> Dequantize(const ContainerFormat& format, const Container& container) {
  return Tabulate(static_cast<int>(container.codes.size()), [&](int i) {
    const size_t block = i / format.block;
    return (format.numbers[container.codes[i]] - OfBlock(container.zero_points, block, 0)) *
           OfBlock(container.scales, block, 1);
  });
}

std::vector<uint8_t> PackCodes(const ContainerFormat& format, std::span<const uint8_t> codes) {
  std::vector<uint8_t> bytes(codes.size() * format.bits / 8);
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    const size_t from = bit % format.bits;
    const int value =
        codes[bit / format.bits] >> (format.low_first ? from : format.bits - 1 - from);
    bytes[bit / 8] |= (value & 1) << (format.low_first ? bit % 8 : 7 - bit % 8);
  }
  return bytes;
}

}  // namespace torchcts
