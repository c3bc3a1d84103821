#include <algorithm>
#include <cmath>
#include <fstream>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>

#include "support/reports.hpp"
#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

constexpr double gap = -999;

void record(const std::filesystem::path& path, std::int64_t steps, const std::function<void(Context&)>& step,
            const Hdf5Options& options = {}) {
  Trainer trainer{scripted(step, 4), iterations(steps)};
  trainer.extend(Hdf5Reporter{path, options});
  trainer.run();
}

/// With `gap` for each cell that was not reported.
Numbers cells(const std::filesystem::path& path, const std::string& key) {
  Numbers values = ReportReader{path}.read(key);
  std::ranges::replace_if(values, ReportReader::absent, gap);
  return values;
}

/// Goes on from where the last call for this folder ended.
void resume(const ScratchFolder& folder, std::int64_t steps, const std::function<void(Context&)>& step) {
  Trainer trainer{scripted(step, 4), iterations(steps)};
  trainer.extend(Snapshot{folder.path(), {.autoload = true}});
  trainer.extend(Hdf5Reporter{folder / "report.h5"});
  trainer.run();
}

template <class T>
Value labelled(const std::vector<T>& values, std::vector<std::string> labels) {
  return Value{TensorView{values}}.with_axes({std::make_shared<const Axis>(Axis{"parameter", std::move(labels)})});
}

}  // namespace

TEST_CASE("a report has every row, and tells a NaN from a gap", "[device]") {
  const ScratchFolder folder;
  const auto path = folder / "new" / "report.h5";
  record(path, 4,
         [](Context& context) {
           context.report("loss", floats({context.progress().iteration == 2 ? NAN : 1}));
           if (context.progress().iteration == 3) context.report("late", 5);
           if (context.progress().iteration % 2 == 0) context.report("validation/loss", 6);
         },
         {.commit_interval = GENERATE(0.0, 5.0), .attributes = {{"note", "é"}}});

  const ReportReader report{path};
  CHECK(cells(path, "main/epoch") == Numbers{0.25, 0.5, 0.75, 1});
  CHECK(cells(path, "main/late") == Numbers{gap, gap, 5, gap});
  CHECK(std::isnan(cells(path, "main/loss")[1]));
  CHECK(std::ranges::equal(report.find("validation/loss")->iterations, Iterations{2, 4}));
  CHECK(std::get<std::string>(report.attributes().at("note")) == "é");
  CHECK(std::get<double>(report.attributes().at("lr")) == 1);
  CHECK(std::get<std::int64_t>(report.attributes().at("spotter_format")) == 1);
  CHECK(std::distance(std::filesystem::directory_iterator{folder / "new"}, {}) == 1);
}

TEST_CASE("a report keeps the kurtosis, and all 53 bits of a fingerprint", "[device]") {
  const ScratchFolder folder;
  const Tensor data = floats({0, 0, 0});
  const auto updater = scripted([&](Context& context) {
    if (context.before_update()) data.copy_from(floats({1, 2, 3}));
  });
  updater->tensors = {{"W", data, floats({1, 2, 3})}};
  Trainer trainer{updater, iterations(1)};
  trainer.extend(ParameterStatistics{
      {.update = true, .statistics = {Statistic::kurtosis, Statistic::fingerprint}, .loss_scale = 8}});
  trainer.extend(Hdf5Reporter{folder / "report.h5", {.compress = GENERATE(false, true)}});
  trainer.run();
  for (const std::string table : {"parameters/data/", "parameters/grad/", "parameters/update/"}) {
    CHECK(cells(folder / "report.h5", table + "fingerprint") == Numbers{7'149'823'462'957'201});
    check_close(cells(folder / "report.h5", table + "kurtosis"), {1.5}, 1e-14);
  }
}

TEST_CASE("parameters may appear, vanish and change order at any step") {
  const ScratchFolder folder;
  const auto path = folder / "report.h5";
  record(path, 3,
         [](Context& context) {
           const std::vector<std::vector<std::string>> names{{"conv1/7x7_s2"}, {"b", "conv1/7x7_s2"}, {"é \"c\""}};
           const std::vector<std::string>& now = names[context.previous().iteration];
           Iterations counts{16'777'219, 2};
           counts.resize(now.size());
           context.report("t/count", labelled(counts, now));
           context.report("t/size", labelled(counts, now), {.constant = true});
           if (context.progress().iteration == 1) context.report("t/deep/once", labelled<float>({0.5}, now));
         },
         {.commit_interval = GENERATE(0.0, 5.0)});

  const ReportReader resumed{path};
  CHECK(resumed.find("t/count")->axes[0]->labels == std::vector<std::string>{"conv1/7x7_s2", "b", "é \"c\""});
  CHECK(cells(path, "t/count") == Numbers{16'777'219, gap, gap, 2, 16'777'219, gap, gap, gap, 16'777'219});
  CHECK(cells(path, "t/size") == Numbers{2, 16'777'219, 16'777'219});
  CHECK(cells(path, "t/deep/once") == Numbers{0.5, gap, gap, gap, gap, gap, gap, gap, gap});
}

TEST_CASE("a resume keeps the constants of parameters that it no longer reports") {
  const ScratchFolder folder;
  resume(folder, 1, [](Context& context) {
    context.report("t/size", labelled(Iterations{6, 2}, {"W", "b"}), {.constant = true});
  });
  resume(folder, 2, [](Context& context) {
    context.report("t/size", labelled(Iterations{6, 9}, {"W", "c"}), {.constant = true});
  });
  CHECK(cells(folder / "report.h5", "t/size") == Numbers{6, 2, 9});
}

TEST_CASE("a value that the report cannot hold is refused, and the rest of its row is kept") {
  const ScratchFolder folder;
  resume(folder, 1, [](Context& context) {
    count_up(context);
    context.report("loss", 1);
    context.report("main/group/one", 1);
    context.report("t/count", labelled(Iterations{6}, {"W"}));
    context.report("u/group/count", labelled(Iterations{6}, {"W"}));
    context.report("v/parameter", 1);
    context.report("bytes", Tensor::zeros({2}, DType::uint8));
  });
  const std::vector<std::tuple<std::string, Value, std::string>> cases{
      {"main/loss/total", 1, "\"main/loss\" in its way"},
      {"group", 1, "\"main/group/one\" in its way"},
      {"t/parameter", 1, "\"t/parameter\" in its way"},
      {"u/group/parameter", 1, "\"u/group/parameter\" in its way"},
      {"v/mean", labelled(Numbers{1}, {"W"}), "\"v/parameter\" in its way"},
      {"t/count", labelled(Numbers{0.7}, {"W"}), "holds int64"},
      {"t/count", labelled(Iterations{-1}, {"W"}), "-1 marks a gap"},
      {"bytes", floats({0.5, 300}), "holds uint8"}};
  for (const auto& one : cases) {
    const auto step = [&](Context& context) {
      context.report(std::get<0>(one), std::get<1>(one));
      count_up(context);
    };
    CHECK_THROWS_WITH(resume(folder, 2, step), says(std::get<2>(one)));
    CHECK(cells(folder / "report.h5", "main/x") == Numbers{0, 1});
  }
}

TEST_CASE("a report that its owner moved out of the way stays") {
  const ScratchFolder folder;
  for (const char* name : {"report.h5.old", "report.h5.bak"}) std::ofstream{folder / name} << "mine";
  record(folder / "report.h5", 3, count_up, {.commit_interval = 0});
  for (const char* name : {"report.h5.old", "report.h5.bak"}) CHECK(read_file(folder / name) == "mine");
}

TEST_CASE("5,000 parameters with long names come back") {
  const ScratchFolder folder;
  std::vector<std::string> names;
  names.reserve(5000);
  for (int index = 0; index < 5000; ++index) names.push_back(std::string(200, 'x') + std::to_string(index));
  record(folder / "report.h5", 2, [&](Context& context) { context.report("t/x", labelled(Numbers(5000, 1), names)); });
  const ReportReader report{folder / "report.h5"};
  CHECK(report.find("t/x")->axes[0]->labels == names);
}

TEST_CASE("arrays keep their shape and type, empty ones too", "[device]") {
  const ScratchFolder folder;
  record(folder / "report.h5", 2, [](Context& context) {
    context.report("signs",
                   Tensor::from<std::int64_t>({-1, 0, 1, 2, 3, context.progress().iteration}, {2, 3}, device()));
    context.report("nothing", floats({}));
    context.report("constant", 7, {.constant = true});
  });
  const ReportReader report{folder / "report.h5"};
  CHECK(report.find("main/signs")->shape == Shape{2, 3});
  CHECK(report.find("main/signs")->dtype == DType::int64);
  CHECK(report.read("main/signs", 1, 2) == Numbers{-1, 0, 1, 2, 3, 2});
  CHECK(report.find("main/nothing")->iterations.size() == 2);
  CHECK(report.read("main/constant") == Numbers{7});
}

TEST_CASE("an old report is refused, or kept when it may be overwritten") {
  const ScratchFolder folder;
  record(folder / "report.h5", 3, count_up);
  const std::string before = read_file(folder / "report.h5");
  CHECK_THROWS_WITH(record(folder / "report.h5", 1, count_up), says("from an earlier run"));
  CHECK(read_file(folder / "report.h5") == before);
  record(folder / "report.h5", 1, count_up, {.overwrite = true, .commit_interval = 0});
  CHECK(cells(folder / "report.h5", "main/x") == Numbers{0});
  CHECK(read_file(folder / "report.previous.h5") == before);
}

TEST_CASE("a kept report is not lost to a smaller one") {
  const ScratchFolder folder;
  record(folder / "report.h5", 20'000, count_up, {.commit_interval = 60});
  for (int restart = 0; restart < 3; ++restart) record(folder / "report.h5", 1, count_up, {.overwrite = true});
  CHECK(cells(folder / "report.previous-2.h5", "main/x").size() == 20'000);
  CHECK_FALSE(exists(folder / "report.previous-3.h5"));
}

TEST_CASE("a second writer is refused by name, through a symbolic link too") {
  const ScratchFolder folder;
  std::filesystem::create_symlink("report.h5", folder / "link.h5");
  record(folder / "link.h5", 1, [&](Context& context) {
    CHECK_THROWS_WITH(record(folder / "report.h5", 1, count_up, {.overwrite = true}),
                      says("Another run is writing") && says("report.h5"));
    context.report("x", 7);
  });
  CHECK(std::filesystem::is_symlink(folder / "link.h5"));
  CHECK(cells(folder / "report.h5", "main/x") == Numbers{7});
}

TEST_CASE("a place that cannot be written is named before the first step") {
  const ScratchFolder folder;
  std::ofstream{folder / "file"} << "x";
  const auto never = [](Context&) { FAIL("A step ran."); };
  CHECK_THROWS_WITH(record(folder / "file" / "report.h5", 1, never), says("file") && says("ot a directory"));
  CHECK_THROWS_WITH(record(folder.path(), 1, never), says("is a folder"));
  CHECK_THROWS_WITH(Hdf5Reporter("x.h5", {.attributes = {{"device", 1.0}}}), says("\"device\""));
}

TEST_CASE("an exception in an extension leaves a complete report", "[device]") {
  const ScratchFolder folder;
  Trainer trainer{scripted([](Context& context) { context.report("x", floats({2})); }), iterations(10)};
  trainer.extend([](Context&) { throw std::runtime_error{"broken"}; }, {.trigger = every(iterations(3))});
  trainer.extend(Hdf5Reporter{folder / "report.h5"});
  CHECK_THROWS_WITH(trainer.run(), "broken");
  CHECK(cells(folder / "report.h5", "main/x") == Numbers{2, 2, 2});
}

TEST_CASE("a resume gives each row once, keeps the uncut report, and leaves a reader its view") {
  const ScratchFolder folder;
  const auto run = [&](std::int64_t dies_at) {
    Trainer trainer{scripted([&](Context& context) {
                      const std::int64_t iteration = context.progress().iteration;
                      if (iteration > dies_at) throw std::runtime_error{"died"};
                      if (iteration % 10 == 0) context.report("x", static_cast<double>(iteration));
                      if (iteration == 120 && dies_at == 150) context.report("stale", 1);
                    }),
                    iterations(200)};
    trainer.extend(Snapshot{folder.path(), {.autoload = true}}, {.trigger = every(iterations(100))});
    trainer.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = 0}});
    trainer.run();
  };
  CHECK_THROWS_WITH(run(150), "died");
  const ReportReader held{folder / "report.h5"};
  const auto uncut = contents_of(folder / "report.h5");
  run(200);

  Numbers tens;
  for (int iteration = 10; iteration <= 200; iteration += 10) tens.push_back(iteration);
  CHECK(cells(folder / "report.h5", "main/x") == tens);
  CHECK(cells(folder / "report.h5", "main/stale") == Numbers(20, gap));
  CHECK(contents_of(folder / "report.previous.h5") == uncut);
  CHECK(held.read("main/x").size() == 15);
}

TEST_CASE("a reader that keeps opening a live report always finds whole commits") {
  const ScratchFolder folder;
  std::vector<ReportReader> held;
  record(folder / "report.h5", 150,
         [&](Context& context) {
           count_up(context);
           ReportReader report{folder / "report.h5"};
           if (report.find("main/x") == nullptr) return context.save_state([](const SavedState&) {});
           const Numbers values = report.read("main/x");
           CHECK(values.back() == static_cast<double>(values.size() - 1));
           if (context.progress().iteration % 20 == 0) held.push_back(std::move(report));
           if (context.progress().iteration % 5 == 0) context.save_state([](const SavedState&) {});
         },
         {.commit_interval = 0});
  CHECK(cells(folder / "report.h5", "main/x").size() == 150);
  REQUIRE(held.size() == 7);
  for (const ReportReader& report : held)
    CHECK(report.read("main/x").size() == report.find("main/x")->iterations.size());
}
