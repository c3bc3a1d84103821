#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <spotter/reporters.hpp>
#include <sstream>

#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

std::vector<nlohmann::json> lines_of(const std::filesystem::path& path) {
  std::vector<nlohmann::json> lines;
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) lines.push_back(nlohmann::json::parse(line));
  return lines;
}

}  // namespace

TEST_CASE("a log is valid JSON, of weighted means, with its last partial window", "[device]") {
  const ScratchFolder folder;
  Trainer trainer{scripted(
                      [](Context& context) {
                        const auto iteration = static_cast<float>(context.progress().iteration);
                        context.report("x", floats({iteration}), {.weight = iteration});
                        context.report("say \"bad\"", iteration < 4 ? NAN : -INFINITY);
                        context.report("array", floats({1, 2}));
                      },
                      3),
                  iterations(4)};
  trainer.extend(LogReport{folder / "log.jsonl", {.postprocess = [](auto& values) { values["added"] = 1; }}});
  trainer.run();

  const std::vector<nlohmann::json> lines = lines_of(folder / "log.jsonl");
  REQUIRE(lines.size() == 2);
  CHECK(lines[0]["main/x"] == 14.0 / 6);
  CHECK(lines[0]["epoch"] == 1);
  CHECK(lines[0].at("main/say \"bad\"").is_null());
  CHECK(lines[1]["main/say \"bad\""] == "-Infinity");
  CHECK(lines[1]["iteration"] == 4);
  CHECK(lines[1]["added"] == 1);
  CHECK_FALSE(lines[1].contains("main/array"));

  Trainer again{scripted(), iterations(1)};
  again.extend(LogReport{folder / "log.jsonl"});
  CHECK_THROWS_WITH(again.run(), says("from an earlier run"));
}

TEST_CASE("a window continues over a resume, and a torn line is dropped") {
  const ScratchFolder folder;
  SavedState state;
  std::ostringstream printed;
  for (const std::int64_t end : {7, 10}) {
    printed.str("");
    Trainer trainer{scripted(count_up), iterations(end)};
    trainer.extend(Checkpoint{state, 5});
    trainer.extend(LogReport{folder / "log.jsonl", {.window = iterations(10)}});
    trainer.extend(PrintReport{{"iteration", "x"}, {.window = iterations(10), .out = &printed}});
    trainer.run();
    if (end == 7) std::ofstream{folder / "log.jsonl", std::ios::app} << "{\"itera";
  }
  const std::vector<nlohmann::json> lines = lines_of(folder / "log.jsonl");
  REQUIRE(lines.size() == 1);
  CHECK(lines[0]["main/x"] == 4.5);
  CHECK(printed.str() == "iteration   x\n10          4.5\n");
}

TEST_CASE("a table has blanks for missing values, and no escapes off a terminal") {
  std::ostringstream printed;
  Trainer trainer{scripted(
                      [](Context& context) {
                        count_up(context);
                        if (context.progress().iteration == 3) context.report("red\x1b[31m", 1e-7);
                      },
                      2),
                  iterations(3)};
  trainer.extend(PrintReport{{"epoch", "red\x1b[31m", "main/x"}, {.out = &printed}});
  trainer.run();
  CHECK(printed.str() ==
        "epoch       red\\x1b[31m  main/x\n"
        "1                        0.5\n"
        "1.5         1e-07        2\n");
}

TEST_CASE("a progress bar honours its arguments, and needs no length") {
  std::ostringstream with_length;
  std::ostringstream without;
  Trainer trainer{scripted(), when([](const Context& context) { return context.progress().iteration == 2; })};
  trainer.extend(ProgressBar{{.length = iterations(4), .refresh_seconds = 0, .bar_length = 8, .out = &with_length}});
  trainer.extend(ProgressBar{{.refresh_seconds = 0, .out = &without}});
  trainer.run();
  CHECK_THAT(with_length.str(), says("[##......]  25.0%  iteration 1") && says("\n[####....]  50.0%") && says("left") &&
                                    !says("\x1b") && !says("\r"));
  CHECK_THAT(without.str(), says("\niteration 2, ") && !says("%"));
}

TEST_CASE("a log takes keys and patterns alike") {
  const ScratchFolder folder;
  Trainer trainer{scripted([](Context& context) {
                    for (const char* key : {"x", "y", "loss", "validation/loss", "validation/x"})
                      context.report(key, 1);
                    context.report("array_loss", floats({1, 2}));
                  }),
                  iterations(1)};
  trainer.extend(LogReport{folder / "log.jsonl", {.keys = {"x", "*loss"}}});
  trainer.run();
  nlohmann::json line = lines_of(folder / "log.jsonl").at(0);
  line.erase("elapsed_time");
  CHECK(line == nlohmann::json{{"iteration", 1}, {"main/x", 1}, {"main/loss", 1}, {"validation/loss", 1}});
}

TEST_CASE("a log goes on with its own window when another log is gone") {
  const ScratchFolder folder;
  SavedState state;
  for (const bool both : {true, false}) {
    Trainer trainer{scripted(count_up), iterations(both ? 3 : 4)};
    trainer.extend(Checkpoint{state, 3});
    if (both) trainer.extend(LogReport{folder / "each.jsonl", {.window = iterations(1)}});
    trainer.extend(LogReport{folder / "four.jsonl", {.window = iterations(4)}});
    trainer.run();
  }
  const std::vector<nlohmann::json> lines = lines_of(folder / "four.jsonl");
  REQUIRE(lines.size() == 1);
  CHECK(lines[0]["main/x"] == 1.5);
}
