// How large a report is, and how large it may be.

#include <fstream>
#include <spotter/extensions.hpp>
#include <spotter/nn/random.hpp>
#include <spotter/reporters.hpp>

#include "support/notices.hpp"
#include "support/reports.hpp"
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

/// The bytes of a report with the default statistics of tensors that are new in each step.
double bytes_of(const std::filesystem::path& path, int tensors, std::int64_t steps, bool compress) {
  constexpr std::int64_t each = 32;
  nn::Random random;
  const Tensor all = Tensor::zeros({2 * tensors, each});
  std::vector<Parameter> parameters;
  for (std::int64_t row = 0; row < 2 * tensors; row += 2)
    parameters.push_back({"W" + std::to_string(row), all.rows(row, row + 1), all.rows(row + 1, row + 2)});
  ExtensionManager manager{parameters, {.length = iterations(steps)}};
  manager.extend(ParameterStatistics{});
  manager.extend(Hdf5Reporter{path, {.commit_interval = 1e9, .compress = compress}});
  while (manager.running()) manager.step([&](Context&) { all.copy_from(random.normal(all.shape())); });
  manager.finish();
  return static_cast<double>(file_size(path));
}

/// The bytes of the events of a table of the tensors "W0" to "W9", in a run that ends early after 100 steps.
std::string events_of(const TensorBoardOptions& options, std::int64_t length = 100) {
  const ScratchFolder folder;
  Axis names{"parameter"};
  for (int index = 0; index < 10; ++index) names.labels.push_back("W" + std::to_string(index));
  const Value table = Value{Tensor::zeros({10})}.with_axes({std::make_shared<const Axis>(names)});
  ExtensionManager manager{std::vector<Parameter>{}, {.length = iterations(length)}};
  manager.extend(TensorBoardReporter{folder / "events", options});
  for (int step = 0; step < 100; ++step) {
    manager.step([&](Context& context) {
      context.report("loss", 1);
      context.report("t/norm", table);
    });
  }
  manager.finish();
  const std::filesystem::directory_iterator only{folder / "events"};
  std::ifstream file{only->path(), std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void record(const ScratchFolder& folder, const std::function<void(Context&)>& step) {
  Trainer trainer{scripted(step), iterations(1)};
  trainer.extend(Hdf5Reporter{folder / "report.h5", {.overwrite = true}});
  trainer.run();
}

}  // namespace

TEST_CASE("a report takes under 280 bytes for each tensor and step, or 160 compressed, with the same values") {
  const ScratchFolder folder;
  CHECK(bytes_of(folder / "plain.h5", 300, 128, false) / (300 * 128) < 280);
  CHECK(bytes_of(folder / "small.h5", 300, 128, true) / (300 * 128) < 160);
  CHECK((contents_of(folder / "plain.h5") == contents_of(folder / "small.h5")));
}

TEST_CASE("a compressed table equals a plain one as it widens, skips rows and is cut by a resume") {
  const double interval = GENERATE(0.0, 1e9);
  const auto step = [](Context& context) {
    const std::int64_t iteration = context.progress().iteration;
    context.report("t/always", 1);
    if (iteration % 7 == 0) return;
    Axis names{"parameter"};
    for (std::int64_t index = iteration % 3; index < 4 * iteration; ++index)
      names.labels.push_back(std::to_string(index));
    const auto count = std::ssize(names.labels);
    const Axes axes{std::make_shared<const Axis>(names), std::make_shared<const Axis>(Axis{"percentile", {}, {1, 50}})};
    nn::Random random{static_cast<std::uint64_t>(iteration)};
    context.report("t/one", Value{random.normal({count})}.with_axes({axes[0]}));
    context.report("t/two", Value{random.normal({count, 2})}.with_axes(axes));
  };
  const auto contents = [&](bool compress) {
    const ScratchFolder folder;
    for (const std::int64_t steps : {45, 70}) {
      Trainer trainer{scripted(step), iterations(steps)};
      trainer.extend(Snapshot{folder.path(), {.autoload = true, .on_stop = false}}, {.trigger = every(iterations(27))});
      trainer.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = interval, .compress = compress}});
      trainer.run();
    }
    return contents_of(folder / "report.h5");
  };
  CHECK((contents(true) == contents(false)));
}

TEST_CASE("one step of 3,000 tensors takes under 5 MB") {
  const ScratchFolder folder;
  CHECK(bytes_of(folder / "report.h5", 3000, 1, false) < 5e6);
}

TEST_CASE("a report's size is linear in its keys") {
  const ScratchFolder folder;
  record(folder, [](Context& context) {
    for (int key = 0; key < 3000; ++key) context.report("key" + std::to_string(key), key);
  });
  CHECK(file_size(folder / "report.h5") < 3000 * 6000);
  CHECK(ReportReader{folder / "report.h5"}.read("main/key2999") == Numbers{2999});
}

TEST_CASE("a value past a report's limits is refused by name before it is computed") {
  const ScratchFolder folder;
  const auto unread = [](const Shape& shape) {
    return Value::derive({}, shape, DType::float64, [](auto, auto) { throw Error{"It was read."}; });
  };
  CHECK_THROWS_WITH(record(folder,
                           [&](Context& context) {
                             context.report("huge", unread({1 << 15, 1 << 14}));
                           }),
                    says("\"main/huge\"") && says("at most 268435456 elements"));
  const auto many = [](Context& context) {
    for (int key = 0; key <= 100'000; ++key) context.report("key" + std::to_string(key), key);
  };
  CHECK_THROWS_WITH(record(folder, many), says("\"main/key0\"") && says("at most 100000 keys"));
  Axis names{"token"};
  for (int index = 0; index <= 1'000'000; ++index) names.labels.push_back(std::to_string(index));
  const Value wide = unread({1'000'001}).with_axes({std::make_shared<const Axis>(std::move(names))});
  CHECK_THROWS_WITH(record(folder, [&](Context& context) { context.report("t/x", wide); }),
                    says("\"t/x\"") && says("at most 1000000 labels"));
}

TEST_CASE("findings are kept across commits and cut by a resume") {
  const ScratchFolder folder;
  const auto run = [&](std::int64_t steps) {
    Trainer trainer{scripted([](Context& context) {
                      count_up(context);
                      context.report(Finding{"rule", std::to_string(context.progress().iteration)});
                    }),
                    iterations(steps)};
    trainer.extend(Snapshot{folder.path(), {.autoload = true, .on_stop = false}}, {.trigger = every(iterations(2))});
    trainer.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = 0}});
    trainer.run();
    std::string tensors;
    for (const Finding& finding : ReportReader{folder / "report.h5"}.findings()) tensors += finding.tensor;
    return tensors;
  };
  CHECK(run(3) == "123");
  CHECK(run(6) == "123456");
  CHECK(run(7) == "1234567");
}

TEST_CASE("TensorBoard's tables can be written less often and for fewer tensors, and its numbers stay") {
  const std::string events = events_of({.table_interval = 25, .tensors = {"W[12]"}});
  CHECK(count_of(events, "main/loss") == 100);
  CHECK(count_of(events, "t/norm/W1") == 5);
  CHECK(count_of(events, "t/norm/") == 10);
  CHECK_THROWS_AS((TensorBoardReporter{"events", {.table_interval = 0}}), ArgumentError);
}

TEST_CASE("TensorBoardReporter says once how much it will write, if that is over 100 MB") {
  const Notices notices;
  const std::size_t table_bytes = (events_of({}).size() - events_of({.keys = {"main/*"}}).size()) / 100;
  events_of({.table_interval = 10}, 2'000'000);
  CHECK(notices.all().empty());
  events_of({}, 2'000'000);
  REQUIRE(notices.all().size() == 1);
  const std::string message = notices.all().front();
  const double megabytes = std::stod(message.substr(message.find("about ") + 6));
  CHECK(std::abs(megabytes / static_cast<double>(2 * table_bytes) - 1) < 0.02);
}
