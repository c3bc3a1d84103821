#pragma once

#include <map>
#include <spotter/training/column.hpp>
#include <spotter/training/reporter.hpp>
#include <spotter/training/summary.hpp>

namespace spotter::detail::reporters {

/// The means of reported numbers over each window of training, for the reporters that show one line for each.
class Window {
 public:
  struct Line {
    Progress progress;
    /// Only of the keys that the window had.
    std::map<std::string, double> means;
  };

  /// A shell pattern takes the single numbers that it matches, and no keys at all take every one. Throws ArgumentError
  /// for a period of zero.
  Window(std::optional<Interval> period, const std::vector<std::string>& keys);

  void open(const RunDescription& run);

  /// The line of the window that the row ends, if it does. A row before training is a window of its own. Throws
  /// ArgumentError if a key that was asked for is not a single number.
  std::optional<Line> add(const Row& row);

  /// The line of the rows since the last one, if there are any.
  std::optional<Line> finish();

  void serialize(const Serializer& fields);

 private:
  std::optional<Interval> period_;
  std::vector<std::string> patterns_;
  /// The same in full, for those that name one key.
  std::vector<std::string> keys_;
  std::map<std::string, Summary> summaries_;
  Progress progress_;
  bool has_rows_ = false;
};

}  // namespace spotter::detail::reporters
