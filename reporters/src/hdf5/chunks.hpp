#pragma once

// How a report's datasets are cut into chunks, which decides its size and the cost of a commit.

#include <algorithm>
#include <bit>
#include <numeric>

#include "hdf5/change.hpp"

namespace spotter::detail::reporters {

inline constexpr hsize_t numbers_in_chunk = 256;
inline constexpr hsize_t labels_in_chunk = 64;

inline hsize_t product(const hdf5::Extents& extents) {
  return std::reduce(extents.begin(), extents.end(), hsize_t{1}, std::multiplies{});
}

inline hdf5::Extents prepend(hsize_t first, hdf5::Extents rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// One record in a chunk, or in several if it is very large.
inline NewDataset array_form(DType dtype, hdf5::Extents chunk) {
  constexpr hsize_t max_cells = hsize_t{1} << 22;
  for (hsize_t& extent : chunk) extent = std::max<hsize_t>(extent, 1);
  while (product(chunk) > max_cells) {
    hsize_t& longest = *std::ranges::max_element(chunk);
    longest = (longest + 1) / 2;
  }
  return {NewDataset::Role::array, dtype, prepend(1, chunk)};
}

/// Equal pieces of a row with at most `max_cells` each, so that the last is not mostly padding.
inline hdf5::Extents split_row(hdf5::Extents row, hsize_t max_cells) {
  for (std::size_t dimension = row.size(); dimension-- > 0;) {
    const hsize_t extent = std::max<hsize_t>(row[dimension], 1);
    const hsize_t pieces = (extent + max_cells - 1) / max_cells;
    row[dimension] = (extent + pieces - 1) / pieces;
    max_cells /= row[dimension];
  }
  return row;
}

/// Of a column with rows of this shape. The wider it is, the fewer rows a chunk has, so a short run's report is small.
inline NewDataset column_form(DType dtype, const hdf5::Extents& row, bool compress_floats) {
  if (row.empty()) return {NewDataset::Role::column, dtype, {numbers_in_chunk}};
  const auto rows = [](hsize_t cells, hsize_t width, hsize_t min, hsize_t max) {
    return std::clamp<hsize_t>(std::bit_floor(cells / std::max<hsize_t>(width, 1)), min, max);
  };
  if (dtype != DType::int64 && !compress_floats) {
    // Narrow pieces waste little if a few more tensors appear later.
    const hdf5::Extents piece = split_row(row, row.size() == 1 ? 128 : 1024);
    return {NewDataset::Role::column, dtype, prepend(rows(8192, product(row), 4, 64), piece)};
  }
  // A commit that adds to a compressed chunk writes all of it again. Padding costs no space here.
  hdf5::Extents piece = split_row(row, 32768);
  if (row.size() == 1) piece[0] = std::max<hsize_t>(piece[0], 64);
  if (dtype == DType::int64)
    return {NewDataset::Role::column, dtype, prepend(rows(4096, product(row), 1, 32), piece), true};
  // Like values compress best, so each percentile has its own chunks.
  if (row.size() == 2 && row[1] <= 16) piece = {std::clamp<hsize_t>(row[0], 64, 32768), 1};
  return {NewDataset::Role::column, dtype, prepend(rows(2048, product(piece), 1, 64), piece), true};
}

}  // namespace spotter::detail::reporters
