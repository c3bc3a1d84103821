// Whose files these are: a resume never joins two runs, and a run's files stay where they started.

#include <fstream>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>

#include "support/runs.hpp"
#include "support/thread_ranks.hpp"

using namespace spotter;
using namespace spotter::test;
namespace fs = std::filesystem;

namespace {

enum class Output : std::uint8_t { report, log, events, none };

/// Collects the notices while it lives.
struct Notices {
  ~Notices() { set_notice_handler(earlier); }

  std::string text;
  NoticeHandler earlier = set_notice_handler([this](std::string_view message) { text.append(message) += '\n'; });
};

/// Keeps its snapshots in `folder / name`, and reports `x` into the output that all runs in `folder` share.
std::string train(const ScratchFolder& folder, const char* name, double x, std::int64_t steps, Output output,
                  bool overwrite = false) {
  std::string id;
  Trainer trainer{scripted([&](Context& context) {
                    id = context.run_id();
                    context.report("x", x);
                  }),
                  iterations(steps)};
  trainer.extend(Snapshot{folder / name, {.autoload = true}}, {.trigger = every(iterations(20))});
  if (output == Output::report) trainer.extend(Hdf5Reporter{folder / "report.h5", {.overwrite = overwrite}});
  if (output == Output::log)
    trainer.extend(LogReport{folder / "log.jsonl", {.window = iterations(1), .overwrite = overwrite}});
  if (output == Output::events) trainer.extend(TensorBoardReporter{folder / "events", {.overwrite = overwrite}});
  trainer.run();
  return id;
}

std::map<fs::path, std::string> all_files(const ScratchFolder& folder) {
  std::map<fs::path, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator{folder.path()}) {
    if (entry.is_regular_file()) files[entry.path()] = read_file(entry.path());
  }
  return files;
}

class CurrentFolder {
 public:
  explicit CurrentFolder(const fs::path& folder) { fs::current_path(folder); }
  ~CurrentFolder() { fs::current_path(earlier_); }

 private:
  fs::path earlier_ = fs::current_path();
};

}  // namespace

TEST_CASE("a report and the snapshots have the run's id, which a resume keeps") {
  const ScratchFolder folder;
  const std::string id = train(folder, "a", 1, 20, Output::report);
  CHECK(id.size() == 32);
  CHECK(train(folder, "a", 1, 22, Output::report) == id);
  CHECK(std::get<std::string>(ReportReader{folder / "report.h5"}.attributes().at("spotter_run_id")) == id);
  CHECK(std::get<std::string>(read_snapshot(folder / "a" / "snapshot_iter_22_stop.h5").at("spotter_run_id")) == id);
  CHECK(train(folder, "b", 1, 1, Output::report) != id);
}

TEST_CASE("a resume refuses another run's output with nothing changed, or sets it aside if it may overwrite") {
  const ScratchFolder folder;
  const Output output = GENERATE(Output::report, Output::log, Output::events);
  train(folder, "a", 1, 20, output);
  train(folder, "b", 2, 15, output);
  const auto before = all_files(folder);
  CHECK_THROWS_WITH(train(folder, "a", 1, 22, output), says("is from another run"));
  CHECK((all_files(folder) == before));

  train(folder, "a", 1, 22, output, true);
  train(folder, "a", 1, 23, output);
  if (output == Output::log) CHECK(std::ranges::count(read_file(folder / "log.jsonl"), '\n') == 3);
  if (output != Output::report) return;
  CHECK(ReportReader{folder / "report.h5"}.read("main/x") == Numbers(3, 1));
  CHECK(ReportReader{folder / "report.previous.h5"}.read("main/x") == Numbers(15, 2));
  CHECK(ReportReader{folder / "report.previous-2.h5"}.read("main/x") == Numbers(20, 1));
}

TEST_CASE("a run with an id does not continue a report without one") {
  const ScratchFolder folder;
  train(folder, "old", 2, 20, Output::none);
  SavedState state = read_snapshot(folder / "old" / "snapshot_iter_20.h5");
  state.erase("spotter_run_id");
  write_snapshot(folder / "old" / "snapshot_iter_20.h5", state);
  train(folder, "old", 2, 22, Output::report);
  train(folder, "new", 1, 20, Output::none);
  CHECK_THROWS_WITH(train(folder, "new", 1, 22, Output::report), says("is from another run (no id)"));
}

TEST_CASE("a run that loads one file does not take another run's snapshots beside it for its own") {
  const ScratchFolder folder;
  train(folder, "a", 1, 40, Output::none);
  train(folder, "b", 2, 20, Output::none);
  fs::copy_file(folder / "a" / "snapshot_iter_40.h5", folder / "b" / "kept.h5");
  Trainer trainer{scripted([](Context& context) { context.report("x", 1); }), iterations(41)};
  trainer.extend(Snapshot{folder / "b", {.keep = 1, .load = folder / "b" / "kept.h5"}},
                 {.trigger = every(iterations(20))});
  CHECK_THROWS_WITH(trainer.run(), says("is from an earlier run"));
  CHECK(fs::exists(folder / "b" / "snapshot_iter_20.h5"));
}

TEST_CASE("a snapshot without an id resumes again and again, but not into a newer run's report") {
  const ScratchFolder folder;
  train(folder, "a", 1, 20, Output::none);
  SavedState state = read_snapshot(folder / "a" / "snapshot_iter_20.h5");
  REQUIRE(state.erase("spotter_run_id") == 1);
  write_snapshot(folder / "a" / "snapshot_iter_20.h5", state);
  train(folder, "a", 1, 22, Output::report);
  fs::remove(folder / "a" / "snapshot_iter_22_stop.h5");
  train(folder, "a", 1, 23, Output::report);
  CHECK(ReportReader{folder / "report.h5"}.read("main/x") == Numbers(3, 1));
  train(folder, "b", 2, 15, Output::report);
  CHECK_THROWS_WITH(train(folder, "a", 1, 24, Output::report), says("is from another run"));
}

TEST_CASE("a resume says when its output is gone") {
  const ScratchFolder folder;
  const Output output = GENERATE(Output::report, Output::log, Output::events);
  const Notices notices;
  train(folder, "a", 1, 20, output);
  train(folder, "a", 1, 21, output);
  CHECK(notices.text.empty());
  for (const char* name : {"report.h5", "log.jsonl", "events"}) fs::remove_all(folder / name);
  train(folder, "a", 1, 22, output);
  CHECK_THAT(notices.text, says("resumes after iteration 21") && says("has none of its output"));
  CHECK(std::ranges::count(notices.text, '\n') == 1);
  if (output != Output::report) return;
  const ReportReader report{folder / "report.h5"};
  CHECK(std::get<std::int64_t>(report.attributes().at("resumed_at")) == 21);
  CHECK(report.attributes().contains("start_time"));
}

TEST_CASE("a resume says when the report ends before the snapshot") {
  const ScratchFolder folder;
  train(folder, "a", 1, 5, Output::report);
  train(folder, "a", 1, 20, Output::none);
  const Notices notices;
  train(folder, "a", 1, 21, Output::report);
  CHECK_THAT(notices.text, says("after iteration 20") && says("ends at 5"));
}

TEST_CASE("ranks share one id, and refuse snapshots of different runs") {
  const auto job = [](const std::vector<fs::path>& folders) {
    return on_ranks(2, [&](const Rank& rank) {
      std::string id;
      ExtensionManager manager{std::vector<Parameter>{}};
      manager.distribute(rank);
      manager.extend(Snapshot{folders[rank->rank()], {.autoload = true}},
                     {.trigger = every(iterations(1)), .first_rank_only = false});
      manager.step([&](Context& context) { id = context.run_id(); });
      manager.finish();
      return id;
    });
  };
  const ScratchFolder folder;
  const std::vector<std::string> ids = job({folder / "a0", folder / "a1"});
  CHECK(ids[0] == ids[1]);
  job({folder / "b0", folder / "b1"});
  CHECK_THROWS_WITH(job({folder / "a0", folder / "b1"}), says("different runs"));
  CHECK(job({folder / "a0", folder / "a1"}) == ids);
}

TEST_CASE("every file stays where the run started, when the current folder or a link changes") {
  const ScratchFolder home;
  const ScratchFolder elsewhere;
  const CurrentFolder current{home.path()};
  fs::create_directory("real");
  fs::create_directory_symlink("real", "out");
  Trainer trainer{scripted([&](Context& context) {
                    const std::int64_t iteration = context.progress().iteration;
                    context.report("loss", iteration == 40 ? NAN : 1);
                    if (iteration == 30) context.report("picture", Tensor::zeros({2, 2}, DType::uint8));
                    if (iteration != 15) return;
                    fs::remove("out");
                    fs::create_directory_symlink(elsewhere.path(), "out");
                    fs::current_path(elsewhere.path());
                  }),
                  iterations(40)};
  trainer.extend(Snapshot{"out", {.keep = 1}}, {.trigger = every(iterations(10))});
  trainer.extend(HealthCheck{{.action = OnFinding::snapshot_and_stop, .folder = "out"}});
  trainer.extend(FlightRecorder{"out"});
  trainer.extend(DumpGraph{"out/graph.dot"}, {.trigger = every(iterations(20))});
  trainer.extend(Hdf5Reporter{"out/report.h5"});
  trainer.extend(LogReport{"out/log.jsonl"});
  trainer.extend(TensorBoardReporter{"out/events"});
  trainer.extend(PlotReport{"out/loss.svg", {"loss"}});
  trainer.extend(StatisticsPlot{"out/statistics.svg"});
  trainer.extend(ImageReport{"out"});
  trainer.run();

  CHECK(fs::is_empty(elsewhere.path()));
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator{home / "real"}) names.insert(entry.path().filename());
  CHECK(names == std::set<std::string>{"events", "finding_iter_40.h5", "flight_iter_40.h5", "graph.dot", "log.jsonl",
                                       "log.jsonl.id", "loss.svg", "main", "report.h5", "snapshot_iter_40.h5",
                                       "statistics.svg"});
}

TEST_CASE("a link to itself gives a FileError wherever a path is taken") {
  const ScratchFolder folder;
  const fs::path loop = folder / "loop";
  fs::create_symlink("loop", loop);
  const auto run_with = [](auto part) {
    Trainer trainer{scripted(count_up), iterations(1)};
    trainer.extend(std::move(part));
    trainer.run();
  };
  CHECK_THROWS_AS(run_with(Snapshot{loop, {.autoload = true}}), FileError);
  CHECK_THROWS_AS(run_with(Snapshot{folder.path(), {.load = loop}}), FileError);
  CHECK_THROWS_AS(run_with(Hdf5Reporter{loop}), FileError);
  CHECK_THROWS_AS(run_with(LogReport{loop}), FileError);
  CHECK_THROWS_AS(run_with(TensorBoardReporter{loop}), FileError);
  CHECK_THROWS_AS(run_with(PlotReport{loop, {"x"}}), FileError);
  CHECK_THROWS_AS(run_with(ImageReport{loop}), FileError);
  CHECK_THROWS_AS(run_with(DumpGraph{loop}), FileError);
  CHECK_THROWS_AS(ReportReader{loop}, FileError);
  CHECK_THROWS_AS(read_snapshot(loop), FileError);
  CHECK_THROWS_AS(write_snapshot(loop, {}), FileError);
  CHECK_THROWS_AS(newest_snapshot(loop), FileError);

  fs::create_symlink("report.previous.h5", folder / "report.previous.h5");
  run_with(Hdf5Reporter{folder / "report.h5"});
  CHECK_THROWS_AS(run_with(Hdf5Reporter{folder / "report.h5", {.overwrite = true}}), FileError);
}
