#include "statistics_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <spotter/statistics.hpp>

namespace spotter::detail::extensions {
namespace {

constexpr std::size_t exponent_count = highest_exponent - lowest_exponent + 1;

Value risk_column(const Value& exponents, DType narrow, double PrecisionRisk::*field) {
  const auto assess = [narrow, field](auto sources, std::span<double> column) {
    for (std::size_t tensor = 0; tensor < column.size(); ++tensor) {
      column[tensor] = precision_risk(sources[0].subspan(tensor * exponent_count, exponent_count), narrow).*field;
    }
  };
  return Value::derive({exponents}, {exponents.shape()[0]}, DType::float64, assess).with_axes({exponents.axes()[0]});
}

}  // namespace

Columns::Columns(std::string group, StatisticsOptions options, std::vector<DType> low_precision)
    : group_{std::move(group)}, options_{std::move(options)}, low_precision_{std::move(low_precision)} {
  for (const Statistic statistic : options_.statistics) {
    if (statistic != Statistic::size)
      reported_.emplace_back(fmt::format("{}/{}", group_, name_of(statistic)), statistic);
  }
  if (!low_precision_.empty()) options_.statistics.push_back(Statistic::exponents);
  for (const DType narrow : low_precision_) precision_risk(std::vector<double>(exponent_count), narrow);
  static_cast<void>(StatisticsEngine{}.compute({}, options_));
}

void Columns::add(const std::function<Value(Statistic)>& column, Cells& cells) const {
  for (const auto& [key, statistic] : reported_) cells.emplace_back(key, column(statistic));
  const Value exponents = low_precision_.empty() ? Value{} : column(Statistic::exponents);
  for (const DType narrow : low_precision_) {
    for (const auto& [name, field] : {std::pair{"underflow", &PrecisionRisk::underflow},
                                      {"overflow", &PrecisionRisk::overflow},
                                      {"best_scale", &PrecisionRisk::best_scale},
                                      {"scaled_underflow", &PrecisionRisk::scaled_underflow}}) {
      cells.emplace_back(fmt::format("{}/{}/{}", group_, name_of(narrow), name), risk_column(exponents, narrow, field));
    }
  }
}

Value gather_rows(std::vector<Value> parts, std::vector<Place> places, const std::shared_ptr<const Axis>& axis) {
  const DType dtype = parts[0].dtype();
  Shape shape = parts[0].shape();
  shape[0] = std::ssize(places);
  Axes axes = parts[0].axes();
  axes[0] = axis;
  auto gather = [places = std::move(places)](auto sources, std::span<double> result) {
    const std::size_t width = result.size() / places.size();
    for (auto next = result.begin(); const auto& [part, row] : places)
      next = std::copy_n(sources[part].data() + row * width, width, next);
  };
  return Value::derive(std::move(parts), shape, dtype, std::move(gather)).with_axes(std::move(axes));
}

Value labelled_row(std::vector<Value> numbers, const std::shared_ptr<const Axis>& axis) {
  const Shape shape{std::ssize(numbers)};
  const auto collect = [](auto sources, auto row) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = sources[i][0];
  };
  return Value::derive(std::move(numbers), shape, DType::float64, collect).with_axes({axis});
}

}  // namespace spotter::detail::extensions
