#pragma once

// From values to slots, and from ranks to slots.

#include "statistics/cuda/tiles.cuh"

namespace spotter::detail::statistics::gpu {

/// Places within a class.
inline constexpr int at_lo = 0;
inline constexpr int at_hi = slots_in_class - 2;
inline constexpr int in_gap = slots_in_class - 1;
inline constexpr int steps = at_hi - 1;

__device__ inline bool is_step(int slot) { return slot % slots_in_class != at_lo && slot % slots_in_class < at_hi; }

__device__ inline bool has_search(const Job& job) {
  return job.method == Method::brackets || job.method == Method::eighths;
}

template <class T>
__device__ Bracket<T>* brackets_of(Search& search) {
  if constexpr (std::is_same_v<T, float>) {
    return search.narrow;
  } else {
    return search.wide;
  }
}

/// A map from finite values to slots that never decreases, since each rounding in it is monotonic.
template <class T>
class SlotFinder {
 public:
  struct Found {
    unsigned slot;
    bool is_step;
  };

  /// The whole block makes it together, and waits for each other here. Null gives one that must not be used.
  __device__ explicit SlotFinder(Search* search) {
    if (search != nullptr && threadIdx.x < classes) table()[threadIdx.x] = brackets_of<T>(*search)[threadIdx.x];
    __syncthreads();
    quarters_[0] = table()[2].lo;
    quarters_[1] = table()[4].lo;
    quarters_[2] = table()[6].lo;
  }

  __device__ Found operator()(T x) const {
    const bool upper_half = x >= quarters_[1];
    // The class is kept as an offset in bytes, which saves the shifts of an index.
    constexpr unsigned width = sizeof(Bracket<T>);
    unsigned offset = (upper_half ? 4 * width : 0) | (x >= (upper_half ? quarters_[2] : quarters_[0]) ? 2 * width : 0);
    offset |= x >= at(offset + width).lo ? width : 0;
    const Bracket<T> bracket = at(offset);
    unsigned place = 1 + min(saturate((x - bracket.origin) * bracket.density), steps - 1U);
    place = x < bracket.hi ? place : x == bracket.hi ? at_hi : in_gap;
    place = x == bracket.lo ? at_lo : place;
    return {offset * (slots_in_class / width) + place, place - 1 < steps};
  }

 private:
  __device__ static Bracket<T>* table() {
    __shared__ Bracket<T> brackets[classes];
    return brackets;
  }

  __device__ static const Bracket<T>& at(unsigned offset) {
    return *reinterpret_cast<const Bracket<T>*>(reinterpret_cast<const std::byte*>(table()) + offset);
  }

  // A NaN comes only from a density of 0, and must then be step 0 like every other value of the bracket.
  // PTX defines these conversions for values out of range, where CUDA's intrinsics do not.
  __device__ static unsigned saturate(float value) {
    unsigned step = 0;
    asm("cvt.rzi.u32.f32 %0, %1;" : "=r"(step) : "f"(value));
    return step;
  }
  __device__ static unsigned saturate(double value) {
    unsigned step = 0;
    asm("cvt.rzi.u32.f64 %0, %1;" : "=r"(step) : "d"(fmax(value, 0.0)));
    return step;
  }

  T quarters_[3];
};

/// The slot that holds a rank, given how many values come before each slot.
__device__ inline int slot_of_rank(const unsigned long long* before, std::int64_t rank) {
  int slot = 0;
  for (int stride = slots / 2; stride > 0; stride /= 2) {
    if (before[slot + stride] <= static_cast<unsigned long long>(rank)) slot += stride;
  }
  return slot;
}

/// The rank that the record wants at this place among its order statistics.
__device__ inline std::int64_t wanted_rank(const Work& work, int place, std::int64_t finite) {
  const Ranks ranks{work.fractions[place / 2], finite};
  return place % 2 == 0 ? ranks.lower : ranks.upper;
}

}  // namespace spotter::detail::statistics::gpu
