#include "page/thinning.hpp"

#include "page/packing.hpp"

namespace spotter::cli {
namespace {

/// What a browser draws without delay, and what bounds the memory here.
constexpr double max_buckets = 20'000;
constexpr double max_cells = 2e6;

// Bits of the significand that are kept: for 6, 4 and 2 decimal digits.
constexpr int most_bits = 20, middle_bits = 14, least_bits = 7;

struct Cell {
  double sum = 0, count = 0, low = INFINITY, high = -INFINITY;

  void join(const Cell& other) {
    *this = {sum + other.sum, count + other.count, std::min(low, other.low), std::max(high, other.high)};
  }

  [[nodiscard]] double mean() const {
    if (count == 0) return absent;
    return std::isnan(sum) ? NAN : std::isinf(sum) ? sum : std::clamp(sum / count, low, high);
  }
};

/// A double's sign, and its exponent and first bits as one integer, so that near values have near codes.
struct Code {
  Code() = default;
  Code(double value, int bits) : negative{std::isnan(value) ? is_absent(value) : std::signbit(value)} {
    const auto pattern = std::bit_cast<std::int64_t>(std::isnan(value) ? double{NAN} : std::abs(value));
    const std::int64_t below = pattern >> (52 - bits);
    size = (pattern + (std::int64_t{1} << (51 - bits))) >> (52 - bits);
    if (size >> bits != below >> bits && size >> bits == 0x7ff) size = below;  // Nothing rounds to infinity.
  }

  /// The step from an earlier code, with a change of sign in the lowest bit.
  std::int64_t operator-(const Code& other) const { return 2 * (size - other.size) + (negative != other.negative); }

  bool negative = false;
  std::int64_t size = 0;
};

class Buckets {
 public:
  /// Of `width` rows each. The marked rows and the last one are kept apart, unless there are few buckets.
  Buckets(const Quantity& quantity, const ThinningRequest& request, std::size_t width)
      : iterations_{quantity.iterations}, series_{request.cells.size()} {
    constexpr std::size_t room_for_marks = 16;
    const std::size_t rows = iterations_.size();
    for (std::size_t row = 0; row < rows; row += width) edges_.push_back(row);
    if (edges_.size() >= room_for_marks) {
      edges_.push_back(rows - 1);
      for (const std::int64_t mark : request.marks) {
        const std::size_t row = std::ranges::lower_bound(iterations_, mark) - iterations_.begin();
        if (row < rows) edges_.insert(edges_.end(), {row, row + 1});
      }
    }
    edges_.push_back(rows);
    std::ranges::sort(edges_);
    edges_.erase(std::unique(edges_.begin(), edges_.end()), edges_.end());
    cells_.resize(size() * series_);
  }

  [[nodiscard]] std::size_t size() const { return edges_.size() - 1; }

  void read(const Quantity& quantity, const ThinningRequest& request) {
    for_each_row(quantity, [&](std::size_t row, std::span<const double> values) {
      for (Cell* cell = cells_at(row); const std::size_t index : request.cells) {
        const double value = values[index];
        if (!is_absent(value)) cell->join(std::isfinite(value) ? Cell{value, 1, value, value} : Cell{value, 1});
        ++cell;
      }
    });
  }

  /// Our width must be a multiple of theirs.
  void take(const Buckets& finer) {
    for (std::size_t bucket = 0; bucket < finer.size(); ++bucket) {
      Cell* const cells = cells_at(finer.edges_[bucket]);
      for (std::size_t series = 0; series < series_; ++series) cells[series].join(finer.at(bucket, series));
    }
  }

  /// Each mean is a step from the one before it, and each extreme a step from its mean.
  [[nodiscard]] ThinnedColumn pack(int wanted_bits) const {
    Packer packer;
    pack_iterations(packer, [&](std::size_t bucket) { return edges_[bucket]; });
    pack_iterations(packer, [&](std::size_t bucket) { return edges_[bucket + 1] - 1; });
    Code last;
    int last_bits = most_bits;
    for (std::size_t series = 0; series < series_; ++series) {
      const int bits = bits_for(series, wanted_bits);
      packer.add(bits - last_bits);
      last.size = last.size << bits >> std::exchange(last_bits, bits);
      for (std::size_t bucket = 0; bucket < size(); ++bucket) {
        const Cell& cell = at(bucket, series);
        const Code mean{cell.mean(), bits};
        packer.add(mean - std::exchange(last, mean));
        if (edges_[bucket + 1] - edges_[bucket] == 1) continue;
        for (const double extreme : {cell.low, cell.high})
          packer.add(cell.low <= cell.high ? Code{extreme, bits} - mean : 0);
      }
    }
    return {size(), packer.finish()};
  }

 private:
  [[nodiscard]] const Cell& at(std::size_t bucket, std::size_t series) const {
    return cells_[bucket * series_ + series];
  }

  Cell* cells_at(std::size_t row) {
    return &cells_[(std::ranges::upper_bound(edges_, row) - edges_.begin() - 1) * series_];
  }

  /// As changes of the step between them, which are zero at a steady pace.
  template <class RowOf>
  void pack_iterations(Packer& packer, RowOf row_of) const {
    std::int64_t last = 0, last_step = 0;
    for (std::size_t bucket = 0; bucket < size(); ++bucket) {
      const std::int64_t iteration = iterations_[row_of(bucket)];
      const std::int64_t step = iteration - std::exchange(last, iteration);
      packer.add(step - std::exchange(last_step, step));
    }
  }

  /// A series that hardly moves, like the norm of a pretrained weight, gets more, so that it is drawn without stairs.
  [[nodiscard]] int bits_for(std::size_t series, int wanted) const {
    Cell all;
    for (std::size_t bucket = 0; bucket < size(); ++bucket) all.join(at(bucket, series));
    if (!(all.low < all.high)) return all.low == 0 || all.low > all.high ? most_bits : std::max(wanted, middle_bits);
    const double stillness = std::log2(std::max(-all.low, all.high) / (all.high - all.low));
    return static_cast<int>(std::clamp<double>(std::round(least_bits + stillness), wanted, most_bits));
  }

  std::span<const std::int64_t> iterations_;
  std::size_t series_;
  /// The first row of each bucket, and the number of rows.
  std::vector<std::size_t> edges_;
  std::vector<Cell> cells_;
};

}  // namespace

ThinnedColumn thin(const Quantity& quantity, const ThinningRequest& request) {
  const auto fits = [&](const ThinnedColumn& thinned) {
    return static_cast<double>(thinned.packed.size()) <= request.bytes;
  };
  const auto rows = static_cast<double>(quantity.iterations.size());
  const double affordable = std::min(request.bytes, max_cells) / static_cast<double>(request.cells.size());
  const auto width = static_cast<std::size_t>(std::ceil(rows / std::clamp(affordable, 1.0, max_buckets)));
  Buckets finest{quantity, request, width};
  finest.read(quantity, request);

  const bool names_a_place = quantity.key.ends_with("_index");
  const int bits = names_a_place ? most_bits : request.cells.size() == 1 ? middle_bits : least_bits;
  ThinnedColumn thinned = finest.pack(bits);
  for (const int more : {middle_bits, most_bits}) {
    if (!fits(thinned) || bits == most_bits) break;
    ThinnedColumn finer = finest.pack(more);
    if (!fits(finer)) break;
    thinned = std::move(finer);
  }
  for (double factor = 1; !fits(thinned) && thinned.buckets > 1;) {
    const double excess = static_cast<double>(thinned.packed.size()) / std::max(request.bytes, 1.0);
    factor = std::min(std::max(factor + 1, std::ceil(factor * excess)), rows);
    Buckets coarser{quantity, request, width * static_cast<std::size_t>(factor)};
    coarser.take(finest);
    thinned = coarser.pack(bits);
  }
  return thinned;
}

}  // namespace spotter::cli
