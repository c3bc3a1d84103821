#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <spotter/runtime/error.hpp>

#include "runtime/cpu/denormals.hpp"
#include "statistics/batch.hpp"
#include "statistics/table.hpp"

namespace spotter {

using namespace detail::statistics;

namespace {

/// `numbers` has the same count for each tensor, and is empty for a statistic that was not asked for.
template <class T>
void scatter(const std::vector<double>& numbers, std::vector<TensorStatistics>& tensors, T TensorStatistics::*field) {
  for (auto next = numbers.begin(); TensorStatistics & tensor : tensors) {
    if constexpr (std::is_same_v<T, double>) {
      tensor.*field = numbers.empty() ? std::numeric_limits<double>::quiet_NaN() : *next++;
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      tensor.*field = numbers.empty() ? -1 : static_cast<std::int64_t>(*next++);
    } else {
      (tensor.*field).resize(numbers.size() / tensors.size());
      for (auto& number : tensor.*field) number = static_cast<std::ranges::range_value_t<T>>(*next++);
    }
  }
}

}  // namespace

std::string_view name_of(Statistic statistic) { return describe(statistic).name; }

std::vector<Statistic> default_statistics() {
  using enum Statistic;
  return {size, nans, posinfs, neginfs, zeros, nonzeros, mean, std, min, max, absmax, l1, l2, percentiles};
}

std::size_t Statistics::size() const { return contents_->places.size(); }

const StatisticsOptions& Statistics::options() const { return contents_->options; }

Value Statistics::operator[](Statistic statistic) const {
  if (!asks_for(options(), statistic)) {
    throw ArgumentError{
        fmt::format("Statistics: {} was not computed. Add it to StatisticsOptions::statistics.", name_of(statistic))};
  }
  const Description& description = describe(statistic);
  const auto inner = description.axis != nullptr ? std::make_shared<const Axis>(description.axis(options())) : nullptr;
  const std::size_t length = inner ? inner->coordinates.size() : 1;
  const auto formula = [contents = contents_, &description, length](auto records, std::span<double> result) {
    const KeepDenormals ieee;
    const auto width = static_cast<std::size_t>(contents->request.layout().width());
    for (const RecordPlace& place : contents->places) {
      // A StatisticsPlan's records start as NaN, which no run leaves in a count.
      if (std::isnan(records[place.group][place.row * width])) {
        throw ArgumentError{"StatisticsPlan: there are no results, since its CUDA graph has not been replayed."};
      }
      finish(description, &records[place.group][place.row * width], place.size, contents->request, contents->options,
             result.first(length));
      result = result.subspan(length);
    }
  };
  const auto tensors = static_cast<std::int64_t>(size());
  Value value =
      Value::derive(contents_->records, inner ? Shape{tensors, std::ssize(inner->coordinates)} : Shape{tensors},
                    description.unit == Unit::count ? DType::int64 : DType::float64, formula);
  if (!axis_) return value;
  return value.with_axes(inner ? Axes{axis_, inner} : Axes{axis_});
}

Statistics Statistics::with_axis(std::shared_ptr<const Axis> tensors) const {
  if (!tensors || tensors->labels.size() + tensors->coordinates.size() != size()) {
    throw ArgumentError{fmt::format("with_axis: the axis needs a label for each of the {} tensors.", size())};
  }
  Statistics labelled = *this;
  labelled.axis_ = std::move(tensors);
  return labelled;
}

std::vector<TensorStatistics> Statistics::to_host() const {
  std::vector<TensorStatistics> tensors(size());
  for (int index = 0; const Description& description : all_descriptions()) {
    const auto statistic = static_cast<Statistic>(index++);
    const auto numbers = asks_for(options(), statistic) ? (*this)[statistic].to_host() : std::vector<double>{};
    std::visit([&](auto field) { scatter(numbers, tensors, field); }, description.field);
  }
  return tensors;
}

}  // namespace spotter
