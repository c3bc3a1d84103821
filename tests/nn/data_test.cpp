#include <zlib.h>

#include <algorithm>
#include <fstream>
#include <numeric>

#include "nn/models.hpp"
#include "support/golden.hpp"

using namespace spotter;
using namespace spotter::test;
using namespace std::string_literals;

namespace {

/// Each example is its own index.
nn::Dataset counting(std::int64_t size) {
  std::vector<std::int64_t> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  const Tensor tensor = Tensor::from(indices, {size}, device());
  return {tensor, tensor};
}

void write(const std::filesystem::path& path, const std::string& bytes) { std::ofstream{path} << bytes; }

void write_gzipped(const std::filesystem::path& path, const std::string& bytes) {
  gzFile file = gzopen(path.c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
}

const std::string two_images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02\x00\xff\x33\x66"s;

}  // namespace

TEST_CASE("iterators walk as Chainer's", "[golden][device]") {
  const nlohmann::json recording = golden("iterator.json");
  for (const auto& recorded : recording["cases"]) {
    CAPTURE(recorded["dataset_size"], recorded["batch_size"], recorded["repeat"]);
    const std::int64_t size = recorded["dataset_size"];
    nn::Iterator batches =
        counting(size).batches(recorded["batch_size"], {.shuffle = false, .repeat = recorded["repeat"].get<bool>()});
    const auto check_state = [&](const nlohmann::json& state) {
      CHECK(batches.examples() / size == state["epoch"]);
      CHECK(batches.examples() % size == state["current_position"]);
      CHECK(batches.epoch() == Approx(number(state["epoch_detail"])).epsilon(1e-12));
      CHECK(batches.is_new_epoch() == state["is_new_epoch"]);
    };
    check_state(recorded["initial"]);
    for (const auto& step : recorded["steps"]) {
      const nn::Batch batch = batches.next().value();
      CHECK(batch.x.to_host() == numbers(step["indices"]));
      CHECK(batch.t.to_host() == numbers(step["indices"]));
      check_state(step);
    }
    CHECK(batches.next().has_value() != recorded["exhausted"].get<bool>());
  }
}

TEST_CASE("each epoch is a new permutation, the same on every device", "[device]") {
  const std::int64_t size = GENERATE(1, 2, 63, 64, 65, 1000);
  nn::Iterator batches = counting(size).batches(size, {.seed = 5});
  const Numbers first = batches.next()->x.to_host();
  const Numbers second = batches.next()->x.to_host();
  const Numbers in_order = counting(size).x().to_host();
  CHECK(std::ranges::is_permutation(first, in_order));
  CHECK(std::ranges::is_permutation(second, in_order));
  CHECK(counting(size).to(Device::cpu()).batches(size, {.seed = 5}).next()->x.to_host() == first);
  if (size > 2) CHECK((first != second && first != in_order));
}

TEST_CASE("IDX files read the same gzipped or not, in the host's byte order") {
  const ScratchFolder folder;
  write_gzipped(folder / "train-images-idx3-ubyte.gz", two_images);
  write(folder / "train-labels.idx1-ubyte", "\0\0\x08\x01\0\0\0\x02\x07\x09"s);
  const nn::Batch batch = *nn::read_mnist(folder.path(), "train").batches(2, {.shuffle = false}).next();
  CHECK(batch.x.shape() == Shape{2, 1, 2});
  check_close(batch.x.to_host(), {0, 1, 0.2, 0.4}, 1e-7);
  CHECK(batch.t.to_host() == Numbers{7, 9});

  write(folder / "shorts", "\0\0\x0b\x01\0\0\0\x02\x01\x02\xff\xfe"s);
  CHECK(nn::read_idx(folder / "shorts").to_host() == Numbers{258, -2});
}

TEST_CASE("IDX files that are missing, damaged or mismatched are named") {
  const ScratchFolder folder;
  const std::filesystem::path images = folder / "train-images-idx3-ubyte";
  CHECK_THROWS_WITH(nn::read_mnist(folder.path(), "train"), says("train-images-idx3-ubyte") && says("no such file"));

  write_gzipped(images, two_images);
  const std::string gzipped = read_file(images);
  for (const std::string& whole : {two_images, gzipped}) {
    for (std::size_t length = 0; length < whole.size(); ++length) {
      write(images, whole.substr(0, length));
      CHECK_THROWS_WITH(nn::read_idx(images), says("cut short"));
    }
  }
  std::string flipped = gzipped;
  flipped[flipped.size() - 6] ^= 1;
  write(images, flipped);
  CHECK_THROWS_WITH(nn::read_idx(images), says("damaged"));
  write(images, two_images + "x");
  CHECK_THROWS_WITH(nn::read_idx(images), says("more data"));
  write(images, "<html>Not found</html>");
  CHECK_THROWS_WITH(nn::read_idx(images), says("not an IDX file"));
  write(images, "\0\0\x08\x03"s + std::string(12, '\xff'));
  CHECK_THROWS_WITH(nn::read_idx(images), says("too small for the shape"));
  write(images, "\0\0\x08\x03\x30\0\0\0\0\0\0\0\x30\0\0\0"s);
  CHECK_THROWS_AS(nn::read_idx(images), FileError);

  write(images, two_images);
  write(folder / "train-labels-idx1-ubyte", "\0\0\x08\x01\0\0\0\x01\x07"s);
  CHECK_THROWS_WITH(nn::read_mnist(folder.path(), "train"), says("one label for each"));
}
