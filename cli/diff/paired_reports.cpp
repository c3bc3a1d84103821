#include "diff/paired_reports.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "rows.hpp"
#include "support/text.hpp"

namespace spotter::cli {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// Whether the least rounding can change it by any amount, so that its values are only equal or not.
bool is_discrete(const ColumnInfo& info) {
  return info.labels() != Labels::none &&
         is_one_of(info.name(), {"fingerprint", "channel_absmax_index", "channel_rms_index", "zeros", "nonzeros",
                                 "histogram", "exponents", "dead", "saturated", "dead_channels", "best_scale",
                                 "underflow", "overflow", "scaled_underflow"});
}

/// Whether a column's extension sampled before the update. Absent if the report does not say.
std::optional<bool> before_update(const ReportReader& report, const ColumnInfo& info) {
  const ReportColumn* const mark = report.find(fmt::format("{}/before_update", info.source()));
  if (mark == nullptr || !mark->info().is_number()) return std::nullopt;
  return report.read(mark->key, 0, 1).at(0) == 1;
}

Stage stage_of(const ReportReader& report, const ReportColumn& column) {
  const ColumnInfo info = column.info();
  if (column.constant || (info.labels() == Labels::parameters && info.name() == "frozen")) return Stage::setup;
  if (info.group() == TensorGroup::data)
    return before_update(report, info).value_or(true) ? Stage::weights : Stage::updated_weights;
  if (info.group() == TensorGroup::output) return Stage::outputs;
  if (info.group() == TensorGroup::grad)
    return info.labels() == Labels::layers ? Stage::output_gradients : Stage::gradients;
  if (info.group() == TensorGroup::update) return Stage::update;
  if (info.labels() == Labels::parameters) return Stage::optimizer_state;
  // An evaluation sees the updated weights.
  if (!info.is_number() || matches_any({"val*", "eval*", "test*", "*/val[_/i]*", "*/eval*", "*/test*"}, column.key))
    return Stage::other;
  if (column.key.find("loss") != std::string::npos && info.name() != "loss_scale") return Stage::loss;
  return info.table() == "main" || info.name() == "loss_scale" ? Stage::step_numbers : Stage::other;
}

constexpr int rank_of_counts = 0;

int rank_of(const ColumnInfo& info) {
  if (is_one_of(info.name(), {"size", "nans", "posinfs", "neginfs"})) return rank_of_counts;
  if (is_one_of(info.name(), {"l2", "loss"})) return 1;
  return is_discrete(info) ? 3 : 2;
}

/// A mean or a median near 0 is mostly rounding error, so its difference is measured against the tensor's spread.
const ReportColumn* scale_of(const ReportReader& report, const ReportColumn& column) {
  const ColumnInfo info = column.info();
  if (info.labels() == Labels::none || !is_one_of(info.name(), {"mean", "min", "max", "percentiles"})) return nullptr;
  for (const std::string_view name : {"std", "absmax"}) {
    const ReportColumn* const scale = report.find(info.sibling(name));
    if (scale != nullptr && scale->info().is_per_label() && scale->axes[0] == column.axes[0] &&
        scale->iterations.size() == column.iterations.size())
      return scale;
  }
  return nullptr;
}

bool is_absent(double cell) { return std::isnan(cell) && ReportReader::absent(cell); }

/// The rows of a column, read a block at a time.
class Rows {
 public:
  Rows(const ReportReader& report, const ReportColumn& column)
      : report_{&report}, column_{&column}, width_{static_cast<std::size_t>(column.shape.elements())} {}

  std::span<const double> operator[](std::size_t row) {
    constexpr std::size_t cells_at_once = std::size_t{1} << 19;
    // A power of two, so that blocks end where the file's chunks do.
    const std::size_t block = std::bit_floor(std::max<std::size_t>(cells_at_once / width_, 1));
    const std::size_t begin = row - row % block;
    if (std::exchange(begin_, begin) != begin)
      cells_ = report_->read(column_->key, begin, std::min(begin + block, column_->iterations.size()));
    return std::span{cells_}.subspan((row - begin) * width_, width_);
  }

 private:
  const ReportReader* report_;
  const ReportColumn* column_;
  std::size_t width_, begin_ = SIZE_MAX;
  std::vector<double> cells_;
};

/// For each tensor, whether its norm is not always 0, but always a tiny share of the median tensor's.
std::vector<bool> tiny_norms(const ReportReader& report, const ReportColumn& norms) {
  constexpr double tiny = 1e-5;
  std::vector<double> largest_shares(norms.shape[0]);
  for_each_row(report, norms, [&](std::size_t /*row*/, std::span<const double> cells) {
    std::vector<double> positive;
    std::ranges::copy_if(cells, std::back_inserter(positive), [](double norm) { return norm > 0; });
    if (positive.empty()) return;
    const auto median = positive.begin() + (std::ssize(positive) - 1) / 2;
    std::ranges::nth_element(positive, median);
    for (std::size_t index = 0; index < cells.size(); ++index)
      largest_shares[index] = std::fmax(largest_shares[index], cells[index] / *median);
  });
  std::vector<bool> result(largest_shares.size());
  std::transform(largest_shares.begin(), largest_shares.end(), result.begin(),
                 [](double share) { return share > 0 && share < tiny; });
  return result;
}

std::vector<std::string> names_along(const Axis& axis) {
  std::vector<std::string> names = axis.labels;
  for (const double coordinate : axis.coordinates) names.push_back(fmt::format("{} {}", axis.name, coordinate));
  return names;
}

PairedNames pair_along(const Axis& a, const Axis& b, const Renames& renames) {
  return pair_names(names_along(a), names_along(b), a.labels.empty() ? Renames{} : renames);
}

/// Tensors and percentiles are paired by name, but a bin's number means something else among more bins.
bool can_be_paired(const ReportColumn& a, const ReportColumn& b) {
  if (a.constant != b.constant || a.axes.size() != b.axes.size()) return false;
  if (a.axes.empty()) return a.shape == b.shape || (a.info().is_number() && b.info().is_number());
  return a.axes.back()->name != "bin" || a.axes.back()->coordinates == b.axes.back()->coordinates;
}

}  // namespace

std::string PairedColumn::label(std::size_t index) const {
  return a->info().labels() == Labels::none ? "" : a->axes[0]->labels[index];
}

void FirstDifference::note(const PairedColumn& column, const UnequalCell& cell) {
  const bool backwards = column.stage == Stage::output_gradients || column.stage == Stage::gradients;
  const auto place = static_cast<std::int64_t>(cell.label);
  const std::tuple order{cell.iteration, column.stage, backwards ? -place : place, column.rank};
  if (found_ && order >= order_) return;
  order_ = order;
  found_ = {cell.iteration, column.label(cell.label), column.a->key, cell.a, cell.b};
}

PairedReports::PairedReports(const ReportReader& a, const ReportReader& b, DiffOptions options)
    : a_{&a}, b_{&b}, options_{std::move(options)} {
  const auto keys_of = [](const ReportReader& report) {
    std::vector<std::string> keys;
    for (const ReportColumn& column : report.columns()) {
      if (!column.constant || !column.info().name().starts_with("before_update")) keys.push_back(column.key);
    }
    return keys;
  };
  std::vector<std::string> keys_a = keys_of(a);
  std::vector<std::string> keys_b = keys_of(b);
  // A key that both have keeps its name: a layer called "l2" may be renamed, but not the statistic.
  for (const std::string& key : keys_a) {
    if (std::ranges::binary_search(keys_b, key)) columns.push_back({a.find(key), b.find(key), {}, {}});
  }
  std::erase_if(keys_a, [&](const std::string& key) { return b.find(key) != nullptr; });
  std::erase_if(keys_b, [&](const std::string& key) { return a.find(key) != nullptr; });
  const PairedNames rest = pair_names(keys_a, keys_b, options_.renames);
  for (const auto& [in_a, in_b] : rest.both) columns.push_back({a.find(keys_a[in_a]), b.find(keys_b[in_b]), {}, {}});
  for (const std::size_t index : rest.only_a) only_a.keys.insert(keys_a[index]);
  for (const std::size_t index : rest.only_b) only_b.keys.insert(keys_b[index]);

  for (PairedColumn& column : columns) {
    column.stage = stage_of(a, *column.a);
    column.rank = rank_of(column.a->info());
    const std::string reason = reason_to_ignore(*column.a, *column.b);
    if (reason.empty()) note_unpaired(*column.a, *column.b);
    if (!reason.empty()) ignored.emplace(column.a->key, reason);
  }
  std::erase_if(columns, [&](const PairedColumn& column) { return ignored.contains(column.a->key); });
}

bool PairedReports::selects(const std::string& key, const std::string& tensor) const {
  const auto matches = [&](const std::vector<std::string>& patterns) {
    return matches_key(patterns, key) || (!tensor.empty() && matches_any(patterns, tensor));
  };
  return (options_.include.empty() || matches(options_.include)) && !matches(options_.exclude);
}

std::string PairedReports::reason_to_ignore(const ReportColumn& a, const ReportColumn& b) const {
  const ColumnInfo info = a.info();
  if (is_time(a.key)) return "times";
  if (options_.rtol > 0 && is_discrete(info)) return "no tolerance applies";
  if (!can_be_paired(a, b)) return "shapes differ";
  const bool is_total = info.name() == "total_l2";
  const ReportColumn* const norms_a = is_total ? a_->find(info.sibling("l2")) : &a;
  const ReportColumn* const norms_b = is_total ? b_->find(b.info().sibling("l2")) : &b;
  if (norms_a == nullptr || norms_b == nullptr || norms_a->axes.empty() || norms_b->axes.empty()) return {};
  if (norms_a->info().group() == TensorGroup::data) {
    const std::optional<bool> when_a = before_update(*a_, norms_a->info());
    const std::optional<bool> when_b = before_update(*b_, norms_b->info());
    if (when_a && when_b && when_a != when_b) return "one run sampled before the update and one after";
  }
  if (!is_total) return {};
  const PairedNames tensors = pair_along(*norms_a->axes[0], *norms_b->axes[0], options_.renames);
  const bool alike = tensors.only_a.empty() && tensors.only_b.empty() &&
                     std::ranges::all_of(tensors.both, [](const auto& pair) { return pair.first == pair.second; });
  return alike ? "" : "totals over other tensors or in another order";
}

void PairedReports::note_unpaired(const ReportColumn& a, const ReportColumn& b) {
  for (std::size_t dimension = 0; dimension < a.axes.size(); ++dimension) {
    const PairedNames paired = pair_along(*a.axes[dimension], *b.axes[dimension], options_.renames);
    const auto note = [&](const Axis& axis, const std::vector<std::size_t>& places, Unpaired& only) {
      const std::vector<std::string> names = names_along(axis);
      for (const std::size_t place : places) (axis.labels.empty() ? only.keys : only.tensors).insert(names[place]);
    };
    note(*a.axes[dimension], paired.only_a, only_a);
    note(*b.axes[dimension], paired.only_b, only_b);
  }
  const std::string table{a.info().is_array() ? a.key : a.info().table()};
  if (a.constant || only_a.iterations.contains(table)) return;
  std::ranges::set_difference(a.iterations, b.iterations, std::back_inserter(only_a.iterations[table]));
  std::ranges::set_difference(b.iterations, a.iterations, std::back_inserter(only_b.iterations[table]));
}

void PairedReports::find_noise() {
  for (const PairedColumn& column : columns) {
    const ColumnInfo info = column.a->info();
    if (column.stage != Stage::gradients || !info.is(Statistic::l2) || !info.is_per_label()) continue;
    const std::vector<bool> in_a = tiny_norms(*a_, *column.a);
    const std::vector<bool> in_b = tiny_norms(*b_, *column.b);
    for (const auto& [a, b] : pair_along(*column.a->axes[0], *column.b->axes[0], options_.renames).both) {
      if (in_a[a] && in_b[b]) noise.insert(column.label(a));
    }
  }
}

std::vector<PairedReports::CellPair> PairedReports::pair_cells(const PairedColumn& column) const {
  const ReportColumn& a = *column.a;
  const ReportColumn& b = *column.b;
  const bool labelled = a.info().labels() != Labels::none;
  if (!labelled && !selects(a.key, "")) return {};
  std::vector<CellPair> cells{{0, 0, 0}};
  for (std::size_t dimension = 0; dimension < a.axes.size(); ++dimension) {
    const PairedNames paired = pair_along(*a.axes[dimension], *b.axes[dimension], options_.renames);
    for (const CellPair& outer : std::exchange(cells, {})) {
      for (const auto& [in_a, in_b] : paired.both) {
        CellPair cell{outer.a * a.shape[dimension] + in_a, outer.b * b.shape[dimension] + in_b, outer.label,
                      outer.is_noise};
        if (labelled && dimension == 0) {
          if (!selects(a.key, a.axes[0]->labels[in_a])) continue;
          cell.label = in_a;
          cell.is_noise = column.rank != rank_of_counts && noise.contains(a.axes[0]->labels[in_a]);
        }
        cells.push_back(cell);
      }
    }
  }
  return cells;
}

PairedReports::Counts PairedReports::walk(const PairedColumn& column,
                                          const std::function<void(const UnequalCell&)>& visit,
                                          std::int64_t last) const {
  const ReportColumn& a = *column.a;
  const ReportColumn& b = *column.b;
  const std::vector<CellPair> cells = pair_cells(column);
  // An array has no axes, and is paired as one run of elements.
  const std::int64_t run = a.axes.empty() ? a.shape.elements() : 1;
  if (cells.empty() || run == 0) return {};
  const bool discrete = is_discrete(a.info());
  Rows rows_a{*a_, a};
  Rows rows_b{*b_, b};
  std::optional<Rows> scales;
  if (const ReportColumn* const scale = scale_of(*a_, a)) scales.emplace(*a_, *scale);

  Counts counts;
  for (std::size_t row = 0; row < a.iterations.size(); ++row) {
    const std::int64_t iteration = std::max(a.iterations[row], a.constant ? b.iterations[0] : INT64_MIN);
    if (iteration > last) break;
    const auto partner = a.constant ? b.iterations.begin() : std::ranges::lower_bound(b.iterations, iteration);
    if (partner == b.iterations.end() || *partner > iteration) continue;
    const std::span<const double> row_a = rows_a[row];
    const std::span<const double> row_b = rows_b[partner - b.iterations.begin()];
    // Where both runs sampled gradients, a parameter that has one in only one of them has been cut off or frozen.
    const bool gaps_differ = column.stage == Stage::gradients && a.info().is(Statistic::l2) &&
                             !std::ranges::all_of(row_a, is_absent) && !std::ranges::all_of(row_b, is_absent);
    for (const CellPair& cell : cells) {
      for (std::int64_t offset = 0; offset < run; ++offset) {
        const double x = row_a[cell.a + offset];
        const double y = row_b[cell.b + offset];
        if (is_absent(x) || is_absent(y)) {
          if (is_absent(x) && is_absent(y)) continue;
          ++(is_absent(y) ? counts.only_a : counts.only_b);
          if (gaps_differ) visit({iteration, cell.label, x, y, HUGE_VAL});
          continue;
        }
        ++counts.both;
        if (x == y || (std::isnan(x) && std::isnan(y))) continue;
        const double scale = std::fmax(std::max(std::abs(x), std::abs(y)), scales ? (*scales)[row][cell.label] : 0);
        const double gap = std::isfinite(x) && std::isfinite(y) ? std::abs(x - y) / scale : HUGE_VAL;
        visit({iteration, cell.label, x, y, discrete || cell.is_noise ? 0 : gap});
      }
    }
  }
  return counts;
}

std::optional<Difference> first_difference(const ReportReader& a, const ReportReader& b) {
  const PairedReports reports{a, b, {}};
  FirstDifference first;
  for (const PairedColumn& column : reports.columns) {
    reports.walk(
        column, [&](const UnequalCell& cell) { first.note(column, cell); },
        first.found() ? first.found()->iteration : INT64_MAX);
  }
  return first.found();
}

}  // namespace spotter::cli
