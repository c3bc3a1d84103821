#include <fmt/format.h>
#include <algorithm>
#include <spotter/extensions/replica_check.hpp>
#include <spotter/runtime/text.hpp>

namespace spotter {

ExtensionOptions ReplicaCheck::defaults() const { return {.trigger = every(iterations(1000))}; }

void ReplicaCheck::run(Context& context) {
  Communicator& ranks = context.communicator();
  if (ranks.size() == 1) return;
  for (const Parameter& parameter : context.parameters()) {
    if (parameter.sharded || !parameter.trained) continue;
    const Tensor copy = Tensor::empty(parameter.data.shape(), parameter.data.dtype());
    copy.copy_from(parameter.data);
    const std::vector<std::size_t> hashes =
        ranks.gather(std::hash<std::string_view>{}({static_cast<const char*>(copy.data()), copy.bytes()}));
    const auto drifted = std::ranges::find_if(hashes, [&](std::size_t hash) { return hash != hashes[0]; });
    if (drifted == hashes.end()) continue;
    throw DriftError{fmt::format(
        "ReplicaCheck: at iteration {}, {} on rank {} differs from that on rank 0. Every rank must make the same "
        "changes to its weights and hyperparameters.",
        context.progress().iteration, in_quotes(parameter.name), drifted - hashes.begin())};
  }
}

}  // namespace spotter
