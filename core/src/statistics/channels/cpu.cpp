// Cuts the tensors into tasks for the threads, and hands each task's elements to the kernels.

#include <algorithm>

#include "runtime/cpu/denormals.hpp"
#include "statistics/channels/cpu_kernels.hpp"
#include "statistics/cpu/reader.hpp"
#include "statistics/keys.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// The elements of a task, about.
constexpr std::int64_t task_size = std::int64_t{1} << 19;
/// Each slice costs a table of sums.
constexpr std::int64_t least_slice = 256;
/// The most columns of a task, whose sums stay in the cache, and the most elements that are decoded at once.
constexpr std::int64_t widest = 4096;
/// Columns are summed in registers over this many rows.
constexpr std::int64_t rows_at_once = 8;

struct Task {
  const ChannelJob* job;
  std::int64_t slice, first_outer, end_outer, first_channel, channels;
};

/// Shows the kernels a matrix of an input's positions: in place if they can read it, and otherwise decoded.
class Feeder {
 public:
  void add(const Input& input, std::int64_t start, Matrix matrix, bool by_column, ChannelTable table) {
    const bool in_place = visit_dtype(input.dtype, []<class T>(T) { return is_read_in_place<T>; });
    if (in_place && input.layout.contiguous() && input.minus == nullptr) {
      matrix.data = static_cast<const std::byte*>(input.data) + start * size_of(input.dtype);
      return add_to_channels(matrix, by_column, table);
    }
    is_wide(input.dtype) ? decode<double>(input, start, matrix, by_column, table)
                         : decode<float>(input, start, matrix, by_column, table);
  }

 private:
  template <class T>
  void decode(const Input& input, std::int64_t start, const Matrix& matrix, bool by_column, ChannelTable table) {
    buffer_.resize((rows_at_once + 2) * widest * sizeof(double));
    std::byte* const gathered = buffer_.data();
    std::byte* const gathered_minus = gathered + widest * sizeof(double);
    auto* const values = reinterpret_cast<T*>(gathered_minus + widest * sizeof(double));
    for (std::int64_t first_row = 0; first_row < matrix.rows; first_row += rows_at_once) {
      const std::int64_t rows = std::min(rows_at_once, matrix.rows - first_row);
      for (std::int64_t column = 0; column < matrix.columns; column += widest) {
        const std::int64_t columns = std::min(widest, matrix.columns - column);
        for (std::int64_t row = 0; row < rows; ++row) {
          const auto read = [&](const void* data, const Layout& layout, std::byte* buffer) {
            const std::int64_t position = start + (first_row + row) * matrix.stride + column;
            return data == nullptr ? nullptr : read_elements(data, layout, input.dtype, position, columns, buffer);
          };
          kernels<T>().decode(read(input.data, input.layout, gathered),
                              read(input.minus, input.minus_layout, gathered_minus), input.dtype,
                              {values + row * columns, static_cast<std::size_t>(columns)});
        }
        add_to_channels({values, dtype_of<T>, rows, columns, columns}, by_column,
                        {table.numbers + (by_column ? column : first_row), table.row});
      }
    }
  }

  std::vector<std::byte> buffer_;
};

void run(const Task& task, Feeder& feeder) {
  const ChannelJob& job = *task.job;
  const ChannelTable table{job.table(task.slice).numbers + task.first_channel, job.channels};
  const bool by_column = job.inner == 1;
  for (std::int64_t outer = task.first_outer; outer < task.end_outer; outer += by_column ? rows_at_once : 1) {
    const std::int64_t start = (outer * job.channels + task.first_channel) * job.inner;
    const std::int64_t rows = std::min(rows_at_once, task.end_outer - outer);
    feeder.add(job.input, start,
               by_column ? Matrix{nullptr, job.input.dtype, rows, task.channels, job.channels}
                         : Matrix{nullptr, job.input.dtype, task.channels, job.inner, job.inner},
               by_column, table);
  }
}

}  // namespace

void sum_channels(std::span<ChannelJob> jobs, const EngineOptions& options) {
  std::vector<Task> tasks;
  std::vector<std::vector<double>> partial;
  std::int64_t elements = 0;
  for (ChannelJob& job : jobs) {
    const std::int64_t height = std::min(job.outer, std::max(least_slice, task_size / (job.channels * job.inner)));
    const std::int64_t width = job.inner == 1 ? widest : std::max<std::int64_t>(task_size / (height * job.inner), 1);
    job.slices = (job.outer + height - 1) / height;
    job.partial = partial.emplace_back(job.partial_size()).data();
    for (std::int64_t slice = 0; slice < job.slices; ++slice) {
      for (std::int64_t channel = 0; channel < job.channels; channel += width) {
        tasks.push_back({&job, slice, slice * height, std::min((slice + 1) * height, job.outer), channel,
                         std::min(width, job.channels - channel)});
      }
    }
    elements += job.input.size;
  }
  const int threads = options.threads > 0 ? options.threads : available_cores();
  std::vector<Feeder> feeders(std::clamp<std::int64_t>(elements / task_size, 1, threads));
  parallel_for(std::ssize(tasks), static_cast<int>(feeders.size()),
               [&](std::int64_t task, int worker) { run(tasks[task], feeders[worker]); });
  const KeepDenormals ieee;
  for (const ChannelJob& job : jobs) {
    for (std::int64_t channel = 0; job.slices > 1 && channel < job.channels; ++channel) job.add_up_slices(channel);
  }
}

}  // namespace spotter::detail::statistics::cpu
