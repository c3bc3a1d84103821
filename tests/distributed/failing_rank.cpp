// failing_rank FOLDER FAULT RANK: a job in which one rank goes wrong at iteration 5. With a fourth argument, the
// program starts and ends MPI itself.

#include <csignal>
#include <iostream>
#include <spotter/distributed.hpp>
#include <spotter/extensions.hpp>
#include <spotter/interop/mpi.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

using namespace spotter;

namespace {

/// Resumes rank 0 alone.
struct LoneResume final : Extension {
  void prepare(Context& context) override { context.resume(state); }
  void run(Context& /*context*/) override {}
  SavedState state;
};

void resume_without_shards(const std::shared_ptr<Communicator>& ranks) {
  const std::vector<Parameter> pieces{{"s", Tensor::zeros({2}), std::nullopt, true, true}};
  LoneResume resume;
  ExtensionManager{pieces}.step(
      [&](Context& context) { context.save_state([&](SavedState state) { resume.state = std::move(state); }); });
  ExtensionManager manager{pieces};
  manager.distribute(ranks);
  manager.extend(std::move(resume), {.first_rank_only = true});
  manager.start();
}

void measure_shards_by_hand(const std::shared_ptr<Communicator>& ranks) {
  ExtensionManager manager{{{.name = "s", .data = Tensor::zeros({2}), .sharded = true}}};
  manager.distribute(ranks);
  const CustomStatistic first{"first", [](std::span<const double> values) { return values[0]; }};
  manager.extend(ParameterStatistics{{.custom = {first}}}, {.trigger = every(iterations(1))});
  manager.step([](Context&) {});
}

void run(const std::shared_ptr<Communicator>& ranks, const std::filesystem::path& folder, std::string_view fault,
         int culprit) {
  if (fault == "shards") return resume_without_shards(ranks);
  if (fault == "custom") return measure_shards_by_hand(ranks);
  const Tensor weight = Tensor::zeros({3});
  ExtensionManager manager{{{"steady", Tensor::zeros({2})}, {"l1/W", weight, Tensor::zeros({3})}},
                           {.length = iterations(10)}};
  const auto is_due = [&](std::string_view place, std::int64_t iteration = 5) {
    return place == fault && ranks->rank() == culprit && manager.progress().iteration == iteration;
  };
  const auto fail_in = [&](std::string_view place, std::int64_t iteration = 5) {
    if (is_due(place, iteration)) throw std::runtime_error{"the planted fault"};
  };
  fail_in("start", 0);
  manager.distribute(ranks);
  manager.extend([&](Context&) { fail_in("extension"); }, {.priority = priority::writer});
  manager.extend(ParameterStatistics{});
  manager.extend(ReplicaCheck{}, {.trigger = every(iterations(1))});
  manager.extend(StopOnSignal{});
  manager.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = fault == "kill" ? 0.0 : 60.0}});
  while (manager.running() && !is_due("leave")) {
    fail_in("loop");
    manager.step([&](Context& context) {
      context.report("loss", 1);
      fail_in("step");
      if (is_due("kill")) std::raise(SIGKILL);
      if (is_due("signal")) std::raise(SIGTERM);
      if (context.before_update() && is_due("drift")) weight.data<float>()[1] = 1e-30F;
    });
  }
  manager.finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const bool owns_mpi = argc > 4;
  if (owns_mpi) MPI_Init(nullptr, nullptr);
  try {
    run(owns_mpi ? distributed::from_mpi(MPI_COMM_WORLD) : distributed::world(), argv[1], argv[2], std::stoi(argv[3]));
  } catch (const std::exception& error) {
    std::cerr << std::string{"error: "}.append(error.what()).append("\n");
    return 1;
  }
  if (owns_mpi) MPI_Finalize();
}
