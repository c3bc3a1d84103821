#pragma once

#include <spotter/extensions/diagnosis.hpp>

namespace spotter::detail::health {

/// Blocks.
HealthSample sample_of(std::int64_t iteration, std::span<const Observation::Entry> values);

}  // namespace spotter::detail::health
