#include <cub/block/block_radix_sort.cuh>

#include "statistics/cuda/slots.cuh"

namespace spotter::detail::statistics::gpu {
namespace {

constexpr int threads = 512;

/// Enough for a median that serves as the shift of the moments.
constexpr int samples_for_a_shift = 31;

template <class T>
using Sort = cub::BlockRadixSort<T, threads, gpu_sample_size<T> / threads>;

template <class T>
union Storage {
  typename Sort<T>::TempStorage sort;
  T sorted[gpu_sample_size<T>];
};

/// A sample, or all of a tensor that is no larger. What is not finite becomes infinite, and so sorts last.
template <class T>
class Sample {
 public:
  __device__ Sample(const Input& input, int most)
      : input_{input}, size_{static_cast<int>(min(input.size, std::int64_t{most}))}, strata_{input.size, size_, 1} {}

  /// Returns the number of finite values.
  __device__ int sort_into(Storage<T>& storage) const {
    if (size_ <= threads) {
      rank_all_pairs(storage.sorted);
    } else {
      sort_by_radix(storage);
    }
    __syncthreads();
    int finite = 0;
    for (int stride = 1 << (31 - __clz(size_)); stride > 0; stride /= 2) {
      if (finite + stride <= size_ && is_finite(storage.sorted[finite + stride - 1])) finite += stride;
    }
    return finite;
  }

 private:
  __device__ T operator[](int index) const {
    if (index >= size_) return infinity<T>;
    const std::int64_t position = size_ == input_.size ? index : strata_.position(index);
    const T value = load<T>(input_.data, input_.dtype, offset_in(layout_of(input_), position));
    return is_finite(value) ? value : infinity<T>;
  }

  /// Costs in proportion to the tensor, where a radix sort would cost as much for ten values as for thousands.
  __device__ void rank_all_pairs(T* values) const {
    const int self = threadIdx.x;
    const T own = (*this)[self];
    values[self] = own;
    __syncthreads();
    int rank = 0;
    for (int other = 0; self < size_ && other < size_; ++other) {
      rank += values[other] < own || (values[other] == own && other < self) ? 1 : 0;
    }
    __syncthreads();
    if (self < size_) values[rank] = own;
  }

  __device__ void sort_by_radix(Storage<T>& storage) const {
    constexpr int items = gpu_sample_size<T> / threads;
#pragma unroll 4
    for (int index = threadIdx.x; index < items * threads; index += threads) storage.sorted[index] = (*this)[index];
    T own[items];
    for (int item = 0; item < items; ++item) own[item] = storage.sorted[item * threads + threadIdx.x];
    __syncthreads();
    Sort<T>{storage.sort}.SortBlockedToStriped(own);
    __syncthreads();
    for (int item = 0; item < items; ++item) storage.sorted[item * threads + threadIdx.x] = own[item];
  }

  const Input& input_;
  int size_;
  Strata strata_;
};

template <class T>
__device__ Bracket<T> choose_bracket(const Work& work, Method method, int c, const T* sorted, int finite) {
  constexpr int samples = gpu_sample_size<T>;
  const int count = finite == 0 ? 1 : method == Method::brackets ? work.range_count : classes;
  if (c >= count) return {infinity<T>, infinity<T>, 0, 0};
  if (finite == 0) return {-infinity<T>, infinity<T>, 0, 0};

  const SampleRange range =
      method == Method::brackets ? work.ranges[c] : SampleRange{c * samples / classes, (c + 1) * samples / classes};
  const auto at = [&](std::int64_t rank) {
    return sorted[min(max(rank * finite / samples, std::int64_t{0}), std::int64_t{finite - 1})];
  };
  const T first = at(range.first);
  const T last = at(range.last);
  const T density = steps / (last - first);
  return {c == 0 ? -infinity<T> : first, c == count - 1 ? infinity<T> : last, first, is_finite(density) ? density : 0};
}

template <class T>
__device__ void sample_tensor(const Work& work, int index, Storage<T>& storage) {
  const Job& job = work.jobs[index];
  const bool sorts = job.method == Method::sort || has_search(job);
  const int finite = Sample<T>{job.input, sorts ? gpu_sample_size<T> : samples_for_a_shift}.sort_into(storage);
  if (threadIdx.x == 0) head_of(work, index).shift = finite > 0 ? storage.sorted[finite / 2] : 0;

  if (has_search(job)) {
    Search& search = work.searches[job.search];
    if (threadIdx.x < classes) {
      brackets_of<T>(search)[threadIdx.x] = choose_bracket(work, job.method, threadIdx.x, storage.sorted, finite);
    }
    for (int slot = threadIdx.x; slot < slots; slot += threads) search.counts[slot] = 0;
  } else if (job.method == Method::sort && finite > 0) {
    for (int place = threadIdx.x; place < 2 * work.layout.fractions; place += threads) {
      record_of(work, index)[RecordLayout::order() + place] = storage.sorted[wanted_rank(work, place, finite)];
    }
  }
}

__global__ void __launch_bounds__(threads) sample_kernel(const __grid_constant__ Work work) {
  __shared__ union {
    Storage<float> narrow;
    Storage<double> wide;
  } storage;
  const Input& input = work.jobs[blockIdx.x].input;
  if (input.size == 0) return;
  if (is_wide(input.dtype)) {
    sample_tensor(work, blockIdx.x, storage.wide);
  } else {
    sample_tensor(work, blockIdx.x, storage.narrow);
  }
}

}  // namespace

void sample(const Work& work, const Stream& stream) {
  launch(sample_kernel, {static_cast<unsigned>(work.job_count), threads}, stream, work);
}

}  // namespace spotter::detail::statistics::gpu
