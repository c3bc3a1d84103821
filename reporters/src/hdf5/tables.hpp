#pragma once

#include <map>
#include <spotter/training/reporter.hpp>
#include <unordered_map>

#include "hdf5/change.hpp"
#include "hdf5/scale.hpp"

namespace spotter::detail::reporters {

/// The layout of a report and the rows that it does not hold yet. It turns rows into changes, and touches no file.
class Tables {
 public:
  /// With `compress`, tables of floats are compressed as those of counts are.
  explicit Tables(bool compress) : compress_{compress} {}

  /// Continues an existing report, without its rows after `iteration`. Returns whether there are any.
  bool continue_from(const hdf5::Handle& file, std::int64_t iteration);

  /// Waits for the values. If one throws or does not fit its key, the others are still added.
  void add(const Row& row);

  /// About the memory that waits for the next batch.
  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_bytes_; }

  /// Appends the changes since the last call.
  void drain_into(Batch& batch);

 private:
  struct Table;

  enum class PathKind : std::uint8_t { column, scale };

  struct Column {
    Table* table;
    std::string path;
    DType dtype;
    bool is_array, constant;
    /// Of its table's scales, by name.
    std::vector<std::string> axes{};
    /// Of one row, when it was last drained. Absent until the dataset exists.
    std::optional<hdf5::Extents> stored{};
    hsize_t stored_rows = 0;
    /// The rows that wait, from `first_row`, each of this shape. A constant keeps its one row.
    hdf5::Extents shape{};
    hsize_t first_row = 0;
    std::vector<double> cells{};
    bool changed = false;
    /// Whether it is a table of counts whose dataset may lack the attribute "_FillValue".
    bool unmarked = false;
  };

  struct StoredScale {
    Scale scale;
    std::optional<std::size_t> stored{};
  };

  struct Table {
    std::string path;
    std::optional<hsize_t> stored_rows{};
    hsize_t rows = 0;
    std::optional<std::int64_t> last_iteration{};
    std::vector<std::int64_t> new_iterations{};
    std::map<std::string, StoredScale, std::less<>> scales{};
    std::vector<Column*> columns{};
  };

  void add(const std::string& key, const Value& value, bool constant, std::int64_t iteration);
  void check_no_clash(const std::string& key, const Value& value) const;
  Column& make_column(const std::string& key, const Shape& shape, const Axes& named, DType dtype, bool constant);
  static hsize_t row_for(Table& table, std::int64_t iteration);
  static void widen(Column& column, const hdf5::Extents& shape);
  void drain(Table& table);
  void drain(Column& column);

  bool compress_;
  std::map<std::string, Table> tables_;
  std::unordered_map<std::string, Column> columns_;
  /// The keys and scales from before a resume, which KeyRegistry has not seen.
  std::map<std::string, PathKind> earlier_;
  std::vector<Change> changes_;
  std::size_t waiting_bytes_ = 0;
};

}  // namespace spotter::detail::reporters
