#include <fmt/ranges.h>

#include <chrono>
#include <spotter/runtime/notice.hpp>
#include <spotter/statistics.hpp>

#include "commands.hpp"
#include "inputs.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "table.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

struct Row {
  const CheckpointTensor* tensor;
  TensorStatistics statistics{};
};

/// Measures tensors a batch at a time, so that they need not fit in memory together.
class Batches {
 public:
  // A timing is of one call over everything, if that fits.
  Batches(const StatsFlags& flags, Device device)
      : flags_{&flags}, device_{device}, batch_bytes_{flags.repeat > 0 ? INT64_MAX : 256 << 20} {}

  void measure(std::span<Row> rows) {
    while (!rows.empty()) {
      std::size_t count = 1;
      std::int64_t bytes = rows[0].tensor->stored_bytes;
      while (count < rows.size() && bytes + rows[count].tensor->stored_bytes <= batch_bytes_)
        bytes += rows[count++].tensor->stored_bytes;
      try {
        measure_on(device_, rows.first(count));
      } catch (const OutOfMemoryError&) {
        if (device_.is_cpu()) throw;
        device_.release_cached_memory();
        if (count > 1) {
          batch_bytes_ = bytes / 2 - 1;
          continue;
        }
        notice(fmt::format("{} does not fit on {}, and is measured on the CPU.", in_quotes(rows[0].tensor->name),
                           device_.name()));
        measure_on(Device::cpu(), rows.first(1));
      }
      rows = rows.subspan(count);
    }
  }

  /// The sum of each batch's best time.
  std::chrono::duration<double> time{};

 private:
  void measure_on(const Device& device, std::span<Row> rows) {
    std::vector<TensorView> views;
    for (const Row& row : rows) {
      // No statistic depends on the order of the elements, and the file's own is the fastest.
      const auto stored = std::make_shared<const TensorView>(row.tensor->file.read(row.tensor->name));
      const TensorView flat{stored->data(), stored->dtype(), {stored->size()}, {}, {.keep_alive = stored}};
      views.push_back(flat.to(device));
    }
    StatisticsPlan plan{views, {.percentiles = flags_->percentiles}, {.threads = flags_->threads}};
    Stream{device}.synchronize();

    std::vector<TensorStatistics> results;
    std::chrono::duration<double> best = std::chrono::hours{24};
    for (int run = 0; run < std::max(flags_->repeat, 1); ++run) {
      const auto start = std::chrono::steady_clock::now();
      plan.run();
      results = plan.results().to_host();
      best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
    }
    time += best;
    for (std::size_t index = 0; index < rows.size(); ++index) rows[index].statistics = std::move(results[index]);
  }

  const StatsFlags* flags_;
  Device device_;
  std::int64_t batch_bytes_;
};

/// Rises down the table: the largest come first, but the smallest `min`, and before both a tensor of only NaN or Inf.
double sort_key(const TensorStatistics& s, std::string_view column) {
  const auto count = [](std::int64_t value) { return static_cast<double>(value); };
  const std::pair<std::string_view, double> columns[]{{"name", 0},
                                                      {"size", count(s.size)},
                                                      {"nans", count(s.nans)},
                                                      {"infs", count(s.posinfs + s.neginfs)},
                                                      {"mean", s.mean},
                                                      {"zeros", count(s.zeros)},
                                                      {"std", s.std},
                                                      {"min", -s.min},
                                                      {"max", s.max},
                                                      {"absmax", s.absmax},
                                                      {"l1", s.l1},
                                                      {"l2", s.l2}};
  const double value = std::ranges::find(columns, column, [](const auto& one) { return one.first; })->second;
  return !std::isnan(value) ? -value : s.size > 0 ? -HUGE_VAL : HUGE_VAL;
}

void print_json(const std::vector<Row>& rows) {
  fmt::print("[");
  for (const char* separator = ""; const auto& [tensor, s] : rows) {
    Json object{{"name", tensor->name},
                {"file", tensor->path.string()},
                {"dtype", tensor->type_name},
                {"shape", tensor->shape}};
    object.update(!tensor->dtype ? Json{{"skipped", true}}
                                 : Json{{"size", s.size},
                                        {"nans", s.nans},
                                        {"posinfs", s.posinfs},
                                        {"neginfs", s.neginfs},
                                        {"zeros", s.zeros},
                                        {"nonzeros", s.nonzeros},
                                        {"mean", s.mean},
                                        {"std", s.std},
                                        {"min", s.min},
                                        {"max", s.max},
                                        {"absmax", s.absmax},
                                        {"l1", json_number(s.l1)},
                                        {"l2", json_number(s.l2)},
                                        {"percentiles", s.percentiles}});
    fmt::print("{}\n{}", std::exchange(separator, ","), to_text(object));
  }
  fmt::print("\n]\n");
}

void print_table(const std::vector<Row>& rows, const std::vector<double>& percentiles, bool with_files) {
  std::vector<std::string> heading{"name", "dtype", "shape", "mean", "std", "min"};
  if (with_files) heading.insert(heading.begin() + 1, "file");
  for (const double percentile : percentiles) heading.push_back(fmt::format("p{}", percentile));
  heading.insert(heading.end(), {"max", "l2", "zeros", "nans", "infs"});
  Table table{heading, with_files ? 4U : 3U};
  for (const auto& [tensor, s] : rows) {
    std::vector<std::string> row{printable(tensor->name), printable(tensor->type_name),
                                 fmt::format("[{}]", fmt::join(tensor->shape, ", "))};
    if (with_files) row.insert(row.begin() + 1, printable(tensor->path.string()));
    if (tensor->dtype) {
      for (const std::vector<double>& measures : {{s.mean, s.std, s.min}, s.percentiles, {s.max, s.l2}}) {
        for (const double measure : measures) row.push_back(fmt::format("{:.4g}", measure));
      }
      for (const std::int64_t count : {s.zeros, s.nans, s.posinfs + s.neginfs}) row.push_back(std::to_string(count));
    } else {
      row.emplace_back("skipped");
    }
    table.add(std::move(row));
  }
  fmt::print("{}", table.text());
}

}  // namespace

void stats(const StatsFlags& flags) {
  const Device device = Device::parse(flags.device);
  const Checkpoint checkpoint{flags.files};
  std::vector<Row> rows;
  std::vector<Row> skipped;
  for (const CheckpointTensor& tensor : checkpoint.tensors) {
    if (checkpoint.selects(tensor.name, flags.include, flags.exclude))
      (tensor.dtype ? rows : skipped).push_back({&tensor});
  }
  if (rows.empty() && skipped.empty() && !checkpoint.tensors.empty()) {
    throw ArgumentError{
        fmt::format("--include and --exclude leave no tensor. A pattern must match a whole name, such as {}.",
                    in_quotes(checkpoint.tensors[0].name))};
  }
  if (rows.empty() && !skipped.empty()) {
    const CheckpointTensor& one = *skipped[0].tensor;
    throw FileError{fmt::format("Nothing of {} can be measured: the dtype {} of {} is unknown, and all {} are skipped.",
                                in_quotes(one.path.string()), in_quotes(one.type_name), in_quotes(one.name),
                                skipped.size())};
  }

  Batches batches{flags, device};
  batches.measure(rows);
  std::int64_t elements = 0;
  for (const Row& row : rows) elements += row.statistics.size;
  std::ranges::stable_sort(rows, {}, [&](const Row& row) { return sort_key(row.statistics, flags.sort); });
  rows.insert(rows.end(), skipped.begin(), skipped.end());

  if (flags.json) {
    print_json(rows);
  } else {
    print_table(rows, flags.percentiles, checkpoint.repeats_names);
  }
  if (flags.repeat == 0) return;
  fmt::print(flags.json ? stderr : stdout, "best of {}: {:.3f} ms for {} elements on {}\n", flags.repeat,
             1e3 * batches.time.count(), elements, device.description());
}

}  // namespace spotter::cli
