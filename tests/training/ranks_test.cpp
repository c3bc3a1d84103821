// Jobs whose ranks are threads. tests/distributed has those under MPI.

#include <cmath>
#include <spotter/extensions.hpp>

#include "support/notices.hpp"
#include "support/runs.hpp"
#include "support/thread_ranks.hpp"

using namespace spotter;
using namespace spotter::test;

TEST_CASE("gather gives every rank the values of all, bit for bit") {
  struct Mixed {
    std::int64_t large;
    double zero;
    char letter;
  };
  const auto values = on_ranks(3, [](const Rank& rank) {
    return rank->gather(Mixed{INT64_MIN + rank->rank(), -0.0, static_cast<char>('a' + rank->rank())});
  });
  for (const std::vector<Mixed>& all : values) {
    REQUIRE(all.size() == 3);
    CHECK(all[2].large == INT64_MIN + 2);
    CHECK(std::signbit(all[1].zero));
    CHECK(all[1].letter == 'b');
  }
  const std::vector<std::string> texts{"one", "", std::string{"\xff\0 and a longer one", 19}};
  CHECK(on_ranks(3, [&](const Rank& rank) { return rank->gather(texts[rank->rank()]); }) == std::vector(3, texts));
  CHECK(on_ranks(2, [](const Rank& rank) { return rank->gather(""); })[1] == std::vector<std::string>(2));
  CHECK(Communicator{}.gather(std::int16_t{-7}) == std::vector<std::int16_t>{-7});
}

TEST_CASE("reduce keeps the type of a number, a flag or a vector") {
  constexpr std::int64_t beyond_doubles = (std::int64_t{1} << 60) + 1;
  const auto results = on_ranks(3, [&](const Rank& rank) {
    const int own = rank->rank();
    return std::tuple{rank->reduce(beyond_doubles, Reduction::sum),
                      rank->reduce(-0.5 - own, Reduction::max),
                      rank->reduce(own == 1, Reduction::max),
                      rank->reduce(Numbers{1, 1.0 * own}, Reduction::sum),
                      rank->all_equal("same"),
                      rank->all_equal(own == 2 ? "a" : "b")};
  });
  for (const auto& result : results)
    CHECK(result == std::tuple{3 * beyond_doubles, -0.5, true, Numbers{3, 3}, true, false});
}

TEST_CASE("records are reduced by key, also where the ranks have different keys") {
  struct Mean {
    double sum = 0, count = 0;
  };
  const auto results = on_ranks(2, [](const Rank& rank) {
    const std::map<std::string, Mean> own{{"both", {2.0 + rank->rank(), 1}}, {rank->rank() == 0 ? "z" : "3:a", {7, 2}}};
    return rank->reduce(own, Reduction::sum, {&Mean::sum, &Mean::count});
  });
  for (const auto& all : results) {
    CHECK(all.size() == 3);
    CHECK(Numbers{all.at("both").sum, all.at("both").count, all.at("z").sum, all.at("3:a").count} ==
          Numbers{5, 2, 7, 2});
  }
}

TEST_CASE("a run that only observes changes no tensor, and still spans the ranks") {
  struct Outcome {
    Numbers weight, gradient;
    Recorder recorder;
    bool stopped;
  };
  const bool observe_only = GENERATE(true, false);
  const auto outcomes = on_ranks(2, [&](const Rank& rank) {
    const auto own = static_cast<float>(1 + 2 * rank->rank());
    const Tensor weight = floats({own});
    const Tensor gradient = floats({own});
    ExtensionManager manager{{{"w", weight, gradient}, {.name = "s", .data = floats({own, own}), .sharded = true}}};
    manager.distribute(rank, {.observe_only = observe_only});
    manager.extend(ParameterStatistics{});
    const Recorder& recorder = manager.extend(Recorder{});
    Context& context = manager.begin_step();
    context.report("loss", own);
    static_cast<void>(context.before_update());
    if (rank->rank() == 1) context.request_stop();
    manager.end_step();
    manager.finish();
    return Outcome{weight.to_host(), gradient.to_host(), recorder, manager.stop_requested()};
  });
  CHECK(outcomes[1].weight == Numbers{observe_only ? 3.0 : 1.0});
  CHECK(outcomes[1].gradient == Numbers{observe_only ? 3.0 : 2.0});
  CHECK(outcomes[0].recorder.values("main/loss") == Numbers{2});
  CHECK(outcomes[0].recorder.values("parameters/data/mean") == Numbers{1, 2});
  CHECK(outcomes[0].recorder.values("parameters/size") == Numbers{1, 4});
  CHECK(outcomes[0].stopped);
}

TEST_CASE("an extension for the first rank lives on the others too, and is not called there") {
  struct Counter final : Extension {
    explicit Counter(std::shared_ptr<int> count) : calls{std::move(count)} {}
    void run(Context& /*context*/) override { ++*calls; }
    std::shared_ptr<int> calls;
  };
  const auto calls = on_ranks(2, [](const Rank& rank) {
    ExtensionManager manager;
    manager.distribute(rank);
    const Counter& counter = manager.extend(Counter{std::make_shared<int>()}, {.first_rank_only = true});
    const std::weak_ptr<int> alive = counter.calls;
    manager.step([](Context&) {});
    manager.finish();
    return alive.expired() ? -1 : *counter.calls;
  });
  CHECK(calls == std::vector{1, 0});
}

namespace {

/// Rank 0's rows of one step that each of two ranks takes. `errors` gets what each throws.
Recorder step_on_two_ranks(const std::function<void(Context&, int rank)>& step,
                           std::vector<std::string>* errors = nullptr,
                           const std::function<void(ExtensionManager&, int rank)>& attach = {}) {
  return on_ranks(2, [&](const Rank& rank) {
    const auto first = static_cast<float>(1 + 10 * rank->rank());
    ExtensionManager manager{{{"w", floats({1}), floats({1})},
                              {.name = "s", .data = floats({first, first + 1, first + 2}), .sharded = true}}};
    manager.distribute(rank);
    if (attach) attach(manager, rank->rank());
    const Recorder& recorder = manager.extend(Recorder{});
    try {
      manager.step([&](Context& context) { step(context, rank->rank()); });
      manager.finish();
    } catch (const std::exception& error) {
      if (errors == nullptr) throw;
      errors->at(rank->rank()) = error.what();
    }
    return Recorder{recorder};
  })[0];
}

}  // namespace

TEST_CASE("the ranks' numbers are averaged by their weights, or without any by examples") {
  const Recorder recorder = step_on_two_ranks([](Context& context, int rank) {
    const double value = 1 + 2 * rank;
    context.count_examples(rank == 0 ? 4 : 12);
    context.report("weighted", value, {.weight = rank == 0 ? 10.0 : 90.0});
    context.report("weights_1_and_4", value, {.weight = rank == 0 ? 1.0 : 4.0});
    context.report("no_tokens", rank == 0 ? NAN : value, {.weight = 5.0 * rank});
    context.report("plain", value);
    for (int batch = 0; batch < 2; ++batch) {
      context.report("micro", value, {.accumulate = true});
      context.report("weighted_micro", value + batch, {.weight = rank == 0 ? 2.0 : 8.0, .accumulate = true});
    }
  });
  CHECK(recorder.values("main/weighted") == Numbers{2.8});
  CHECK(recorder.rows.at(0).observation.find("weighted")->options.weight == 100);
  CHECK(recorder.values("main/weights_1_and_4") == Numbers{2.6});
  CHECK(recorder.values("main/no_tokens") == Numbers{3});
  CHECK(recorder.values("main/plain") == Numbers{2.5});
  CHECK(recorder.rows.at(0).observation.find("plain")->options.weight == 1);
  CHECK(recorder.values("main/micro") == Numbers{2.5});
  CHECK(recorder.values("main/weighted_micro") == Numbers{3.1});
}

TEST_CASE("a rank without examples still adds to a count, and a count must be one on all ranks") {
  const Recorder recorder = step_on_two_ranks([](Context& context, int rank) {
    context.count_examples(0);
    context.report("dropped", 1 + rank, {.summed = true});
    context.report("seconds", 1 + rank);
  });
  CHECK(recorder.values("main/dropped") == Numbers{3});
  CHECK(recorder.values("main/seconds") == Numbers{1.5});
  CHECK_THROWS_WITH(
      step_on_two_ranks([](Context& context, int rank) { context.report("n", 1, {.summed = rank == 0}); }),
      says("\"main/n\": it is `summed` on some ranks only"));
}

TEST_CASE("the row of a step in which a rank fails has the mean of all ranks, or none") {
  const Notices notices;
  const int culprit = GENERATE(0, 1);
  const std::string place = GENERATE("gradients", "update", "extension");
  const auto fail_in = [&](const char* here, int rank) {
    if (rank == culprit && here == place) throw std::runtime_error{"planted"};
  };
  std::vector<std::string> errors(2);
  const Recorder recorder = step_on_two_ranks(
      [&](Context& context, int rank) {
        context.count_examples(4);
        context.report("loss", 1 + 2 * rank);
        fail_in("gradients", rank);
        if (context.before_update()) fail_in("update", rank);
      },
      &errors,
      [&](ExtensionManager& manager, int rank) {
        manager.extend([&, rank](Context&) { fail_in("extension", rank); });
      });
  CHECK(errors == std::vector<std::string>(2, "planted"));
  CHECK(recorder.values("main/loss") == (place == "extension" ? Numbers{2} : Numbers{}));
  CHECK(recorder.values("rank_0/main/loss") == (place == "extension" ? Numbers{} : Numbers{1}));
  CHECK(recorder.rows.at(0).progress.examples == (place == "gradients" ? 0 : 8));
  REQUIRE(notices.all().size() == (place == "extension" ? 0 : 1));
  for (const std::string& message : notices.all()) CHECK_THAT(message, says("lacks \"main/loss\""));
}

TEST_CASE("a rank that skips before_update is named, on every rank") {
  const int culprit = GENERATE(0, 1);
  std::vector<std::string> errors(2);
  step_on_two_ranks([&](Context& context, int rank) { static_cast<void>(rank == culprit || context.before_update()); },
                    &errors);
  for (const std::string& error : errors)
    CHECK_THAT(error, says("context.before_update() and rank " + std::to_string(culprit) + " did not"));
}

TEST_CASE("one rank's piece of a parameter is not taken for the whole") {
  const auto run_with = [](const auto& attach) { return step_on_two_ranks([](Context&, int) {}, nullptr, attach); };
  const auto statistics = [&](const ParameterStatisticsOptions& options, bool first_rank_only) {
    return run_with([&](ExtensionManager& manager, int) {
      manager.extend(ParameterStatistics{options}, {.first_rank_only = first_rank_only});
    });
  };
  const Notices notices;
  CHECK(statistics({}, false).values("parameters/data/mean") == Numbers{1, 7});
  CHECK(statistics({}, false).values("parameters/size") == Numbers{1, 6});
  CHECK(statistics({.exclude = {"s"}}, true).values("parameters/data/mean") == Numbers{1});
  CHECK_THROWS_WITH(statistics({}, true), says("piece of the sharded parameter \"s\""));
  CHECK_THROWS_WITH(statistics({.include = {"s"}}, true), says("piece of the sharded parameter \"s\""));
  CHECK_THROWS_WITH(
      run_with([](ExtensionManager& manager, int) { manager.extend(FailOnNonNumber{}, {.first_rank_only = true}); }),
      says("sharded parameter \"s\" need every rank"));
  CHECK(notices.all().empty());

  step_on_two_ranks([](Context& context, int rank) {
    for (int call = 0; call < 2 * rank; ++call) static_cast<void>(context.statistics(Attribute::data));
  });
  REQUIRE(notices.all().size() == 1);
  CHECK_THAT(notices.all()[0], says("this rank's piece"));
}

TEST_CASE("the ranks compute statistics together though only one has an extension that may edit") {
  const Recorder recorder =
      step_on_two_ranks([](Context&, int) {}, nullptr,
                        [](ExtensionManager& manager, int) {
                          manager.extend(ParameterStatistics{});
                          manager.extend([](Context&) {}, {.priority = priority::writer, .first_rank_only = true});
                          manager.extend(ParameterStatistics{});
                        });
  CHECK(recorder.values("parameters_1/data/mean") == Numbers{1, 7});
}

TEST_CASE("a graph of sharded parameters says whose pieces it counts") {
  const ScratchFolder folder;
  step_on_two_ranks([](Context&, int) {}, nullptr,
                    [&](ExtensionManager& manager, int) {
                      manager.extend(DumpGraph{folder / "graph.dot"}, {.first_rank_only = true});
                    });
  CHECK_THAT(read_file(folder / "graph.dot"), says("4 parameters, with only rank 0's piece"));
}
