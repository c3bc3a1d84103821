#pragma once

#include <spotter/extensions/parameter_statistics.hpp>
#include <spotter/statistics/engine.hpp>

#include "statistics_table.hpp"

namespace spotter::detail::extensions {

/// A parameter's data, gradient or optimizer state, or with `minus` its update.
struct Watched {
  std::string_view name;
  RankTensor tensor;
};

/// Measures one kind of tensor for ParameterStatistics: data, grad, update, or one of the optimizer's.
class ParameterGroup {
 public:
  ParameterGroup(const std::string& name, const ParameterStatisticsOptions& options, StatisticsEngine& engine);

  void set_divisor(double divisor) { columns_.set_divisor(divisor); }

  /// Columns with a row for each tensor. With `whole`, the tensors are all that the model has of that attribute, so
  /// the work can be shared with other extensions.
  [[nodiscard]] Cells sample(Context& context, const std::vector<Watched>& tensors,
                             std::optional<Attribute> whole = {});

  /// The rows of `earlier` for the parameters that are `updated`, and those of `later` for the rest.
  [[nodiscard]] Cells combine(const std::vector<Parameter>& parameters, const Cells& earlier, const Cells& later);

  /// Adds a sample to `cells`, with the norm of all its tensors together.
  void add(Cells sample, Cells& cells) const;

 private:
  void sample_custom(const Context& context, const std::vector<Watched>& tensors, Cells& cells) const;

  StatisticsEngine* engine_;
  const ParameterStatisticsOptions* options_;
  Columns columns_;
  NameAxis names_{"parameter"}, combined_names_{"parameter"};
};

}  // namespace spotter::detail::extensions
