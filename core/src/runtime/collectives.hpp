#pragma once

// Collective calls for what is not a tensor. All of them block.

#include <map>
#include <spotter/runtime/communicator.hpp>
#include <string>
#include <vector>

namespace spotter {

inline void all_reduce(Communicator& ranks, std::vector<double>& values, Reduction reduction) {
  if (!values.empty()) ranks.all_reduce(TensorView{values}, reduction);
}

/// A hash that is the same in every process of one program, and exact as a double.
double fingerprint(std::string_view text);

/// Whether every rank has the same text, by its fingerprint.
bool all_agree(Communicator& ranks, std::string_view text);

/// Gives every rank the text of rank 0.
void broadcast(Communicator& ranks, std::string& text);

struct WeightedSum {
  double sum = 0;
  double weight = 0;
};
using WeightedSums = std::map<std::string, WeightedSum>;

/// Adds up the ranks' sums by key. They need not have the same keys.
void pool(Communicator& ranks, WeightedSums& sums);

}  // namespace spotter
