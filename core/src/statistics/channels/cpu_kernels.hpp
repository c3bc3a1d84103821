#pragma once

#include "statistics/channels/backend.hpp"

namespace spotter::detail::statistics::cpu {

template <class Stored>
inline constexpr bool is_read_in_place = !std::is_integral_v<Stored> || std::is_same_v<Stored, std::int8_t>;

/// Rows of contiguous elements of such a type, `stride` elements apart.
struct Matrix {
  const void* data;
  DType dtype;
  std::int64_t rows, columns, stride;
};

/// Adds each row to a channel of `table`, or with `by_column` each column.
void add_to_channels(const Matrix& matrix, bool by_column, ChannelTable table);

}  // namespace spotter::detail::statistics::cpu
