#include <fmt/format.h>

#include <limits>
#include <spotter/runtime/error.hpp>

#include "runtime/cpu/denormals.hpp"
#include "statistics/batch.hpp"
#include "statistics/finish.hpp"

namespace spotter {
namespace {

template <class T>
void scatter(const Statistics& statistics, Statistic statistic, std::vector<TensorStatistics>& tensors,
             T TensorStatistics::*field) {
  const bool asked = asks_for(statistics.options(), statistic);
  const std::vector<double> values = asked ? statistics[statistic].to_host() : std::vector<double>{};
  const auto length = static_cast<std::size_t>(length_of(statistic, statistics.options()));
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    T& result = tensors[index].*field;
    if constexpr (std::is_same_v<T, double>) {
      result = asked ? values[index] : std::numeric_limits<double>::quiet_NaN();
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
      result = asked ? static_cast<std::int64_t>(values[index]) : -1;
    } else if (asked) {
      for (const double value : std::span{values}.subspan(index * length, length)) {
        result.push_back(static_cast<std::ranges::range_value_t<T>>(value));
      }
    }
  }
}

}  // namespace

std::size_t Statistics::size() const { return contents_->places.size(); }

const StatisticsOptions& Statistics::options() const { return contents_->options; }

Value Statistics::operator[](Statistic statistic) const {
  if (!asks_for(options(), statistic)) {
    throw ArgumentError{
        fmt::format("Statistics: {} was not computed. Add it to StatisticsOptions::statistics.", name_of(statistic))};
  }
  const int length = length_of(statistic, options());
  const auto tensors = static_cast<std::int64_t>(size());
  const auto formula = [contents = contents_, statistic, length](auto records, std::span<double> result) {
    const KeepDenormals ieee;
    const auto width = static_cast<std::size_t>(contents->request.layout().width());
    const auto step = static_cast<std::size_t>(std::max(length, 1));
    for (const RecordPlace& place : contents->places) {
      finish(statistic, &records[place.group][place.row * width], place.size, contents->request, contents->options,
             result.first(step));
      result = result.subspan(step);
    }
  };
  Value value = Value::derive(contents_->records, length > 0 ? Shape{tensors, length} : Shape{tensors},
                              is_count(statistic) ? DType::int64 : DType::float64, formula);
  if (!axis_) return value;
  if (length == 0) return value.with_axes({axis_});
  const int inner = static_cast<int>(statistic) - static_cast<int>(Statistic::percentiles);
  return value.with_axes({axis_, contents_->inner_axes[inner]});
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
  const auto fill = [&](Statistic statistic, auto field) { scatter(*this, statistic, tensors, field); };
  fill(Statistic::size, &TensorStatistics::size);
  fill(Statistic::nans, &TensorStatistics::nans);
  fill(Statistic::posinfs, &TensorStatistics::posinfs);
  fill(Statistic::neginfs, &TensorStatistics::neginfs);
  fill(Statistic::zeros, &TensorStatistics::zeros);
  fill(Statistic::nonzeros, &TensorStatistics::nonzeros);
  fill(Statistic::mean, &TensorStatistics::mean);
  fill(Statistic::std, &TensorStatistics::std);
  fill(Statistic::min, &TensorStatistics::min);
  fill(Statistic::max, &TensorStatistics::max);
  fill(Statistic::absmax, &TensorStatistics::absmax);
  fill(Statistic::l1, &TensorStatistics::l1);
  fill(Statistic::l2, &TensorStatistics::l2);
  fill(Statistic::percentiles, &TensorStatistics::percentiles);
  fill(Statistic::histogram, &TensorStatistics::histogram);
  fill(Statistic::exponents, &TensorStatistics::exponents);
  return tensors;
}

}  // namespace spotter
