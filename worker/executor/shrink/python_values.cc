#include "worker/executor/shrink/python_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

constexpr int64_t kLongestPeriod = 12;
constexpr size_t kMostExceptions = 4;
// A line of that many is ugly, and still better than a script that does not fail.
constexpr int64_t kMostWrittenValues = 400;

// The shortest that gives the same number in `dtype`.
std::string PythonReal(double value, Dtype dtype) {
  if (std::isnan(value)) return "torch.nan";
  if (std::isinf(value)) return value > 0 ? "torch.inf" : "-torch.inf";
  constexpr int kMostFloatDigits = 9;
  for (int digits = 1; digits <= kMostFloatDigits && dtype != Dtype::Double; ++digits) {
    char text[32];
    std::snprintf(text, sizeof text, "%.*g", digits, value);
    const double shorter = std::strtod(text, nullptr);
    if (Widened(TensorOf({shorter}).to(dtype)).item<double>() != value) continue;
    value = shorter;
    break;
  }
  const std::string text = NumberText(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string PythonNumber(const at::Scalar& number, Dtype dtype) {
  if (number.isBoolean()) return number.toBool() ? "True" : "False";
  if (number.isFloatingPoint()) return PythonReal(number.toDouble(), dtype);
  if (!number.isComplex())
    return number.toDouble() < 0 ? Cat(number.toLong()) : Cat(number.toUInt64());
  const c10::complex<double> z = number.toComplexDouble();
  const Dtype real = c10::toRealValueType(dtype);
  return Cat("complex(", PythonReal(z.real(), real), ", ", PythonReal(z.imag(), real), ')');
}

std::string Nested(const at::Tensor& values) {
  if (values.dim() == 0) return PythonNumber(values.item(), values.scalar_type());
  std::string text;
  for (int64_t i = 0; i < values.size(0); ++i) text += Cat(i > 0 ? ", " : "", Nested(values[i]));
  return Cat('[', text, ']');
}

// Left out where Python would choose it.
std::string DtypeArgument(Dtype dtype) {
  const bool implied = dtype == Dtype::Float || dtype == Dtype::Long || dtype == Dtype::Bool;
  return implied ? "" : Cat(", dtype=torch.", DtypeName(dtype));
}

std::string Literal(const at::Tensor& values) {
  return Cat("torch.tensor(", Nested(values), DtypeArgument(values.scalar_type()), ')');
}

std::string Bare(c10::IntArrayRef numbers) {
  const std::string text = ListText(numbers);
  return numbers.empty() ? "()" : text.substr(1, text.size() - 2);
}

// The places that differ from the first `period` values, repeated. It stops once they are too many.
std::vector<int64_t> Exceptions(const at::Tensor& flat, int64_t period) {
  const char* bytes = static_cast<const char*>(flat.const_data_ptr());
  const size_t width = flat.itemsize();
  std::vector<int64_t> places;
  for (int64_t i = period; i < flat.numel() && places.size() <= kMostExceptions; ++i) {
    if (std::memcmp(bytes + i * width, bytes + i % period * width, width) != 0) places.push_back(i);
  }
  return places;
}

std::string Periodic(const at::Tensor& flat, int64_t period) {
  const int64_t count = flat.numel();
  if (period == 1) {
    return Cat("torch.full([", count, "], ", Nested(flat[0]), DtypeArgument(flat.scalar_type()),
               ')');
  }
  return Cat(Literal(flat.narrow(0, 0, period)), ".repeat(", (count + period - 1) / period, ')',
             count % period == 0 ? "" : Cat("[:", count, ']'));
}

std::string LongVector(const at::Tensor& flat, bool& exact) {
  for (int64_t period = 1; period <= kLongestPeriod; ++period) {
    const std::vector<int64_t> places = Exceptions(flat, period);
    if (places.empty()) return Periodic(flat, period);
    if (places.size() > kMostExceptions) continue;
    std::string values;
    for (const int64_t i : places) values += Cat(values.empty() ? "" : ", ", Nested(flat[i]));
    return Cat(Periodic(flat, period), ".index_put([torch.tensor(", ListText(places),
               ")], torch.tensor([", values, ']', DtypeArgument(flat.scalar_type()), "))");
  }
  if (flat.scalar_type() == Dtype::Long || flat.scalar_type() == Dtype::Int) {
    const auto first = flat[0].item<int64_t>();
    const at::Tensor steps = flat.to(at::kDouble).diff();
    const auto step = steps[0].item<double>();
    if (steps.eq(step).all().item<bool>() && std::abs(step) < 1e6 && step != 0) {
      const auto by = static_cast<int64_t>(step);
      return Cat("torch.arange(", first, ", ", first + by * flat.numel(), ", ", by,
                 DtypeArgument(flat.scalar_type()), ')');
    }
  }
  if (flat.numel() <= kMostWrittenValues) return Literal(flat);
  exact = false;
  return Periodic(flat, kLongestPeriod - 1);
}

}  // namespace

std::string PythonEscaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c >= ' ' && c <= '~' ? c : '?';
  }
  return escaped;
}

std::string PythonNumbers(const at::Tensor& values) {
  const std::string text = Nested(values);
  return text.substr(1, text.size() - 2);
}

std::string PythonTensor(const at::Tensor& values, bool& exact) {
  if (values.numel() == 0)
    return Cat("torch.empty(", ListText(values.sizes()), ", dtype=torch.",
               DtypeName(values.scalar_type()), ')');
  constexpr int64_t kMostNestedAxes = 3;
  const bool is_short = values.numel() <= kMostListedValues;
  if (is_short && values.dim() <= kMostNestedAxes) return Literal(values);
  const at::Tensor flat = values.view({-1});
  return Cat(is_short ? Literal(flat) : LongVector(flat, exact),
             values.dim() == 1 ? "" : Cat(".view(", Bare(values.sizes()), ')'));
}

std::string PythonView(const Operand& operand, int64_t length) {
  const c10::IntArrayRef sizes = operand.values.sizes();
  const Layout& layout = *operand.layout;
  const std::optional<Nesting> nesting = NestingOf(sizes, layout, length);
  if (!nesting) {
    return Cat(".as_strided(", ListText(sizes), ", ", ListText(layout.strides), ", ", layout.offset,
               ')');
  }
  const int64_t end = layout.offset + Span(sizes, layout);
  const int64_t step = nesting->padded.back();
  std::string text;
  if (layout.offset > 0 || end < length || step > 1) {
    text = Cat('[', layout.offset > 0 ? Cat(layout.offset) : "", ':', end < length ? Cat(end) : "",
               step > 1 ? Cat(':', step) : "", ']');
  }
  const size_t rank = nesting->axes.size();
  const c10::IntArrayRef padded = c10::IntArrayRef(nesting->padded).slice(0, rank);
  const c10::IntArrayRef order = c10::IntArrayRef(nesting->order).slice(0, rank);
  std::string slices;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t wanted = sizes[nesting->axes[i]];
    slices += Cat(i > 0 ? ", :" : ":", padded[i] == wanted ? "" : Cat(wanted));
  }
  const bool has_gaps = slices.find_first_of("123456789") != std::string::npos;
  const bool permuted = !std::ranges::is_sorted(order);
  const bool in_steps = rank > 1 && (has_gaps || permuted);
  if (in_steps) text += Cat(".view(", Bare(padded), ')');
  if (has_gaps) text += Cat('[', slices, ']');
  if (permuted) text += rank == 2 ? ".t()" : Cat(".permute(", Bare(order), ')');
  if (nesting->distinct.size() != (in_steps ? rank : 1))
    text += Cat(".view(", Bare(nesting->distinct), ')');
  return sizes == c10::IntArrayRef(nesting->distinct) ? text
                                                      : Cat(text, ".expand(", Bare(sizes), ')');
}

std::string PythonArgument(const Param& param, const c10::IValue& value) {
  // In the order of c10::MemoryFormat.
  constexpr const char* kFormats[] = {"contiguous_format", "preserve_format", "channels_last",
                                      "channels_last_3d"};
  if (value.isNone()) return "None";
  if (param.kind == Param::kMemoryFormat) return Cat("torch.", kFormats[value.toInt()]);
  if (param.kind == Param::kDtype || param.kind == Param::kLayout)
    return "torch." + DescribeValue(param, value);
  if (value.isString()) return Cat('"', PythonEscaped(value.toStringRef()), '"');
  if (!value.isList()) {
    return PythonNumber(value.toScalar(),
                        value.isComplexDouble() ? Dtype::ComplexDouble : Dtype::Double);
  }
  std::string text;
  for (const c10::IValue& item : value.toListRef())
    text += Cat(text.empty() ? "" : ", ", PythonArgument(param, item));
  return Cat('[', text, ']');
}

}  // namespace torchcts
