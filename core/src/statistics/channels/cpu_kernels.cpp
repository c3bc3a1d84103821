// The loops over the rows or columns of a matrix, compiled once for each instruction set.

#include "statistics/channels/cpu_kernels.hpp"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_TARGET_INCLUDE "statistics/channels/cpu_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "statistics/cpu/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spotter::detail::statistics::cpu::HWY_NAMESPACE {
namespace {

constexpr Tag<float> floats;
constexpr Tag<double> doubles;
constexpr hn::RebindToSigned<Tag<float>> words;
constexpr std::int64_t lanes = lanes_of<float>;
constexpr std::int64_t double_lanes = lanes_of<double>;

/// A vector of absolute values.
template <class Stored>
HWY_INLINE hn::Vec<Tag<float>> magnitudes(const Stored* elements) {
  constexpr hn::Rebind<std::uint16_t, Tag<float>> shorts;
  constexpr hn::Rebind<hwy::float16_t, Tag<float>> halves;
  if constexpr (std::is_same_v<Stored, float>) {
    return hn::Abs(hn::LoadU(floats, elements));
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return hn::Abs(hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(shorts, &elements->bits)))));
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return hn::Abs(hn::PromoteTo(floats, hn::BitCast(halves, hn::LoadU(shorts, &elements->bits))));
  } else {
    // An e5m2 is the first byte of a float16. An e4m3, one bit further down, is a float16 that is 256 times too small.
    constexpr bool e4m3 = std::is_same_v<Stored, Float8E4M3>;
    const auto bytes = hn::PromoteTo(shorts, hn::LoadU(hn::Rebind<std::uint8_t, Tag<float>>{}, &elements->bits));
    const auto bits = hn::ShiftLeft<(e4m3 ? 7 : 8)>(hn::And(bytes, hn::Set(shorts, 0x7f)));
    const auto values = hn::PromoteTo(floats, hn::BitCast(halves, bits));
    return e4m3 ? hn::Mul(values, hn::Set(floats, 256)) : values;
  }
}

/// The bits of the least of magnitudes() that is not finite. Without F16C, Highway reads float16's infinity as 65,536.
template <class Stored>
constexpr std::int32_t limit = std::bit_cast<std::int32_t>(std::is_same_v<Stored, Float8E4M3> ? 480.0F
                                                           : std::is_same_v<Stored, Float8E5M2> ||
                                                                   std::is_same_v<Stored, Float16>
                                                               ? 65536.0F
                                                               : HUGE_VALF);

/// The sums of each lane. Magnitudes are compared as integers, among which a NaN is the largest.
struct Lanes {
  hn::Vec<decltype(words)> largest, non_finite;
  hn::Vec<Tag<double>> squares[lanes / double_lanes];
};

/// The lanes of a vector as doubles, one part at a time.
template <class Visit>
HWY_INLINE void widen(hn::Vec<Tag<float>> values, Visit visit) {
  HWY_ALIGN float stored[lanes];
  hn::Store(values, floats, stored);
  for (std::int64_t part = 0; part < lanes / double_lanes; ++part)
    visit(part, hn::PromoteTo(doubles, hn::Load(hn::Rebind<float, Tag<double>>{}, stored + part * double_lanes)));
}

/// Of `count` vectors, `stride` elements apart. It looks for values that are not finite only if a first try met one.
template <bool checks = false, class Stored>
HWY_INLINE Lanes sum_vectors(const Stored* elements, std::int64_t count, std::int64_t stride, std::int64_t ahead) {
  const auto too_large = hn::Set(words, limit<Stored>);
  Lanes sums;
  sums.largest = sums.non_finite = hn::Zero(words);
  for (auto& part : sums.squares) part = hn::Zero(doubles);
  for (std::int64_t index = 0; index < count; ++index) {
    __builtin_prefetch(elements + index * stride + ahead);
    auto bits = hn::BitCast(words, magnitudes(elements + index * stride));
    if constexpr (checks) {
      const auto finite = hn::Lt(bits, too_large);
      sums.non_finite = hn::Sub(sums.non_finite, hn::VecFromMask(words, hn::Not(finite)));
      bits = hn::IfThenElseZero(finite, bits);
    }
    sums.largest = hn::Max(sums.largest, bits);
    widen(hn::BitCast(floats, bits),
          [&](auto part, auto x) HWY_ATTR { sums.squares[part] = hn::MulAdd(x, x, sums.squares[part]); });
  }
  if constexpr (!checks) {
    if (!hn::AllTrue(words, hn::Lt(sums.largest, too_large))) return sum_vectors<true>(elements, count, stride, ahead);
  }
  return sums;
}

/// The same for columns of int8, of which a float can add up 1,024 squares exactly.
HWY_INLINE Lanes sum_vectors(const std::int8_t* elements, std::int64_t count, std::int64_t stride, std::int64_t ahead) {
  Lanes sums;
  sums.largest = sums.non_finite = hn::Zero(words);
  for (auto& part : sums.squares) part = hn::Zero(doubles);
  for (std::int64_t index = 0; index < count;) {
    auto squares = hn::Zero(floats);
    for (const std::int64_t end = std::min(count, index + 1024); index < end; ++index) {
      __builtin_prefetch(elements + index * stride + ahead);
      const auto bytes = hn::LoadU(hn::Rebind<std::int8_t, Tag<float>>{}, elements + index * stride);
      const auto values = hn::Abs(hn::ConvertTo(floats, hn::PromoteTo(words, bytes)));
      sums.largest = hn::Max(sums.largest, hn::BitCast(words, values));
      squares = hn::MulAdd(values, values, squares);
    }
    widen(squares, [&](auto part, auto x) HWY_ATTR { sums.squares[part] = hn::Add(sums.squares[part], x); });
  }
  return sums;
}

/// Adds a row of int8 in integers. The compiler vectorises this with a multiply-add of pairs.
HWY_INLINE void add_int8_row(const std::int8_t* elements, std::int64_t count, ChannelSums& sums) {
  constexpr std::int64_t most_squares = 1 << 16;
  for (std::int64_t index = 0; index < count;) {
    std::int32_t squares = 0;
    std::uint8_t largest = 0;
    for (const std::int64_t end = std::min(count, index + most_squares); index < end; ++index) {
      squares += elements[index] * elements[index];
      largest = std::max(largest, static_cast<std::uint8_t>(std::abs(elements[index])));
    }
    sums.squares += squares;
    sums.absmax = std::max<double>(sums.absmax, largest);
  }
}

template <class Stored>
void add_rows(const Matrix& matrix, ChannelTable table) {
  constexpr std::int64_t ahead = 4096 / sizeof(Stored);
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    const Stored* const elements = static_cast<const Stored*>(matrix.data) + row * matrix.stride;
    ChannelSums sums = table.get(row);
    std::int64_t column = 0;
    if constexpr (std::is_same_v<Stored, std::int8_t>) {
      add_int8_row(elements, matrix.columns, sums);
      column = matrix.columns;
    } else if constexpr (!std::is_same_v<Stored, double>) {
      const Lanes own = sum_vectors(elements, matrix.columns / lanes, lanes, ahead);
      column = matrix.columns / lanes * lanes;
      auto squares = hn::Zero(doubles);
      for (const auto& part : own.squares) squares = hn::Add(squares, part);
      sums.absmax =
          std::max<double>(sums.absmax, std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(words, own.largest))));
      sums.squares += hn::GetLane(hn::SumOfLanes(doubles, squares));
      sums.non_finite += hn::GetLane(hn::SumOfLanes(words, own.non_finite));
    }
    for (; column < matrix.columns; ++column) sums.add(to_real(elements[column]));
    table.set(row, sums);
  }
}

template <class Stored>
void add_columns(const Matrix& matrix, ChannelTable table) {
  const auto* const elements = static_cast<const Stored*>(matrix.data);
  std::int64_t column = 0;
  if constexpr (!std::is_same_v<Stored, double>) {
    for (; column + lanes <= matrix.columns; column += lanes) {
      const Lanes own = sum_vectors(elements + column, matrix.rows, matrix.stride, matrix.rows * matrix.stride);
      widen(hn::BitCast(floats, own.largest), [&](auto part, auto largest) HWY_ATTR {
        double* const absmax = table.numbers + column + part * double_lanes;
        hn::StoreU(hn::Max(hn::LoadU(doubles, absmax), largest), doubles, absmax);
        hn::StoreU(hn::Add(hn::LoadU(doubles, absmax + table.row), own.squares[part]), doubles, absmax + table.row);
      });
      if (hn::AllTrue(words, hn::Eq(own.non_finite, hn::Zero(words)))) continue;
      widen(hn::ConvertTo(floats, own.non_finite), [&](auto part, auto count) HWY_ATTR {
        double* const total = table.numbers + 2 * table.row + column + part * double_lanes;
        hn::StoreU(hn::Add(hn::LoadU(doubles, total), count), doubles, total);
      });
    }
  }
  for (; column < matrix.columns; ++column) {
    ChannelSums sums = table.get(column);
    for (std::int64_t row = 0; row < matrix.rows; ++row) sums.add(to_real(elements[row * matrix.stride + column]));
    table.set(column, sums);
  }
}

}  // namespace

void add_matrix(const Matrix& matrix, bool by_column, ChannelTable table) {
  visit_dtype(matrix.dtype, [&]<class Stored>(Stored) HWY_ATTR {
    if constexpr (is_read_in_place<Stored>) (by_column ? add_columns<Stored> : add_rows<Stored>)(matrix, table);
  });
}

}  // namespace spotter::detail::statistics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spotter::detail::statistics::cpu {

HWY_EXPORT(add_matrix);

void add_to_channels(const Matrix& matrix, bool by_column, ChannelTable table) {
  HWY_DYNAMIC_DISPATCH(add_matrix)(matrix, by_column, table);
}

}  // namespace spotter::detail::statistics::cpu
#endif
