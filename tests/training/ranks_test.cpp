// Jobs whose ranks are threads. tests/distributed has those under MPI.

#include <cmath>
#include <spotter/extensions.hpp>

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
