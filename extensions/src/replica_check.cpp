#include <fmt/format.h>
#include <algorithm>
#include <spotter/extensions/replica_check.hpp>
#include <spotter/runtime/text.hpp>

#include "runtime/collectives.hpp"

namespace spotter {

ExtensionOptions ReplicaCheck::defaults() const { return {.trigger = every(iterations(1000))}; }

void ReplicaCheck::run(Context& context) {
  Communicator& ranks = context.communicator();
  if (ranks.size() == 1) return;
  std::vector<Parameter> parameters = context.parameters();
  std::erase_if(parameters, [](const Parameter& parameter) { return parameter.sharded || !parameter.trained; });
  std::vector<double> own;
  for (const Parameter& parameter : parameters) {
    const Tensor copy = Tensor::empty(parameter.data.shape(), parameter.data.dtype());
    copy.copy_from(parameter.data);
    own.push_back(fingerprint({static_cast<const char*>(copy.data()), copy.bytes()}));
  }
  std::vector<double> marks = own;
  ranks.broadcast(TensorView{marks});
  // The greatest mark is that of the lowest rank that differs.
  for (std::size_t index = 0; index < own.size(); ++index)
    marks[index] = marks[index] != own[index] ? ranks.size() - ranks.rank() : 0;
  all_reduce(ranks, marks, Reduction::max);
  const auto drifted = std::ranges::find_if(marks, [](double mark) { return mark > 0; });
  if (drifted == marks.end()) return;
  throw DriftError{fmt::format(
      "ReplicaCheck: at iteration {}, {} on rank {} differs from that on rank 0. Every rank must make the same changes "
      "to its weights and hyperparameters.",
      context.progress().iteration, in_quotes(parameters[drifted - marks.begin()].name), ranks.size() - *drifted)};
}

}  // namespace spotter
