// Finds the tables of ParameterStatistics and ActivationStatistics by their axes, whatever those were named.

#include "health/sample.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace spotter {
namespace {

using Table = std::vector<TensorHealth>;

struct Group {
  std::string_view axis, name;
  Table HealthSample::*table;
};

constexpr std::array<Group, 5> groups{{{"parameter", "data", &HealthSample::data},
                                       {"parameter", "grad", &HealthSample::grad},
                                       {"parameter", "update", &HealthSample::update},
                                       {"layer", "output", &HealthSample::output},
                                       {"layer", "grad", &HealthSample::output_grad}}};

constexpr std::array<std::pair<std::string_view, double TensorHealth::*>, 9> fields{
    {{"mean", &TensorHealth::mean},
     {"std", &TensorHealth::std},
     {"absmax", &TensorHealth::absmax},
     {"l2", &TensorHealth::l2},
     {"nans", &TensorHealth::nans},
     {"posinfs", &TensorHealth::posinfs},
     {"neginfs", &TensorHealth::neginfs},
     {"dead", &TensorHealth::dead},
     {"saturated", &TensorHealth::saturated}}};

struct Place {
  Table HealthSample::*table;
  double TensorHealth::*field;
};

std::optional<Place> place_of(std::string_view key, const Axis& axis) {
  const auto take_last = [&] {
    const std::string_view part = key.substr(key.rfind('/') + 1);
    key.remove_suffix(std::min(key.size(), part.size() + 1));
    return part;
  };
  const auto field = std::ranges::find(fields, take_last(), &decltype(fields)::value_type::first);
  const std::string_view name = take_last();
  const auto group =
      std::ranges::find_if(groups, [&](const Group& one) { return one.name == name && one.axis == axis.name; });
  if (field == fields.end() || group == groups.end()) return std::nullopt;
  return Place{group->table, field->second};
}

bool lists_frozen(std::string_view key, const Axis& axis) {
  return axis.name == "parameter" && key.ends_with("/frozen");
}

void fill(Table& table, double TensorHealth::*field, const std::vector<std::string>& names,
          const std::vector<double>& cells) {
  // The columns of a table mostly have the same rows, so the search starts where the last one ended.
  std::size_t row = 0;
  const bool is_first = table.empty();
  for (std::size_t index = 0; index < names.size(); ++index, ++row) {
    if (!is_first && (row >= table.size() || table[row].name != names[index])) {
      row = std::ranges::find(table, names[index], &TensorHealth::name) - table.begin();
    }
    if (row == table.size()) table.push_back({names[index]});
    table[row].*field = cells[index];
  }
}

}  // namespace

bool Diagnosis::reads(std::string_view key, const Shape& shape, const Axes& axes) {
  if (axes.empty()) return shape.elements() == 1;
  return axes.size() == 1 && !axes[0]->labels.empty() && (place_of(key, *axes[0]) || lists_frozen(key, *axes[0]));
}

HealthSample health::sample_of(std::int64_t iteration, std::span<const Observation::Entry> values) {
  HealthSample sample{iteration};
  std::set<std::string_view> frozen;
  for (const auto& [key, value, options] : values) {
    if (!Diagnosis::reads(key, value.shape(), value.axes())) continue;
    if (value.axes().empty()) {
      sample.numbers.emplace(key, value.item());
      continue;
    }
    const Axis& axis = *value.axes()[0];
    const std::vector<double> cells = value.to_host();
    if (const std::optional<Place> place = place_of(key, axis)) {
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
      return (group.axis == "parameter" && frozen.contains(tensor.name)) ||
             std::ranges::all_of(fields, [&](const auto& field) { return std::isnan(tensor.*field.second); });
    });
    for (TensorHealth& tensor : table) tensor.rms = std::hypot(tensor.mean, tensor.std);
  }
  return sample;
}

}  // namespace spotter
