#pragma once

// What ParameterStatistics and ActivationStatistics share: from the engine's results to the keys of a table.

#include <memory>
#include <spotter/statistics/results.hpp>
#include <string>
#include <utility>
#include <vector>

namespace spotter::detail::extensions {

using Cells = std::vector<std::pair<std::string, Value>>;

/// An axis of names. It is the same object for as long as the names stay, so a reporter need not compare them in each
/// row.
class NameAxis {
 public:
  explicit NameAxis(std::string name) : axis_{std::make_shared<const Axis>(Axis{std::move(name)})} {}

  /// Takes the `name` of each item. Returns whether they differ from the last ones.
  template <class Items>
  bool set(const Items& items) {
    const auto same = [](const auto& item, const std::string& label) { return item.name == label; };
    if (std::equal(items.begin(), items.end(), axis_->labels.begin(), axis_->labels.end(), same)) return false;
    Axis axis{axis_->name};
    for (const auto& item : items) axis.labels.emplace_back(item.name);
    axis_ = std::make_shared<const Axis>(std::move(axis));
    return true;
  }

  [[nodiscard]] const std::shared_ptr<const Axis>& axis() const { return axis_; }

 private:
  std::shared_ptr<const Axis> axis_;
};

/// The columns "GROUP/mean", "GROUP/float16/underflow" and so on.
class Columns {
 public:
  /// Throws ArgumentError for an option out of range: now, and not at the first sample, which may be hours away.
  Columns(std::string group, StatisticsOptions options, std::vector<DType> low_precision);

  [[nodiscard]] const std::string& group() const { return group_; }

  /// What to ask of the engine.
  [[nodiscard]] const StatisticsOptions& options() const { return options_; }
  void set_divisor(double divisor) { options_.divisor = divisor; }

  /// Asks for these too, and does not report them.
  void also_compute(std::initializer_list<Statistic> more) {
    options_.statistics.insert(options_.statistics.end(), more);
  }

  /// `column` gives one statistic of every tensor, with labels.
  void add(const std::function<Value(Statistic)>& column, Cells& cells) const;

 private:
  std::string group_;
  StatisticsOptions options_;
  std::vector<std::pair<std::string, Statistic>> reported_;
  std::vector<DType> low_precision_;
};

/// Computes the value now if that needs no wait, which frees its sources.
inline Value settled(Value value) {
  if (value.ready()) value.wait();
  return value;
}

/// A row of one of several values.
struct Place {
  std::size_t part, row;
};

/// The rows at `places`, one for each label of `axis`.
Value gather_rows(std::vector<Value> parts, std::vector<Place> places, const std::shared_ptr<const Axis>& axis);

/// One number for each label of `axis`.
Value labelled_row(std::vector<Value> numbers, const std::shared_ptr<const Axis>& axis);

}  // namespace spotter::detail::extensions
