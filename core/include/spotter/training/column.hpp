#pragma once

// What a key means in a report. The writer, the reader, the health rules and the viewers all ask here.

#include <cstdint>
#include <optional>
#include <spotter/statistics/options.hpp>
#include <spotter/training/observation.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace spotter {

/// A key in full: "loss" gives "main/loss". Throws ArgumentError for a key that no report can hold.
SPOTTER_API std::string full_key(std::string_view key);

/// Whether a full key matches one of the shell patterns. As wherever a key is given, they may leave out "main/".
SPOTTER_API bool matches_key(const std::vector<std::string>& patterns, const std::string& key);

/// What the labels along a column's first axis name.
enum class Labels : std::uint8_t { none, parameters, layers, other };

/// Which tensor of a parameter or a layer was measured.
enum class TensorGroup : std::uint8_t { data, grad, update, output };

/// The enumerator's name, which is also its part of a key.
SPOTTER_API std::string_view name_of(TensorGroup group);

/// The parts of a full key, and the kind of values under it. "parameters/grad/l2" is in the table "parameters", has
/// the group `grad` and the name "l2". It borrows the key, and the views that it returns are of that.
class SPOTTER_API ColumnInfo {
 public:
  /// From a full key, and the shape and the axes of one row's value.
  ColumnInfo(std::string_view key, const Shape& shape, const Axes& axes);
  /// From a reported value. The entry must outlive this object.
  explicit ColumnInfo(const Observation::Entry& entry)
      : ColumnInfo{entry.key, entry.value.shape(), entry.value.axes()} {}

  /// The first part. The columns of a table share their iterations and axes.
  [[nodiscard]] std::string_view table() const { return key_.substr(0, key_.find('/')); }

  /// The last part.
  [[nodiscard]] std::string_view name() const { return key_.substr(key_.rfind('/') + 1); }

  /// The part before the name, if the column has labels and that part names a group.
  [[nodiscard]] std::optional<TensorGroup> group() const { return group_; }

  /// What comes before the group, or without one before the name: as a rule, the name of the extension that reported.
  [[nodiscard]] std::string_view source() const;

  /// The key with another name, such as "parameters/grad/min" for "min".
  [[nodiscard]] std::string sibling(std::string_view name) const;

  /// Whether name() is that of this statistic.
  [[nodiscard]] bool is(Statistic statistic) const { return name() == name_of(statistic); }
  /// What the first axis runs over; `none` if it has no labels.
  [[nodiscard]] Labels labels() const { return labels_; }

  /// One number in each row, without axes.
  [[nodiscard]] bool is_number() const { return is_number_; }

  /// Dimensions without axes, such as an image's. An array of one element is also a number.
  [[nodiscard]] bool is_array() const { return is_array_; }

  /// One number for each label in each row.
  [[nodiscard]] bool is_per_label() const { return labels_ != Labels::none && rank_ == 1; }

 private:
  std::string_view key_;
  std::size_t rank_;
  bool is_number_, is_array_;
  Labels labels_ = Labels::none;
  std::optional<TensorGroup> group_;
};

}  // namespace spotter
