// every_reporter FOLDER STEPS: a run with every reporter and every kind of value, and with names that a page, a
// spreadsheet or a terminal could mistake for commands. It resumes from the last multiple of 1,000 steps.

#include <cmath>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

using namespace spotter;

namespace {

void report(Context& context) {
  const std::int64_t iteration = context.progress().iteration;
  const auto x = static_cast<double>(iteration);
  context.report("loss", iteration == 777 ? 50 : iteration == 1500 ? NAN : 1 / x);
  if (iteration % 500 != 0) return;
  context.report("validation/accuracy", 1 - 100 / x);
  context.report("/=SUM(A1)/<b>\"&\x1b[31m", iteration == 500 ? INFINITY : -x);
  context.report("samples", image_grid(Tensor::from<double>({0, 1, 2, 3, x, 1, 1, NAN}, {2, 2, 2}),
                                       {.range = {{0, 3}}, .padding = 1}));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::filesystem::path folder = argv[1];
  const Tensor weights = Tensor::from<float>({1, 2, 3, 4}, {4});
  const Tensor gradients = Tensor::from<float>({0, 3, 4, NAN}, {4});
  const std::vector<Parameter> parameters{{"l1/W", weights, gradients},
                                          {"</script><img src=x onerror=alert(1)>", weights},
                                          {"@cmd,\"é\"\n\x1b]0;title\a", weights, weights}};
  std::vector<Statistic> statistics = default_statistics();
  statistics.insert(statistics.end(), {Statistic::histogram, Statistic::exponents});

  ExtensionManager manager{parameters, {.epoch_size = 500, .length = iterations(std::stoll(argv[2]))}};
  manager.extend(ParameterStatistics{{.statistics = statistics, .bins = 3}}, {.trigger = every(iterations(100))});
  manager.extend(Snapshot{folder, {.autoload = true, .on_stop = false}}, {.trigger = every(iterations(1000))});
  manager.extend(Hdf5Reporter{folder / "report.h5", {.commit_interval = 0.01, .attributes = {{"<i>", "\x1b[2J"}}}});
  manager.extend(LogReport{folder / "log.jsonl"});
  manager.extend(PrintReport{{"loss"}});
  manager.extend(ProgressBar{});
  manager.extend(TensorBoardReporter{folder / "events"});
  manager.extend(ImageReport{folder / "images"});
  manager.extend(PlotReport{folder / "loss.svg",
                            {"loss", "/=SUM(A1)/<b>\"&\x1b[31m"},
                            {.window = iterations(1), .log_scale = true, .title = "a < b"}});
  manager.extend(StatisticsPlot{folder / "statistics.svg"});
  while (manager.running()) manager.step(report);
  manager.finish();
}
