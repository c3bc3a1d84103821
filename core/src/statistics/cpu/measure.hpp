#pragma once

#include "statistics/cpu/shards.hpp"

namespace spotter::detail::statistics::cpu {

/// Writes the record of one tensor. For a shard with notes, it also leaves an excerpt there.
void measure(const Input& input, const Request& request, const Workers& workers, ExcerptRoom& room, double* record);

/// Adds to the count of each finite value's bin, in one pass.
template <class T>
void count_bins(Reader<T>& reader, const Bins& bins, std::span<double> counts);

}  // namespace spotter::detail::statistics::cpu
