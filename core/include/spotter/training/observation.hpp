#pragma once

#include <optional>
#include <spotter/runtime/value.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spotter {

namespace detail::training {
class KeyRegistry;
}

/// How a reported value is averaged and stored.
struct ReportOptions {
  /// The value's weight in means over a window, micro-batches or ranks, such as the tokens in its batch.
  double weight = 1;
  /// The value does not change with the iteration (a parameter's size), so a report stores it once.
  bool constant = false;
  /// The number is a count: with several ranks, a step's are added up and not averaged.
  bool summed = false;
  /// For a key that is reported several times in a step, as once for each micro-batch. True keeps the weighted mean, or
  /// the sum if `summed`, in float64. False keeps the last value. So does the default, but with a notice.
  std::optional<bool> accumulate{};
};

/// What one step reported, by full key such as "main/loss", in the order of first reporting.
class SPOTTER_API Observation {
 public:
  /// One reported value.
  struct Entry {
    /// In full, such as "main/loss".
    std::string key;
    /// It may still be on its way from a GPU.
    Value value;
    /// As they were given with the value.
    ReportOptions options;
  };

  /// Stores a value; the last one under a key wins, unless it accumulates. A key without a slash goes under "main".
  /// Throws ArgumentError for a key with an empty, "." or ".." part, a NUL or invalid UTF-8.
  void set(std::string_view key, Value value, ReportOptions options = {});

  /// Null if the key, read as set() reads it, was not reported. Valid until the next change.
  [[nodiscard]] const Entry* find(std::string_view key) const;

  /// Whether nothing has been reported.
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// Iterates over the entries, in the order of first reporting. Valid until the next change.
  [[nodiscard]] auto begin() const { return entries_.begin(); }
  /// One past the last entry.
  [[nodiscard]] auto end() const { return entries_.end(); }
  /// Removes every entry.
  void clear() { entries_.clear(); }

 private:
  friend class detail::training::KeyRegistry;

  std::vector<Entry> entries_;
};

}  // namespace spotter
