#include "parameter_group.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spotter/runtime/text.hpp>
#include <spotter/statistics/channels.hpp>
#include <unordered_map>

#include "channel_columns.hpp"

namespace spotter::detail::extensions {

ParameterGroup::ParameterGroup(const std::string& name, const ParameterStatisticsOptions& options,
                               StatisticsEngine& engine)
    : engine_{&engine},
      options_{&options},
      columns_{
          name, {options.statistics, options.percentiles, options.interpolation, options.bins}, options.low_precision} {
}

Cells ParameterGroup::sample(Context& context, const std::vector<Watched>& tensors, std::optional<Attribute> whole) {
  Cells cells;
  if (tensors.empty()) return cells;
  names_.set(tensors);
  std::vector<RankTensor> views;
  if (!whole || options_->channels) {
    views.reserve(tensors.size());
    for (const Watched& watched : tensors) views.push_back(watched.tensor);
  }
  if (const StatisticsOptions& options = columns_.options(); !options.statistics.empty()) {
    const Statistics results =
        whole ? context.statistics(*whole, options) : engine_->compute(context.communicator(), views, options);
    const Statistics labelled = results.with_axis(names_.axis());
    columns_.add([&](Statistic statistic) { return labelled[statistic]; }, cells);
  }
  if (options_->channels) {
    std::vector<ChannelTensor> rows;
    rows.reserve(views.size());
    for (RankTensor& view : views) rows.push_back({std::move(view)});
    std::ranges::move(channel_columns(columns_.group(), measure_channels(context.communicator(), rows), names_.axis()),
                      std::back_inserter(cells));
  }
  if (!options_->custom.empty()) sample_custom(context, tensors, cells);
  return cells;
}

Cells ParameterGroup::combine(const std::vector<Parameter>& parameters, const Cells& earlier, const Cells& later) {
  const std::array samples{&earlier, &later};
  std::array<std::unordered_map<std::string_view, std::size_t>, 2> rows;
  for (std::size_t part = 0; part < samples.size(); ++part) {
    if (samples[part]->empty()) continue;
    for (const std::string& name : samples[part]->front().second.axes()[0]->labels)
      rows[part].emplace(name, rows[part].size());
  }
  std::vector<Watched> found;
  std::vector<Place> places;
  for (const Parameter& parameter : parameters) {
    const std::size_t part = parameter.updated ? 0 : 1;
    const auto row = rows[part].find(parameter.name);
    if (row == rows[part].end()) continue;
    found.push_back({parameter.name, {}});
    places.push_back({part, row->second});
  }
  if (found.empty()) return {};
  combined_names_.set(found);
  // An empty sample gives no row, so the other can stand in for it.
  const Cells& first = earlier.empty() ? later : earlier;
  const Cells& second = later.empty() ? earlier : later;
  Cells cells;
  for (std::size_t column = 0; column < first.size(); ++column) {
    cells.emplace_back(first[column].first,
                       gather_rows({first[column].second, second[column].second}, places, combined_names_.axis()));
  }
  return cells;
}

void ParameterGroup::add(Cells sample, Cells& cells) const {
  const auto norms = std::ranges::find(sample, columns_.group() + "/l2", &Cells::value_type::first);
  if (norms != sample.end()) {
    Value total = Value::derive({norms->second}, {}, DType::float64, [](auto sources, auto result) {
      result[0] = 0;
      for (const double norm : sources[0]) result[0] = std::hypot(result[0], norm);
    });
    sample.emplace(sample.end() - std::ssize(options_->custom), columns_.group() + "/total_l2", std::move(total));
  }
  std::ranges::move(sample, std::back_inserter(cells));
}

void ParameterGroup::sample_custom(const Context& context, const std::vector<Watched>& tensors, Cells& cells) const {
  const std::vector<CustomStatistic>& custom = options_->custom;
  std::vector<std::vector<Value>> numbers(custom.size());
  for (const auto& [name, tensor] : tensors) {
    if (tensor.sharded && context.communicator().size() > 1) {
      throw ArgumentError{fmt::format(
          "ParameterStatistics: {} would see only this rank's piece of the sharded parameters. Exclude those.",
          in_quotes(custom.front().name()))};
    }
    // A user's function needs an update in memory, so those are stored one at a time.
    const TensorView values = tensor.minus ? difference(tensor.values, *tensor.minus) : tensor.values;
    for (auto column = numbers.begin(); const CustomStatistic& statistic : custom)
      column++->push_back(statistic(values, columns_.options().divisor));
  }
  for (auto column = numbers.begin(); const CustomStatistic& statistic : custom)
    cells.emplace_back(columns_.group() + '/' + statistic.name(), labelled_row(std::move(*column++), names_.axis()));
}

}  // namespace spotter::detail::extensions
