#pragma once

#include "statistics/cpu/reader.hpp"

namespace spotter::cpu {

/// Writes the record of one tensor.
void measure(const Input& input, const Request& request, const Crew& crew, double* record);

}  // namespace spotter::cpu
