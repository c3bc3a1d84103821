#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <set>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>

#include "nn/models.hpp"

using namespace spotter;
using namespace spotter::test;
using namespace std::string_literals;

namespace {

using Names = std::set<std::string>;

Names files_in(const ScratchFolder& folder) {
  Names names;
  for (const auto& entry : std::filesystem::directory_iterator{folder.path()}) names.insert(entry.path().filename());
  return names;
}

/// Returns the iteration at which it started.
std::int64_t train(const ScratchFolder& folder, const SnapshotOptions& options, std::int64_t length,
                   const nn::Sequential& model = small_model()) {
  Trainer trainer{nn::classifier(model, nn::Adam{}, small_data(7, model.stream()).batches(2)), iterations(length)};
  trainer.extend(Snapshot{folder.path(), options}, {.trigger = every(iterations(5))});
  trainer.start();
  const std::int64_t start = trainer.progress().iteration;
  trainer.run();
  return start;
}

bool same(const SavedState& a, const SavedState& b) {
  return std::ranges::equal(a, b, [](const auto& left, const auto& right) {
    const auto* const x = std::get_if<Tensor>(&left.second);
    const auto* const y = std::get_if<Tensor>(&right.second);
    if (left.first != right.first || left.second.index() != right.second.index()) return false;
    if (x == nullptr) return std::get<std::string>(left.second) == std::get<std::string>(right.second);
    return x->dtype() == y->dtype() && x->shape() == y->shape() && x->to_host() == y->to_host();
  });
}

}  // namespace

TEST_CASE("any key, type and text comes back from a file") {
  const ScratchFolder folder;
  SavedState state{{"text", "\xff\0é"s},
                   {"no text", ""},
                   {"scalar", Tensor::from<std::uint64_t>({7}, {})},
                   {"empty", Tensor::empty({3, 0})},
                   {"half", Tensor::zeros({2}, DType::bfloat16)}};
  for (const std::string& key : {""s, "a"s, "a/b"s, "a/"s, "/a//.."s, "."s, "100%"s, "%25"s, "a%/ff"s, "é/\xff\0"s})
    state.emplace(key, key);
  write_snapshot(folder / "new" / "state.h5", state);
  CHECK(same(read_snapshot(folder / "new" / "state.h5"), state));
}

TEST_CASE("no damaged byte gives a wrong state") {
  const ScratchFolder folder;
  const SavedState state{{"a/w", Tensor::from<float>({1, 2, 3}, {3})}, {"b", "text"}};
  write_snapshot(folder / "whole.h5", state);
  const std::string whole = read_file(folder / "whole.h5");
  int refused = 0;
  for (std::size_t place = 0; place < whole.size(); place += 3) {
    std::string damaged = whole;
    damaged[place] ^= 0x10;
    std::ofstream{folder / "damaged.h5"} << (place % 30 == 0 ? whole.substr(0, place) : damaged);
    try {
      const bool is_right = same(read_snapshot(folder / "damaged.h5"), state);
      CHECK(is_right);
    } catch (const FileError& error) {
      CHECK_THAT(error.what(), says("damaged.h5\" is damaged"));
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("the newest are kept by iteration, and other files left alone") {
  const ScratchFolder folder;
  for (const char* name : {"snapshot_iter_best.h5", "snapshot_iter_5.h5.bak"}) std::ofstream{folder / name} << "mine";
  train(folder, {.keep = 2}, 17);
  CHECK(files_in(folder) == Names{"snapshot_iter_10.h5", "snapshot_iter_15.h5", "snapshot_iter_17_stop.h5",
                                  "snapshot_iter_best.h5", "snapshot_iter_5.h5.bak"});
  std::filesystem::last_write_time(folder / "snapshot_iter_10.h5",
                                   std::filesystem::file_time_type::clock::now() + std::chrono::hours{1});
  CHECK(newest_snapshot(folder.path()) == folder / "snapshot_iter_17_stop.h5");
  CHECK(best_snapshot(folder.path(), "snapshot") == folder / "snapshot_iter_15.h5");
  CHECK(train(folder, {.keep = 1, .autoload = true}, 20) == 17);
  CHECK(files_in(folder) == Names{"snapshot_iter_20.h5", "snapshot_iter_best.h5", "snapshot_iter_5.h5.bak"});
}

TEST_CASE("another run's snapshots are refused unless they may be overwritten") {
  const ScratchFolder folder;
  CHECK(train(folder, {.autoload = true}, 10) == 0);
  CHECK_THROWS_WITH(train(folder, {}, 5), says("from an earlier run"));
  CHECK(files_in(folder).size() == 2);
  train(folder, {.overwrite = true}, 5);
  CHECK(files_in(folder) == Names{"snapshot_iter_5.h5"});
}

TEST_CASE("the file that a run starts from is kept, and so is every stop unless the number is limited") {
  const ScratchFolder folder;
  train(folder, {}, 2);
  train(folder, {.autoload = true}, 3);
  CHECK(files_in(folder) == Names{"snapshot_iter_2_stop.h5", "snapshot_iter_3_stop.h5"});
  train(folder, {.keep = 1, .load = folder / "snapshot_iter_3_stop.h5"}, 10);
  CHECK(files_in(folder) == Names{"snapshot_iter_3_stop.h5", "snapshot_iter_10.h5"});
}

TEST_CASE("a run that starts from another folder's file goes on from its own, and spares another run's") {
  const ScratchFolder source;
  const ScratchFolder folder;
  train(source, {}, 5);
  const auto first = source / "snapshot_iter_5.h5";
  CHECK(train(folder, {.autoload = true, .load = first}, 10) == 5);
  CHECK(train(folder, {.autoload = true, .load = first}, 15) == 10);
  CHECK_THROWS_WITH(train(folder, {.load = first}, 10), says("from an earlier run"));
  CHECK(files_in(folder) == Names{"snapshot_iter_10.h5", "snapshot_iter_15.h5"});
}

TEST_CASE("a snapshot is the folder's own through a link in either direction") {
  const ScratchFolder folder;
  const ScratchFolder archive;
  train(folder, {}, 10);
  std::filesystem::rename(folder / "snapshot_iter_5.h5", archive / "old.h5");
  std::filesystem::create_symlink(archive / "old.h5", folder / "snapshot_iter_5.h5");
  std::filesystem::create_symlink(folder / "snapshot_iter_10.h5", archive / "latest.h5");
  CHECK(train(folder, {.load = archive / "latest.h5"}, 10) == 10);
  CHECK(train(folder, {.load = folder / "snapshot_iter_5.h5"}, 10) == 5);
}

TEST_CASE("two snapshots may not share a folder and a prefix") {
  const ScratchFolder folder;
  Trainer trainer{scripted(), iterations(1)};
  trainer.extend(Snapshot{folder.path()});
  trainer.extend(Snapshot{folder / ".", small_model()});
  CHECK_THROWS_WITH(trainer.run(), says("has it twice"));
  CHECK(files_in(folder).empty());
}

TEST_CASE("a snapshot that somebody is editing is not taken for a damaged one") {
  const ScratchFolder folder;
  train(folder, {}, 10);
  const int editor = open((folder / "snapshot_iter_10.h5").c_str(), O_RDWR);
  REQUIRE(flock(editor, LOCK_EX) == 0);
  CHECK_THROWS_WITH(train(folder, {.autoload = true}, 15), says("open for writing"));
  close(editor);
  CHECK(train(folder, {.autoload = true}, 15) == 10);
}

TEST_CASE("a run that a reporter refuses removes no snapshot") {
  const ScratchFolder folder;
  const int kind = GENERATE(0, 1, 2);
  const auto run = [&](bool overwrite, const std::function<void(Context&)>& step) {
    Trainer trainer{scripted(step), iterations(2)};
    trainer.extend(Snapshot{folder.path(), {.overwrite = true}}, {.trigger = every(iterations(1))});
    if (kind == 0) trainer.extend(Hdf5Reporter{folder / "report.h5", {.overwrite = overwrite}});
    if (kind == 1) trainer.extend(LogReport{folder / "log.jsonl", {.overwrite = overwrite}});
    if (kind == 2) trainer.extend(TensorBoardReporter{folder / "events", {.overwrite = overwrite}});
    trainer.run();
  };
  run(true, [&](Context& context) {
    count_up(context);
    if (context.progress().iteration == 1) std::ofstream{folder / "snapshot_iter_0.h5"} << "saved";
    CHECK_THROWS_WITH(run(true, count_up), says("Another run is writing"));
  });
  CHECK_THROWS_WITH(run(false, count_up), says("from an earlier run"));
  for (const char* name : {"snapshot_iter_0.h5", "snapshot_iter_2.h5"}) CHECK(files_in(folder).contains(name));
}

TEST_CASE("the best weights are never those of a history that the run has left") {
  const ScratchFolder folder;
  const auto best_of = [&](std::int64_t best, std::int64_t length) {
    Trainer trainer{scripted(), iterations(length)};
    trainer.extend(Snapshot{folder.path(), {.autoload = true, .on_stop = false}}, {.trigger = every(iterations(5))});
    trainer.extend(Snapshot{folder.path(), small_model(), {.prefix = "best"}}, {.trigger = every(iterations(best))});
    trainer.run();
    return best_snapshot(folder.path());
  };
  CHECK(best_of(9, 9) == folder / "best_iter_9.h5");
  CHECK(best_of(7, 9) == folder / "best_iter_7.h5");
  std::filesystem::remove(folder / "snapshot_iter_5.h5");
  CHECK(best_of(3, 2) == std::nullopt);
}

TEST_CASE("a damaged newest snapshot gives way to the one before it", "[device]") {
  const ScratchFolder folder;
  train(folder, {}, 10);
  std::filesystem::resize_file(folder / "snapshot_iter_10.h5", 3000);
  CHECK(train(folder, {.autoload = true}, 5) == 5);
  CHECK(files_in(folder) == Names{"snapshot_iter_5.h5", "snapshot_iter_10.h5.unused"});
  std::filesystem::resize_file(folder / "snapshot_iter_5.h5", 0);
  CHECK_THROWS_WITH(train(folder, {.autoload = true}, 5),
                    says("snapshot_iter_5.h5\" is damaged") && says("no older one"));
}

TEST_CASE("another model's snapshot is refused before anything changes", "[device]") {
  const ScratchFolder folder;
  train(folder, {}, 5);
  nn::Sequential other{device()};
  other.add("l1", nn::Linear{3, 4});
  other.add("l2", nn::Linear{4, 9});
  const Numbers before = all_weights(other);
  CHECK_THROWS_WITH(train(folder, {.autoload = true}, 10, other), says("l2/W") && says("[3, 4]") && says("[9, 4]"));
  CHECK_THROWS_WITH(load_snapshot(folder / "snapshot_iter_5.h5", other, "model/networks/main"), says("l2/W"));
  CHECK(all_weights(other) == before);
}

TEST_CASE("a run moves between the CPU and a GPU through its snapshots", "[device]") {
  const ScratchFolder folder;
  const nn::Sequential moved = small_model(Device::cpu());
  train(folder, {.autoload = true}, 5, small_model(Device::cpu()));
  train(folder, {.autoload = true}, 10);
  CHECK(train(folder, {.autoload = true}, 15, moved) == 10);
  const nn::Sequential unbroken = small_model(Device::cpu());
  train(ScratchFolder{}, {}, 15, unbroken);
  check_close(all_weights(moved), all_weights(unbroken), 1e-5);
}

TEST_CASE("the best weights are kept as they were at that step", "[device]") {
  const ScratchFolder folder;
  const Numbers losses{3, 1, NAN, 2, 4};
  const Tensor weight = floats(std::vector<float>(100'000));
  const auto updater = scripted([&](Context& context) {
    weight.copy_from(floats(std::vector<float>(100'000, static_cast<float>(context.progress().iteration))));
    context.report("loss", losses[context.previous().iteration]);
  });
  updater->tensors = {{"w", weight}};
  Trainer trainer{updater, iterations(5)};
  trainer.extend(Snapshot{folder.path(), *updater, {.prefix = "best", .keep = 1, .on_stop = false}},
                 {.trigger = min_value("loss", iterations(1))});
  trainer.run();
  CHECK(files_in(folder) == Names{"best_iter_2.h5"});
  load_snapshot(*best_snapshot(folder.path()), *updater);
  CHECK(weight.to_host() == Numbers(100'000, 2));
}

TEST_CASE("a write that fails in the background fails the run") {
  const ScratchFolder folder;
  std::filesystem::create_directories(folder / "snapshot_iter_5.h5.tmp" / "in the way");
  CHECK_THROWS_WITH(train(folder, {}, GENERATE(5, 12)), says("snapshot_iter_5.h5.tmp"));
}

TEST_CASE("an error is saved as evidence, and not resumed from") {
  const ScratchFolder folder;
  for (const std::int64_t start : {0, 2}) {
    Trainer trainer{scripted([](Context& context) {
                      if (context.progress().iteration == 3) throw std::runtime_error{"broken"};
                    }),
                    iterations(5)};
    trainer.extend(Snapshot{folder.path(), {.autoload = true, .on_error = true}}, {.trigger = every(iterations(2))});
    trainer.start();
    CHECK(trainer.progress().iteration == start);
    CHECK_THROWS_WITH(trainer.run(), "broken");
    CHECK(files_in(folder) == Names{"snapshot_iter_2.h5", "snapshot_iter_3_error.h5"});
  }
}

TEST_CASE("an exception between two steps of the user's loop counts as an error") {
  const ScratchFolder folder;
  const auto loop = [&] {
    ExtensionManager manager{{}, {.length = iterations(5)}};
    manager.extend(Snapshot{folder.path(), {.on_error = true}}, {.trigger = every(iterations(9))});
    manager.step(count_up);
    throw Error{"the data loader"};
  };
  CHECK_THROWS_WITH(loop(), "the data loader");
  CHECK(exists(folder / "snapshot_iter_1_error.h5"));
  CHECK_FALSE(exists(folder / "snapshot_iter_1_stop.h5"));
}

TEST_CASE("a snapshot of a model keeps that model alive") {
  const ScratchFolder folder;
  Trainer trainer{scripted(), iterations(3)};
  trainer.extend(Snapshot{folder.path(), small_model()}, {.trigger = every(iterations(2))});
  trainer.run();
  const nn::Sequential loaded = small_model();
  loaded.weight("l2/b").data().copy_from(floats({1, 2, 3}));
  load_snapshot(folder / "snapshot_iter_2.h5", loaded);
  CHECK(all_weights(loaded) == all_weights(small_model()));
  CHECK_FALSE(exists(folder / "snapshot_iter_3_stop.h5"));
}
