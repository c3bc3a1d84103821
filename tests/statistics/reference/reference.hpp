#pragma once

// Data to test the engine on, and what a sort says about it.

#include <functional>
#include <random>
#include <spotter/statistics.hpp>
#include <string>
#include <vector>

#include "support/test.hpp"

namespace spotter::test {

using Random = std::mt19937_64;

extern const std::vector<std::string> distributions;
extern const std::vector<DType> dtypes;

std::vector<double> draw(const std::string& distribution, std::int64_t size, Random& random);

/// On the device under test. Each value becomes one that is near it, if the dtype has any.
Tensor encode(const std::vector<double>& values, DType dtype);

/// Percentiles from 0 to 100.
std::vector<double> evenly_spaced(int count);

/// All statistics.
StatisticsOptions everything();

/// By its definition, one byte at a time.
std::int64_t fingerprint_of(const TensorView& tensor);

/// Checks what was asked for, but for the fingerprint, against a sort of `values`, and sums in long double.
void check_against_sort(const TensorStatistics& actual, std::vector<double> values, const StatisticsOptions& options);

/// Computes the statistics in one call, and checks each tensor's.
void check_engine(const std::vector<TensorView>& tensors, const StatisticsOptions& options = {});

/// Calls `body` on each instruction set that this CPU has, or once if a GPU is under test.
void on_each_target(const std::function<void()>& body);

/// Checks the best instruction set against a sort, and the others against that.
void check_each_target(const std::vector<TensorView>& tensors, const StatisticsOptions& options);

}  // namespace spotter::test
