// short_run FOLDER: five steps with a late key, a late parameter, an array and snapshots. It breaks off after the
// third and resumes from the second. With SHORT_RUN_COMPRESS set, the report compresses its floats.

#include <cstdlib>
#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

using namespace spotter;

namespace {

void report(Context& context) {
  const std::int64_t iteration = context.progress().iteration;
  const std::vector<double> cells(iteration < 3 ? 1 : 2, static_cast<double>(iteration));
  Axis names{"parameter", {"a", "b"}};
  names.labels.resize(cells.size());
  context.report("loss", 1.0 / static_cast<double>(iteration));
  const Axes axes{std::make_shared<const Axis>(names)};
  context.report("table/x", Value{TensorView{cells}}.with_axes(axes));
  const std::vector<std::int64_t> counts(cells.size(), iteration);
  context.report("table/count", Value{TensorView{counts}}.with_axes(axes));
  if (iteration == 4) context.report("late", 4);
  if (iteration % 2 == 1) context.report("picture", Tensor::from<std::int64_t>({1, 2, 3, iteration}, {2, 2}));
}

void run(const std::filesystem::path& folder, std::int64_t breaks_after) {
  ExtensionManager manager{std::vector<Parameter>{}, {.length = iterations(5)}};
  manager.extend(Snapshot{folder, {.keep = 1, .autoload = true, .on_stop = false}}, {.trigger = every(iterations(2))});
  manager.extend(Hdf5Reporter{folder / "report.h5",
                              {.commit_interval = 0, .compress = std::getenv("SHORT_RUN_COMPRESS") != nullptr}});
  while (manager.running() && manager.progress().iteration != breaks_after) manager.step(report);
  manager.finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    run(argv[1], 3);
    run(argv[1], -1);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
