#include "statistics/finish.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace spotter {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// From the nearer end, as NumPy does, which keeps the result between the two.
double between(double low, double high, double share) {
  if (std::isinf(high - low)) return 2 * between(low / 2, high / 2, share);
  return share < 0.5 ? low + (high - low) * share : high - (high - low) * (1 - share);
}

double interpolate(const Ranks& ranks, double low, double high, Interpolation method) {
  const double share = ranks.position - static_cast<double>(ranks.lower);
  if (share == 0) return low;
  switch (method) {
    case Interpolation::lower:
      return low;
    case Interpolation::higher:
      return high;
    case Interpolation::nearest:
      return share < 0.5 || (share == 0.5 && ranks.lower % 2 == 0) ? low : high;
    case Interpolation::midpoint:
      return between(low, high, 0.5);
    case Interpolation::linear:
      break;
  }
  return between(low, high, share);
}

/// A statistic that is one number in the tensor's own unit, over `finite` values, of which there is at least one.
double measure(Statistic statistic, const RecordHead& head, double finite) {
  const bool constant = head.min == head.max;
  switch (statistic) {
    case Statistic::min:
      return head.min;
    case Statistic::max:
      return head.max;
    case Statistic::absmax:
      return std::max(-head.min, head.max);
    case Statistic::mean:
      return std::clamp((head.shift + head.sum / finite) / head.scale, head.min, head.max);
    case Statistic::std:
      return constant ? 0 : std::sqrt(std::max(head.squares - head.sum * head.sum / finite, 0.0) / finite) / head.scale;
    case Statistic::l1:
      return head.magnitudes / head.scale;
    default:
      return std::sqrt(head.squares + head.shift * (2 * head.sum + finite * head.shift)) / head.scale;
  }
}

double count(Statistic statistic, const RecordHead& head, double size, double finite) {
  switch (statistic) {
    case Statistic::size:
      return size;
    case Statistic::nans:
      return head.nans;
    case Statistic::posinfs:
      return head.posinfs;
    case Statistic::neginfs:
      return head.neginfs;
    case Statistic::zeros:
      return head.zeros;
    default:
      return finite - head.zeros;
  }
}

}  // namespace

int length_of(Statistic statistic, const StatisticsOptions& options) {
  if (statistic == Statistic::percentiles) return static_cast<int>(options.percentiles.size());
  if (statistic == Statistic::histogram) return options.bins;
  return statistic == Statistic::exponents ? exponent_classes : 0;
}

bool is_count(Statistic statistic) { return statistic <= Statistic::nonzeros || statistic >= Statistic::histogram; }

void finish(Statistic statistic, const double* record, std::int64_t size, const Request& request,
            const StatisticsOptions& options, std::span<double> result) {
  RecordHead head{};
  std::memcpy(&head, record, sizeof head);
  const double finite = static_cast<double>(size) - head.nans - head.posinfs - head.neginfs;
  const RecordLayout layout = request.layout();
  // Adding zero turns -0 into +0.
  const auto in_users_unit = [&](double value) { return value / options.divisor + 0.0; };

  if (statistic <= Statistic::nonzeros) {
    result[0] = count(statistic, head, static_cast<double>(size), finite);
  } else if (finite == 0) {
    const bool is_sum = is_count(statistic) || statistic == Statistic::l1 || statistic == Statistic::l2;
    std::fill(result.begin(), result.end(), is_sum ? 0 : not_a_number);
  } else if (is_count(statistic)) {
    const int start = statistic == Statistic::histogram ? layout.histogram() : layout.exponents();
    std::copy_n(record + start, result.size(), result.begin());
  } else if (statistic == Statistic::percentiles) {
    for (std::size_t index = 0; index < result.size(); ++index) {
      const auto& fractions = request.fractions;
      const auto fraction = std::lower_bound(fractions.begin(), fractions.end(), options.percentiles[index] / 100);
      const double* const pair = record + RecordLayout::order() + 2 * (fraction - fractions.begin());
      const Ranks ranks{*fraction, static_cast<std::int64_t>(finite)};
      result[index] = in_users_unit(interpolate(ranks, pair[0], pair[1], options.interpolation));
    }
  } else {
    result[0] = in_users_unit(measure(statistic, head, finite));
  }
}

}  // namespace spotter
