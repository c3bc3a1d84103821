#include "hdf5/tables.hpp"

#include <cmath>
#include <numeric>
#include <spotter/runtime/error.hpp>
#include <utility>

#include "format.hpp"
#include "hdf5/chunks.hpp"
#include "reader/catalogue.hpp"
#include "support/clock_keys.hpp"
#include "support/text.hpp"

namespace spotter::detail::reporters {
namespace {

using hdf5::Extents;
using Role = NewDataset::Role;

/// Doubles for all but counts. An array keeps its own type if HDF5 has it.
DType stored_type(DType dtype, bool array, bool has_axes) {
  if (!array) return has_axes && dtype == DType::int64 ? DType::int64 : DType::float64;
  return dtype > DType::float64 && dtype < DType::int8 ? DType::float32 : dtype;
}

/// Puts row-major `values` at their places in a row of another shape.
void scatter(const double*& values, std::span<const std::vector<std::size_t>* const> places,
             std::span<const hsize_t> shape, double* row, std::size_t offset) {
  for (const std::size_t place : *places.front()) {
    const std::size_t within = offset * shape.front() + place;
    if (places.size() == 1) {
      row[within] = *values++;
    } else {
      scatter(values, places.subspan(1), shape.subspan(1), row, within);
    }
  }
}

[[noreturn]] void refuse(const std::string& key, std::string_view fault) {
  throw ArgumentError{fmt::format("Reporting {}: {}. Choose another key.", in_quotes(key), fault)};
}

void check_limit(const std::string& key, std::size_t count, std::size_t limit, std::string_view things) {
  if (count <= limit) return;
  throw ArgumentError{fmt::format("Reporting {}: a report holds at most {} {}, and this makes {}. Report less.",
                                  in_quotes(key), limit, things, count)};
}

void check_labels(const std::string& key, std::size_t count) {
  check_limit(key, count, report_format::max_labels, "labels on an axis");
}

void check_row(const std::string& key, std::size_t count) {
  check_limit(key, count, report_format::max_row_elements, "elements under a key in one step");
}

/// Throws if the values would not come back from a column of this type.
void check_exact(const std::string& key, const Value& value, const std::vector<double>& values, DType stored,
                 bool array) {
  if (stored < DType::int8) return;
  if (value.dtype() != stored) {
    refuse(key, fmt::format("the report holds {} under this key, not {}", name_of(stored), name_of(value.dtype())));
  }
  if (array || std::ranges::count(values, report_format::absent_count) == 0) return;
  throw ArgumentError{
      fmt::format("Reporting {}: a table of int64 holds counts, and -1 marks a gap in it. Report int32 or float64.",
                  in_quotes(key))};
}

std::shared_ptr<const Axis> counting_axis(std::size_t dimension, std::int64_t extent) {
  Axis axis{.name = fmt::format("dim_{}", dimension), .coordinates = std::vector<double>(extent)};
  std::iota(axis.coordinates.begin(), axis.coordinates.end(), 0);
  return std::make_shared<const Axis>(std::move(axis));
}

}  // namespace

bool Tables::continue_from(const hdf5::Handle& file, std::int64_t iteration) {
  const Catalogue catalogue = read_catalogue(file);
  bool cuts = false;
  for (const ReportColumn& found : catalogue.columns) {
    earlier_.emplace(found.key, PathKind::column);
    if (catalogue.foreign.contains(found.key)) continue;
    Column& column = make_column(found.key, found.shape, found.axes, found.dtype, found.constant);
    Table& table = *column.table;
    const std::vector<std::int64_t>& iterations = catalogue.iterations.at(table.path);
    table.stored_rows = column.stored_rows = iterations.size();
    table.rows = std::ranges::upper_bound(iterations, iteration) - iterations.begin();
    cuts |= table.rows < iterations.size();
    column.stored = column.shape;
    if (column.constant) column.cells = hdf5::read<double>(hdf5::open(file, column.path), {});
    for (const std::string& name : column.axes) {
      table.scales.at(name).stored = table.scales.at(name).scale.size();
      for (const std::string& place : {table.path + '/' + name, report_format::scale_link(column.path, name)})
        earlier_.emplace(place, PathKind::scale);
    }
  }
  // The cut is a change of its own, so that the rows that grow back start out absent.
  for (auto& [path, table] : tables_) drain(table);
  return cuts;
}

void Tables::check_no_clash(const std::string& key, const Value& value) const {
  const auto check_path = [&](const std::string& path, PathKind wanted) {
    auto other = earlier_.lower_bound(path + '/');
    if (other == earlier_.end() || !other->first.starts_with(path + '/')) other = earlier_.find(path);
    if (other != earlier_.end() && other->first == path && other->second == PathKind::scale &&
        wanted == PathKind::scale)
      return;
    for (auto slash = path.find('/'); other == earlier_.end() && slash != std::string::npos;
         slash = path.find('/', slash + 1))
      other = earlier_.find(path.substr(0, slash));
    if (other != earlier_.end()) refuse(key, fmt::format("the report has {} in its way", in_quotes(other->first)));
  };
  check_path(key, PathKind::column);
  const ColumnInfo column{key, value.shape(), value.axes()};
  for (const auto& axis : value.axes()) {
    check_path(fmt::format("{}/{}", column.table(), axis->name), PathKind::scale);
    check_path(column.sibling(axis->name), PathKind::scale);
  }
}

Tables::Column& Tables::make_column(const std::string& key, const Shape& shape, const Axes& named, DType dtype,
                                    bool constant) {
  const ColumnInfo info{key, shape, named};
  const bool array = info.is_array();
  const std::string table_path = report_format::table_path(key, info);
  Table& table = tables_.try_emplace(table_path, Table{table_path}).first->second;
  Column column{&table, report_format::dataset_path(key, info), stored_type(dtype, array, !named.empty()), array,
                constant && !array};
  column.unmarked = column.dtype == DType::int64 && !array;
  for (std::size_t dimension = 0; dimension < shape.rank(); ++dimension) {
    const std::shared_ptr<const Axis> axis = array ? counting_axis(dimension, shape[dimension]) : named[dimension];
    const bool has_labels = !array && axis->coordinates.empty();
    Scale& scale = table.scales.try_emplace(axis->name, StoredScale{Scale{has_labels}}).first->second.scale;
    if (scale.has_labels() == has_labels) scale.place(axis);
    column.axes.push_back(axis->name);
    column.shape.push_back(scale.size());
  }
  return *table.columns.emplace_back(&columns_.emplace(key, std::move(column)).first->second);
}

hsize_t Tables::row_for(Table& table, std::int64_t iteration) {
  if (table.last_iteration != iteration) {
    table.last_iteration = iteration;
    table.new_iterations.push_back(iteration);
    ++table.rows;
  }
  return table.rows - 1;
}

void Tables::add(const Row& row) {
  static const std::string epoch{epoch_key};
  static const std::string elapsed_time{elapsed_time_key};
  const Progress& progress = row.progress;
  std::exception_ptr first_error;
  bool is_step = false;
  // A row that passes the limit adds no key at all, since making so many would take long.
  const auto is_new = [this](const Observation::Entry& entry) { return !columns_.contains(entry.key); };
  const std::size_t keys = columns_.size() + std::ranges::count_if(row.observation, is_new);
  for (const auto& [key, value, options] : row.observation) {
    const bool too_many = keys > report_format::max_keys && !columns_.contains(key);
    if (too_many && first_error) continue;
    try {
      if (too_many) check_limit(key, keys, report_format::max_keys, "keys");
      add(key, value, options.constant, progress.iteration);
    } catch (...) {
      if (!first_error) first_error = std::current_exception();
    }
    is_step |= !options.constant && (progress.iteration > 0 || key.starts_with("main/"));
  }
  if (is_step && progress.epoch_size > 0) add(epoch, progress.epoch(), false, progress.iteration);
  if (is_step) add(elapsed_time, progress.elapsed_time, false, progress.iteration);
  if (first_error) std::rethrow_exception(first_error);
}

void Tables::add(const std::string& key, const Value& value, bool constant, std::int64_t iteration) {
  check_row(key, value.size());
  for (const auto& axis : value.axes()) check_labels(key, axis->labels.size());
  const std::vector<double> values = value.to_host();
  const Axes& axes = value.axes();
  const auto known = columns_.find(key);
  if (known == columns_.end()) check_no_clash(key, value);
  Column& column =
      known != columns_.end() ? known->second : make_column(key, value.shape(), axes, value.dtype(), constant);
  Table& table = *column.table;

  Extents shape(value.shape().begin(), value.shape().end());
  std::vector<const std::vector<std::size_t>*> places;
  bool fits = column.is_array
                  ? axes.empty() && shape == column.shape
                  : shape.size() == column.axes.size() && axes.size() == shape.size() && constant == column.constant;
  for (std::size_t dimension = 0; fits && dimension < axes.size(); ++dimension) {
    const Axis& axis = *axes[dimension];
    Scale& scale = table.scales.at(column.axes[dimension]).scale;
    fits = axis.name == column.axes[dimension] && (scale.has_labels() ? axis.coordinates.empty() : axis.labels.empty());
    if (fits) places.push_back(&scale.place(axes[dimension]));
    shape[dimension] = scale.size();
    if (scale.has_labels()) check_labels(key, scale.size());
  }
  if (!fits) refuse(key, "the report holds values of another shape under this key");
  check_exact(key, value, values, column.dtype, column.is_array);
  check_row(key, product(shape));
  if (shape != column.shape) widen(column, shape);

  const hsize_t width = product(shape);
  const hsize_t row = column.constant ? 0 : row_for(table, iteration);
  if (column.cells.empty()) column.first_row = row;
  const std::size_t before = column.cells.size();
  column.cells.resize((row - column.first_row + 1) * width, report_format::absent);
  waiting_bytes_ += (column.cells.size() - before) * sizeof(double);
  column.changed = true;
  double* const cells = column.cells.data() + (row - column.first_row) * width;
  const double* next = values.data();
  if (places.empty()) {
    std::ranges::copy(values, cells);
  } else {
    scatter(next, places, shape, cells, 0);
  }
}

void Tables::widen(Column& column, const Extents& shape) {
  std::vector<std::vector<std::size_t>> unmoved;
  std::vector<const std::vector<std::size_t>*> places;
  for (const hsize_t extent : column.shape) {
    std::vector<std::size_t>& same = unmoved.emplace_back(extent);
    std::iota(same.begin(), same.end(), 0);
  }
  places.reserve(unmoved.size());
  for (const std::vector<std::size_t>& same : unmoved) places.push_back(&same);

  const std::size_t rows = column.cells.empty() ? 0 : column.cells.size() / product(column.shape);
  std::vector<double> wider(rows * product(shape), report_format::absent);
  const double* next = column.cells.data();
  for (std::size_t row = 0; row < rows; ++row) scatter(next, places, shape, wider.data(), row);
  column.cells = std::move(wider);
  column.shape = shape;
}

void Tables::drain_into(Batch& batch) {
  for (auto& [path, table] : tables_) drain(table);
  std::ranges::move(std::exchange(changes_, {}), std::back_inserter(batch.changes));
  waiting_bytes_ = 0;
}

void Tables::drain(Table& table) {
  const auto extend = [&](std::string_view name, std::optional<DType> dtype, bool exists, hsize_t size, auto added) {
    const NewDataset form{Role::scale, dtype, {dtype == DType::int64 ? numbers_in_chunk : labels_in_chunk}};
    const hdf5::Region region{{size - added.size()}, {added.size()}};
    changes_.push_back({fmt::format("{}/{}", table.path, name),
                        exists ? std::nullopt : std::optional{form},
                        {size},
                        region,
                        std::move(added)});
  };
  if (table.stored_rows != table.rows) {
    extend(report_format::row_axis, DType::int64, table.stored_rows.has_value(), table.rows,
           std::exchange(table.new_iterations, {}));
    table.stored_rows = table.rows;
  }
  for (auto& [name, axis] : table.scales) {
    if (axis.stored == axis.scale.size()) continue;
    const auto first_new = static_cast<std::ptrdiff_t>(axis.stored.value_or(0));
    const auto added = [&]<class T>(const std::vector<T>& all) {
      return std::vector<T>(all.begin() + first_new, all.end());
    };
    if (axis.scale.has_labels()) {
      extend(name, std::nullopt, axis.stored.has_value(), axis.scale.size(), added(axis.scale.all().labels));
    } else {
      extend(name, DType::float64, axis.stored.has_value(), axis.scale.size(), added(axis.scale.all().coordinates));
    }
    axis.stored = axis.scale.size();
  }
  for (Column* column : table.columns) drain(*column);
}

void Tables::drain(Column& column) {
  const Table& table = *column.table;
  Extents row;
  for (const std::string& name : column.axes) row.push_back(table.scales.at(name).scale.size());
  if (column.stored == row && (column.constant || column.stored_rows == table.rows) && !column.changed &&
      !column.unmarked)
    return;

  Change change{column.path, std::nullopt, column.constant ? row : prepend(table.rows, row)};
  change.marks_gaps = std::exchange(column.unmarked, false);
  if (!column.stored) {
    NewDataset& form = change.create.emplace(column.is_array ? array_form(column.dtype, row)
                                                             : column_form(column.dtype, row, compress_));
    if (column.constant) {
      form.chunk.erase(form.chunk.begin());
    } else {
      form.scales.push_back(fmt::format("{}/{}", table.path, report_format::row_axis));
    }
    for (const std::string& name : column.axes) form.scales.push_back(table.path + "/" + name);
  }
  if (column.changed && !column.cells.empty()) {
    change.region = {Extents(row.size()), column.shape};
    if (!column.constant)
      change.region = {prepend(column.first_row, change.region.start),
                       prepend(column.cells.size() / product(column.shape), column.shape)};
    if (column.dtype == DType::int64 && !column.is_array) {
      auto& counts = change.cells.emplace<std::vector<std::int64_t>>(column.cells.size());
      std::ranges::transform(column.cells, counts.begin(), [](double cell) {
        return std::abs(cell) < 0x1p63 ? static_cast<std::int64_t>(cell) : report_format::absent_count;
      });
    } else {
      change.cells = column.cells;
    }
  }
  changes_.push_back(std::move(change));
  column.stored = std::move(row);
  column.stored_rows = table.rows;
  column.changed = false;
  if (!column.constant) column.cells.clear();
}

}  // namespace spotter::detail::reporters
