#include "tap_totals.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace spotter::detail::extensions {
namespace {

Value sum_of(std::vector<Value> counts) {
  return settled(Value::derive(std::move(counts), {}, DType::float64, [](auto sources, auto sum) {
    sum[0] = 0;
    for (const std::span<const double> source : sources) sum[0] += std::reduce(source.begin(), source.end());
  }));
}

}  // namespace

TapTotals::TapTotals(const Tap& tap, StatisticsRow statistics, const std::optional<Value>& units)
    : rows_{std::move(statistics)} {
  const auto size = static_cast<double>(tap.tensor.size());
  if (units) units_.push_back({*units, size / static_cast<double>(units->shape()[1]), tap.options.loss_scale});
  if (!can_saturate(tap)) return;
  const auto [low, high] = tap.options.activation == Activation::tanh ? std::pair{-0.98, 0.98} : std::pair{0.01, 0.99};
  const TensorView values = tap.tensor.shape().rank() > 0 ? tap.tensor : tap.tensor.reshape({1});
  unsaturated_ = sum_of({count_within(values, low, high, values.shape().rank() - 1)});
  size_ = size;
}

void TapTotals::add(const TapTotals& later) {
  rows_.insert(rows_.end(), later.rows_.begin(), later.rows_.end());
  for (const Units& more : later.units_) {
    const auto alike = std::ranges::find(units_, more.measures.size(), [](auto& own) { return own.measures.size(); });
    alike == units_.end() ? units_.push_back(more) : alike->add(more);
  }
  if (later.size_ > 0) unsaturated_ = sum_of({settled(unsaturated_), later.unsaturated_});
  size_ += later.size_;
}

void TapTotals::Units::add(const Units& later) {
  const auto merge = [lengths = std::array{length, later.length}, factors = std::array{1.0, scale / later.scale}](
                         auto sources, std::span<double> result) {
    const std::size_t count = result.size() / 3;
    for (std::size_t unit = 0; unit < count; ++unit) {
      const double non_finite = sources[0][2 * count + unit] + sources[1][2 * count + unit];
      double absmax = NAN;
      long double squares = 0;
      for (const std::size_t part : {0, 1}) {
        const double finite = lengths[part] - sources[part][2 * count + unit];
        const long double rms = sources[part][count + unit] * factors[part];
        absmax = std::fmax(absmax, sources[part][unit] * factors[part]);
        if (finite > 0) squares += rms * rms * finite;
      }
      result[unit] = absmax;
      result[count + unit] = static_cast<double>(std::sqrt(squares / (lengths[0] + lengths[1] - non_finite)));
      result[2 * count + unit] = non_finite;
    }
  };
  measures = Value::derive({settled(measures), later.measures}, measures.shape(), DType::float64, merge);
  length += later.length;
}

Value TapTotals::units() const {
  std::vector<Value> parts;
  std::int64_t count = 0;
  for (const Units& units : units_) count += parts.emplace_back(units.measures).shape()[1];
  return Value::derive(std::move(parts), {3, count}, DType::float64, [](auto sources, std::span<double> result) {
    for (auto next = result.begin(); const std::size_t row : {0, 1, 2}) {
      for (const auto& part : sources) next = std::copy_n(&part[row * part.size() / 3], part.size() / 3, next);
    }
  });
}

Value TapTotals::saturated() const {
  return Value::derive({unsaturated_}, {}, DType::float64,
                       [size = size_](auto sources, auto share) { share[0] = 1 - sources[0][0] / size; });
}

}  // namespace spotter::detail::extensions
