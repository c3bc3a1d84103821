#include <spotter/runtime/error.hpp>
#include <spotter/training/model.hpp>

#include "support/text.hpp"

namespace spotter {

Stream Model::stream() const {
  const std::vector<Parameter> all = parameters();
  return all.empty() ? Stream{} : all.front().data.stream();
}

void Model::set_hyperparameter(std::string_view name, double /*value*/) {
  throw ArgumentError{
      fmt::format("Setting the hyperparameter {}: this model cannot set any. Override Model::set_hyperparameter.",
                  in_quotes(name))};
}

void Model::serialize(const Serializer& fields) {
  for (const Parameter& parameter : parameters()) {
    fields(parameter.name, parameter.data);
    if (fields.loading() && parameter.write_back) parameter.write_back();
  }
}

}  // namespace spotter
