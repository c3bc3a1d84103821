#include <fmt/ranges.h>

#include <chrono>
#include <spotter/interop.hpp>
#include <spotter/statistics.hpp>

#include "commands.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "table.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

void print_json(const std::vector<StoredTensor>& tensors, const std::vector<TensorStatistics>& results) {
  fmt::print("[");
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const TensorStatistics& s = results[index];
    const Json object{{"name", tensors[index].name},
                      {"dtype", tensors[index].type_name},
                      {"shape", tensors[index].shape},
                      {"size", s.size},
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
                      {"percentiles", s.percentiles}};
    fmt::print("{}\n{}", index > 0 ? "," : "", to_text(object));
  }
  fmt::print("\n]\n");
}

void print_table(const std::vector<StoredTensor>& tensors, const std::vector<TensorStatistics>& results,
                 const std::vector<double>& percentiles) {
  std::vector<std::string> heading{"name", "dtype", "shape", "mean", "std", "min"};
  for (const double percentile : percentiles) heading.push_back(fmt::format("p{}", percentile));
  heading.insert(heading.end(), {"max", "l2", "zeros", "nans", "infs"});
  Table table{heading, 3};
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const TensorStatistics& s = results[index];
    std::vector<std::string> row{printable(tensors[index].name), tensors[index].type_name,
                                 fmt::format("[{}]", fmt::join(tensors[index].shape, ", "))};
    for (const std::vector<double>& measures : {{s.mean, s.std, s.min}, s.percentiles, {s.max, s.l2}}) {
      for (const double measure : measures) row.push_back(fmt::format("{:.4g}", measure));
    }
    for (const std::int64_t count : {s.zeros, s.nans, s.posinfs + s.neginfs}) row.push_back(std::to_string(count));
    table.add(std::move(row));
  }
  fmt::print("{}", table.text());
}

}  // namespace

void stats(const StatsFlags& flags) {
  const Device device = Device::parse(flags.device);
  const TensorFile file{flags.file};
  const std::vector<StoredTensor>& tensors = file.tensors();
  std::vector<TensorView> views;
  std::int64_t elements = 0;
  for (const StoredTensor& tensor : tensors) {
    // No statistic depends on the order of the elements, and the file's own is the fastest.
    const auto stored = std::make_shared<const TensorView>(file.read(tensor.name));
    const TensorView flat{stored->data(), stored->dtype(), {stored->size()}, {}, {.keep_alive = stored}};
    elements += views.emplace_back(flat.to(device)).size();
  }
  StatisticsPlan plan{views, {.percentiles = flags.percentiles}, {.threads = flags.threads}};
  Stream{device}.synchronize();

  std::vector<TensorStatistics> results;
  std::chrono::duration<double> best = std::chrono::hours{24};
  for (int run = 0; run < std::max(flags.repeat, 1); ++run) {
    const auto start = std::chrono::steady_clock::now();
    plan.run();
    results = plan.results().to_host();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }

  if (flags.json) {
    print_json(tensors, results);
  } else {
    print_table(tensors, results, flags.percentiles);
  }
  if (flags.repeat == 0) return;
  fmt::print(flags.json ? stderr : stdout, "best of {}: {:.3f} ms for {} elements on {}\n", flags.repeat,
             1e3 * best.count(), elements, device.description());
}

}  // namespace spotter::cli
