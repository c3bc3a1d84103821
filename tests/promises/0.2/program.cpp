// program FOLDER ITERATIONS: a program written against release 0.2. It uses what that added to the API, and trains in
// FOLDER, resuming from what is there. run/ is what it left after 6 iterations. Never edit either.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/interop.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/runtime/files.hpp>
#include <spotter/runtime/text.hpp>
#include <spotter/statistics/channels.hpp>
#include <spotter/statistics/merge.hpp>
#include <spotter/training.hpp>
#include <sstream>

using namespace spotter;
namespace fs = std::filesystem;
using Numbers = std::vector<double>;

namespace {

void expect(bool kept, unsigned line = __builtin_LINE()) {
  if (!kept) throw std::logic_error{std::string{"broken at line "}.append(std::to_string(line))};
}

void use_statistics() {
  using enum Statistic;
  Communicator alone;
  StatisticsEngine engine;
  const Tensor values = Tensor::from<float>({1, 2, 3}, {3}), twice = Tensor::from<float>({2, 4, 6}, {3});
  const RankTensor shard{.values = values, .sharded = true, .placement = Placement{.whole = {3}, .start = {0}}};
  const Statistics both =
      engine.compute(alone, {shard, {.values = twice, .minus = values}}, {.statistics = {l1, kurtosis, fingerprint}});
  for (const TensorStatistics& found : both.to_host())
    expect(std::abs(found.kurtosis - 1.5) < 1e-12 && found.fingerprint == 7149823462957201);
  const auto axis = std::make_shared<const Axis>(Axis{.name = "tensor", .labels = {"both"}});
  expect(merge_statistic(l1, {{StatisticsRow{.results = both, .index = 0}, {both, 1}}}, axis).item() == 12);

  const Tensor matrix = Tensor::from<float>({0, 1, NAN, 0, -1, 4}, {2, 3});
  const Numbers channels = measure_channels(alone, {{.tensor = {matrix}, .dimension = 1}}, {.threads = 1})[0].to_host();
  expect(channels == Numbers{0, 1, 4, 0, 1, 4, 0, 0, 1});
  const ChannelSummary summary = summarize_channels(channels);
  expect(summary.absmax_ratio == 4 && summary.absmax_index == 2 && summary.dead == 1.0 / 3);
  expect(summary.rms_ratio == 4 && summary.rms_index == 2);

  StatisticsPlan plan{{values}};
  plan.run(Stream::create(Device::cpu()));
  expect(plan.results()[mean].item() == 2);
}

void use_the_runtime(const fs::path& folder) {
  Communicator alone;
  expect(alone.gather(7) == std::vector{7} && alone.gather("text").at(0) == "text" && alone.all_equal("text"));
  expect(alone.reduce(true, Reduction::max) && alone.reduce(Numbers{1, 2}, Reduction::sum) == Numbers{1, 2});
  struct Total {
    double sum;
  };
  expect(alone.reduce(std::map<std::string, Total>{{"a", {3}}}, Reduction::sum, {&Total::sum}).at("a").sum == 3);

  const DeviceAllocator none = [](std::size_t, const Stream&) { return std::shared_ptr<void>{}; };
  expect(!set_device_allocator(none) && set_device_allocator({}));
  std::string heard;
  const NoticeHandler earlier = set_notice_handler([&](std::string_view message) { heard = message; });
  notice("news");
  set_notice_handler(earlier);
  expect(heard == "news");

  expect(in_quotes("a\n") == R"("a\n")" && printable("\t") == R"(\t)" && !is_text("\xff") && matches_any({"a*"}, "ab"));
  expect(full_key("loss") == "main/loss" && matches_key({"lo*"}, "main/loss"));
  const fs::path file = resolve_path(folder / "note.h5");
  const WriterLock lock{file};
  replace_file(file, "no snapshot");
  expect(std::ranges::count(list_folder(file.parent_path()), file) == 1);
  replace_file(file, [](const fs::path& temporary) { write_snapshot(temporary, {{"a", Tensor::zeros({900})}}); });
  fs::resize_file(file, fs::file_size(file) / 2);
  try {
    static_cast<void>(read_snapshot(file));
    expect(false);
  } catch (const DamagedSnapshotError& error) {
    expect(*error.what() != 0);
  }
}

struct OneWeight final : Model {
  [[nodiscard]] std::vector<Parameter> parameters() const override {
    return {{.name = "w", .data = data, .grad = grad, .write_back = [] {}, .placement = {}, .updated = false}};
  }
  [[nodiscard]] std::vector<StateTensor> optimizer_state() const override {
    return {{.parameter = "w", .name = "trace", .values = grad}};
  }

  Tensor data = Tensor::zeros({2}), grad = Tensor::from<float>({3, 4}, {2});
};

void use_a_loop_of_callbacks() {
  ExtensionManager manager{std::make_shared<OneWeight>()};
  manager.distribute(std::make_shared<Communicator>(), {.observe_only = true});
  manager.extend(SkipSpikes{{.deviations = 6, .window = 3, .most_in_a_row = 5, .loss = "main/loss"}}).set_loss_scale(2);
  Numbers best;
  const auto note = [&](Context& context) {
    expect(context.job().count == 1 && !context.run_id().empty() && context.optimizer_state().at(0).name == "trace");
    best.push_back(context.observation().find("main/loss")->value.item());
  };
  manager.extend(note, {.trigger = min_value("loss", each_report()), .read_only = true});

  manager.begin_step().report("loss", -1.0);
  manager.cancel_step();
  for (const double loss : {2, 3, 1, 99}) {
    Context& context = manager.begin_step();
    context.report("loss", loss - 1, {.accumulate = true});
    static_cast<void>(context.before_update());
    context.reopen_gradients();
    context.report("loss", loss + 1, {.accumulate = true});
    expect(context.before_update() == (loss < 99));
    manager.end_step();
  }
  expect(best == Numbers{2, 1} && manager.progress().iteration == 4 && !manager.save_state().empty());
  manager.fail(std::make_exception_ptr(std::runtime_error{"the loop's own error"}));
}

struct ColumnReader final : Reporter {
  void open(const RunDescription& run) override { id = run.id; }
  void write(const Row& row) override {
    const ColumnInfo column{*row.observation.find("parameters/grad/kurtosis")};
    expect(column.table() == "parameters" && column.source() == "parameters" && column.name() == "kurtosis");
    expect(column.group() == TensorGroup::grad && name_of(TensorGroup::grad) == "grad" &&
           column.is(Statistic::kurtosis));
    expect(column.labels() == Labels::parameters && column.is_per_label() && !column.is_number() && !column.is_array());
    expect(column.sibling("l2") == "parameters/grad/l2");
  }

  std::string id;
};

void find_at_four(const HealthSample& sample, Verdicts& verdicts) {
  const std::string& first = sample.tables.at("parameters/exp_avg/l2").axes()[0]->labels[0];
  if (sample.iteration == 4) verdicts.conclude(first, 2, "Seen.");
}

void train(const fs::path& out, std::int64_t length) {
  using enum Statistic;
  nn::Sequential model{Device::cpu(), {.seed = 1}};
  model.add("l1", nn::Linear{3, 4});
  model.add("tanh", nn::Tanh{});
  model.add("l2", nn::Linear{4, 2});
  model.weight("l2/b").freeze();
  const nn::Dataset data{nn::Random{2}.normal({6, 3}), Tensor::from<int>({0, 1, 1, 0, 1, 0}, {6})};
  Trainer trainer{nn::classifier(model, nn::Adam{.lr = 0.01}, data.batches(3, {.seed = 3})), iterations(length)};

  std::ostringstream console;
  trainer.extend(
      ParameterStatistics{{.statistics = {l2, kurtosis, fingerprint}, .optimizer_state = true, .channels = true}});
  trainer.extend(ActivationStatistics{{.grad = false, .statistics = {absmax}, .channels = true, .merge = true}});
  trainer.extend(SkipSpikes{{.deviations = 50, .window = 4}});
  trainer.extend(ExponentialShift{"lr", 0.9, {.delay = 3}});
  const HealthThresholds thresholds{.learning_rate = "main/lr",
                                    .loss_spike = 99,
                                    .growing_activation = 99,
                                    .lost_updates = 0.9,
                                    .gradients_not_cleared = 99,
                                    .gradient_underflow = 0.9};
  trainer.extend(HealthCheck{
      {.diagnosis = {.thresholds = thresholds, .rules = {{"mine", "Wait.", find_at_four}}}, .out = &console}});
  trainer.extend(Snapshot{out, {.keep = 1, .autoload = true}}, {.trigger = every(iterations(6))});
  trainer.extend(Hdf5Reporter{out / "report.h5", {.compress = true}});
  trainer.extend(TensorBoardReporter{out / "other" / "events", {.table_interval = 2, .tensors = {"l1/*"}}});
  const ColumnReader& reader = trainer.extend(ColumnReader{});
  trainer.start();
  std::cout << "from " << trainer.progress().iteration << '\n';
  trainer.run();

  const ReportReader report{out / "report.h5"};
  expect(std::get<std::string>(report.attributes().at("spotter_run_id")) == reader.id);
  expect(report.find("main/loss")->info().is_number() && report.read("skip_spikes/skipped").back() == 0);
  expect(report.findings().size() == 1 && report.findings()[0].tensor == "l1/W" && report.findings()[0].iteration == 2);

  save_snapshot(out / "other" / "model.h5", model);
  const TensorFile file{out / "other" / "model.h5"};
  const std::string name = "weights/l1/W";
  const StoredTensor stored = *std::ranges::find(file.tensors(), name, &StoredTensor::name);
  expect(stored.dtype == DType::float32 && stored.type_name == "float32");
  expect(stored.shape.size() == 2 && stored.stored_bytes == 48);
  const Numbers weights = model.weight("l1/W").data().to_host();
  expect(file.read(name).to_host() == weights && file.read(name, 1, 2).to_host() == Numbers{weights[1]});
  expect(nn::Optimizer{nn::Adam{}}.state(model.weights()).empty());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    use_statistics();
    use_the_runtime(fs::path{argv[1]} / "other");
    use_a_loop_of_callbacks();
    train(argv[1], std::stoll(argv[2]));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
