// The formats of packed weights, by their public definitions. docs/containers.md has the table.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace torchcts {

struct ContainerFormat {
  enum Scale {
    kNone,
    kFloat,      // A float32 for each block.
    kWithZero,   // That, and a zero point.
    kE8M0,       // A power of two for each block, as a byte: OCP's MX formats.
    kE4M3Scaled  // An E4M3 byte for each block, and one float32 for all: NVFP4.
  };

  const char* name;
  int bits;
  // What each code stands for. Codes beyond it are not used.
  std::vector<double> numbers;
  Scale scale;
  int block;
  // Whether the first code takes the lowest bits of its byte.
  bool low_first = false;
};

const std::vector<ContainerFormat>& ContainerFormats();

struct Container {
  std::vector<uint8_t> codes;
  // For each block, what its numbers are multiplied by.
  std::vector<double> scales;
  std::vector<double> zero_points;
  // How kE8M0 and kE4M3Scaled store their scales.
  std::vector<uint8_t> scale_codes;
  double tensor_scale = 1;
};

// To the nearest code. The count of `values` is a multiple of the block.
Container Quantize(const ContainerFormat& format, std::span<const double> values);
std::vector<double> Dequantize(const ContainerFormat& format, const Container& container);

std::vector<uint8_t> PackCodes(const ContainerFormat& format, std::span<const uint8_t> codes);

}  // namespace torchcts
