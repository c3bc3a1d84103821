#include "standouts.hpp"

#include <map>
#include <numeric>

#include "support/text.hpp"
#include "tensor_names.hpp"

namespace spotter::cli {
namespace {

// The ratios to the median that stand out. Tensors of different kinds differ more than the blocks of one kind.
constexpr double far_in_family = 5, far_in_table = 30;
constexpr std::size_t min_peers = 3;

/// Above any ratio of two doubles, and below NaN and Inf.
constexpr double distance_of_zero = 1e4;

/// NaN if fewer than `min_peers` are finite.
double median_of(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  std::ranges::sort(values);
  return values.size() < min_peers ? NAN : std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

/// Of each cell over the latest rows, as one step alone is noisy. NaN for a cell without a value there.
std::vector<double> recent_mean(const Quantity& column) {
  const std::size_t rows = column.iterations.size();
  const std::vector<double> cells = column.read(rows - std::min(rows, standout_samples), rows);
  std::vector<double> means(column.shape.elements()), counts(means.size());
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    if (is_absent(cells[cell])) continue;
    means[cell % means.size()] += cells[cell];
    ++counts[cell % means.size()];
  }
  std::ranges::transform(means, counts, means.begin(), std::divides{});
  return means;
}

}  // namespace

std::vector<Standout> find_standouts(const std::vector<const Quantity*>& columns) {
  const std::vector<Family> families = families_of(columns.front()->axes[0]->labels);
  std::map<std::size_t, Standout> found;
  const auto note = [&](const Standout& standout) {
    Standout& kept = found.emplace(standout.row, standout).first->second;
    if (standout.distance > kept.distance) kept = standout;
  };
  for (const Quantity* column : columns) {
    const ColumnInfo info = column->info();
    const bool counts = info.name() == "non_finite";
    if (!counts && info.name() != (info.group() == TensorGroup::update ? "ratio" : "rms") &&
        (info.group() != TensorGroup::output || !info.is(Statistic::absmax))) {
      continue;
    }
    const std::string key = printable(column->key);
    const std::vector<double> values = counts ? latest(*column) : recent_mean(*column);
    // Weights of different kinds, such as a matrix and a norm's gain, are not meant to be of one size.
    const double overall = info.group() == TensorGroup::data ? NAN : median_of(values);
    for (const Family& family : families) {
      std::vector<double> peers(family.members.size());
      std::ranges::transform(family.members, peers.begin(), [&](std::size_t row) { return values[row]; });
      const bool alone = std::isnan(median_of(peers));
      const double median = alone ? overall : median_of(peers);
      for (const std::size_t row : family.members) {
        const double value = values[row];
        if (counts && value > 0) note({row, INFINITY, fmt::format("{} is {:.0f}", key, value)});
        const double distance = value == 0 ? distance_of_zero : std::abs(std::log(value / median));
        if (counts || !(median > 0) || !(distance > std::log(alone ? far_in_table : far_in_family))) continue;
        note({row, distance,
              fmt::format("{} is {:.3g}, and the median of {} is {:.3g}", key, value,
                          alone ? "all" : printable(family.name), median)});
      }
    }
  }
  std::vector<Standout> all;
  all.reserve(found.size());
  for (const auto& [row, standout] : found) all.push_back(standout);
  std::ranges::stable_sort(all, std::greater{}, &Standout::distance);
  return all;
}

}  // namespace spotter::cli
