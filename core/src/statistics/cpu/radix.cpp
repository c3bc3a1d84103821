#include "statistics/cpu/radix.hpp"

#include <bit>
#include <bitset>

#include "statistics/keys.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

constexpr int first_digit_bits = std::bit_width(Desk::counter_count - 1);

/// The trailing bits of a float that are zero in every value of a dtype.
int unused_bits(DType dtype) {
  if (dtype == DType::bfloat16 || size_of(dtype) == 1) return 16;
  return dtype == DType::float16 ? 13 : 0;
}

template <class T>
class RadixSelection {
 public:
  RadixSelection(Reader<T>& reader, std::int64_t finite, std::span<Wanted<T>> wanted)
      : reader_{reader}, cells_{{0, 0, finite, wanted}}, wanted_{wanted} {}

  void run() {
    while (population() > static_cast<std::int64_t>(reader_.capacity())) {
      if (open_bits_ <= unused_bits(reader_.input().dtype)) return read_off_values();
      count_next_digit();
    }
    select_among_all();
  }

 private:
  /// The values whose keys start alike, among which some wanted ranks lie.
  struct Cell {
    Key<T> first_key;
    std::int64_t first_rank;
    std::int64_t count;
    std::span<Wanted<T>> wanted;
  };

  [[nodiscard]] std::int64_t population() const {
    std::int64_t total = 0;
    for (const Cell& cell : cells_) total += cell.count;
    return total;
  }

  [[nodiscard]] bool whole() const { return open_bits_ == key_bits<T>; }

  static std::size_t first_digit(Key<T> key) { return key >> (key_bits<T> - first_digit_bits); }

  /// The index of the key's cell, or -1. There has been a pass.
  [[nodiscard]] std::ptrdiff_t cell_of(Key<T> key) const {
    if (!first_digits_[first_digit(key)]) return -1;
    const Key<T> first_key = key >> open_bits_ << open_bits_;
    const auto cell = std::partition_point(cells_.begin(), cells_.end(),
                                           [&](const Cell& known) { return known.first_key < first_key; });
    return cell != cells_.end() && cell->first_key == first_key ? cell - cells_.begin() : -1;
  }

  void count_next_digit() {
    const int bits = std::min(open_bits_, first_digit_bits - static_cast<int>(std::bit_width(cells_.size() - 1)));
    const int shift = open_bits_ - bits;
    const std::size_t digits = std::size_t{1} << bits;
    for (Desk& desk : reader_.desks()) desk.counters.fill(0);
    reader_.sweep([&](std::span<const T> values, T*, Tally&, Desk& desk) -> std::size_t {
      if (whole()) {
        for (const T value : values) ++desk.counters[first_digit(key_of(value))];
        return 0;
      }
      for (const T value : values) {
        const Key<T> key = key_of(value);
        if (const std::ptrdiff_t cell = cell_of(key); cell >= 0)
          ++desk.counters[cell * digits + (key >> shift) % digits];
      }
      return 0;
    });

    std::vector<Cell> finer;
    first_digits_.reset();
    for (std::size_t index = 0; index < cells_.size(); ++index) {
      auto [first_key, rank, ignored, wanted] = cells_[index];
      for (std::size_t digit = 0; !wanted.empty(); ++digit) {
        std::int64_t count = 0;
        for (const Desk& desk : reader_.desks()) count += desk.counters[index * digits + digit];
        std::size_t inside = 0;
        while (inside < wanted.size() && wanted[inside].rank < rank + count) ++inside;
        if (inside > 0) {
          finer.push_back({first_key | static_cast<Key<T>>(digit) << shift, rank, count, wanted.first(inside)});
          first_digits_.set(first_digit(finer.back().first_key));
        }
        wanted = wanted.subspan(inside);
        rank += count;
      }
    }
    cells_ = std::move(finer);
    open_bits_ = shift;
  }

  /// Each cell holds one value. The unused bits of a key are zeros for a positive value and ones for a negative one.
  void read_off_values() {
    for (const Cell& cell : cells_) {
      const bool negative = cell.first_key < key_of(T{0});
      const Key<T> key = cell.first_key | (negative ? (Key<T>{1} << open_bits_) - 1 : 0);
      for (Wanted<T>& one : cell.wanted) one.value = value_of<T>(key);
    }
  }

  void select_among_all() {
    const bool first_digit_decides = open_bits_ == key_bits<T> - first_digit_bits;
    reader_.sweep([&](std::span<const T> values, T* kept, Tally&, Desk&) {
      if (whole()) return static_cast<std::size_t>(std::copy(values.begin(), values.end(), kept) - kept);
      std::size_t count = 0;
      for (const T value : values) {
        kept[count] = value;
        count += first_digit_decides ? first_digits_[first_digit(key_of(value))] : cell_of(key_of(value)) >= 0;
      }
      return count;
    });

    std::vector<Wanted<T>> among_kept;
    std::int64_t kept_before = 0;
    for (const Cell& cell : cells_) {
      for (const Wanted<T>& one : cell.wanted) among_kept.push_back({one.rank - cell.first_rank + kept_before, 0});
      kept_before += cell.count;
    }
    reader_.run().select(reader_.candidates(), reader_.spare(), 0, among_kept);
    for (std::size_t index = 0; index < wanted_.size(); ++index) wanted_[index].value = among_kept[index].value;
  }

  Reader<T>& reader_;
  std::vector<Cell> cells_;
  std::span<Wanted<T>> wanted_;
  /// The trailing bits in which the keys of one cell may differ.
  int open_bits_ = key_bits<T>;
  std::bitset<Desk::counter_count> first_digits_;
};

}  // namespace

template <class T>
void select_by_radix(Reader<T>& reader, std::int64_t finite, std::span<Wanted<T>> wanted) {
  RadixSelection<T>{reader, finite, wanted}.run();
}

template void select_by_radix(Reader<float>&, std::int64_t, std::span<Wanted<float>>);
template void select_by_radix(Reader<double>&, std::int64_t, std::span<Wanted<double>>);

}  // namespace spotter::detail::statistics::cpu
