// Finds the tables of ParameterStatistics and ActivationStatistics by their axes, whatever those were named.

#include "health/sample.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <spotter/training/column.hpp>

#include "health/row_finder.hpp"

namespace spotter {
namespace {

using Table = std::vector<TensorHealth>;

struct Group {
  Labels labels;
  TensorGroup group;
  Table HealthSample::*table;
};

constexpr std::array<Group, 5> groups{{{Labels::parameters, TensorGroup::data, &HealthSample::data},
                                       {Labels::parameters, TensorGroup::grad, &HealthSample::grad},
                                       {Labels::parameters, TensorGroup::update, &HealthSample::update},
                                       {Labels::layers, TensorGroup::output, &HealthSample::output},
                                       {Labels::layers, TensorGroup::grad, &HealthSample::output_grad}}};

constexpr std::array<std::pair<std::string_view, double TensorHealth::*>, 13> fields{
    {{"mean", &TensorHealth::mean},
     {"std", &TensorHealth::std},
     {"absmax", &TensorHealth::absmax},
     {"l2", &TensorHealth::l2},
     {"nans", &TensorHealth::nans},
     {"posinfs", &TensorHealth::posinfs},
     {"neginfs", &TensorHealth::neginfs},
     {"dead", &TensorHealth::dead},
     {"saturated", &TensorHealth::saturated},
     {"min", &TensorHealth::min},
     {"max", &TensorHealth::max},
     {"zeros", &TensorHealth::zeros},
     {"nonzeros", &TensorHealth::nonzeros}}};

struct Place {
  Table HealthSample::*table;
  double TensorHealth::*field;
};

std::optional<Place> place_of(const ColumnInfo& column) {
  const auto field = std::ranges::find(fields, column.name(), &decltype(fields)::value_type::first);
  const auto group = std::ranges::find_if(
      groups, [&](const Group& one) { return one.labels == column.labels() && one.group == column.group(); });
  if (field == fields.end() || group == groups.end()) return std::nullopt;
  return Place{group->table, field->second};
}

bool lists_frozen(const ColumnInfo& column) {
  return column.labels() == Labels::parameters && column.name() == "frozen";
}

void fill(Table& table, double TensorHealth::*field, const std::vector<std::string>& names,
          const std::vector<double>& cells) {
  detail::health::RowFinder rows{table};
  for (std::size_t index = 0; index < names.size(); ++index) {
    const std::optional<std::size_t> row = rows.row_of(names[index]);
    (row ? table[*row] : table.emplace_back(TensorHealth{names[index]})).*field = cells[index];
  }
}

}  // namespace

bool Diagnosis::reads(std::string_view key, const Shape& shape, const Axes& axes) {
  const ColumnInfo column{key, shape, axes};
  return column.is_number() || (column.is_per_label() && (place_of(column) || lists_frozen(column))) ||
         (column.group() == TensorGroup::grad && column.is(Statistic::percentiles));
}

HealthSample detail::health::sample_of(std::int64_t iteration, std::span<const Observation::Entry> values) {
  HealthSample sample{iteration};
  std::set<std::string_view> frozen;
  for (const auto& [key, value, options] : values) {
    const ColumnInfo column{key, value.shape(), value.axes()};
    if (column.is_number()) sample.numbers.emplace(key, value.item());
    if (!value.axes().empty()) sample.tables.emplace(key, value);
    if (!column.is_per_label()) continue;
    const std::optional<Place> place = place_of(column);
    if (!place && !lists_frozen(column)) continue;
    const Axis& axis = *value.axes()[0];
    const std::vector<double> cells = value.to_host();
    if (place) {
      fill(sample.*place->table, place->field, axis.labels, cells);
      continue;
    }
    for (std::size_t index = 0; index < cells.size(); ++index) {
      if (cells[index] == 1) frozen.insert(axis.labels[index]);
    }
  }
  for (const Group& group : groups) {
    Table& table = sample.*group.table;
    // A report has a row of absent cells for a tensor that a step did not have.
    std::erase_if(table, [&](const TensorHealth& tensor) {
      return (group.labels == Labels::parameters && frozen.contains(tensor.name)) ||
             std::ranges::all_of(fields, [&](const auto& field) { return std::isnan(tensor.*field.second); });
    });
    for (TensorHealth& tensor : table) tensor.rms = std::hypot(tensor.mean, tensor.std);
  }
  return sample;
}

}  // namespace spotter
