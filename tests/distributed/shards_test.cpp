// Every rank draws the same whole tensors, and keeps a piece.

#include <algorithm>
#include <cmath>
#include <spotter/distributed.hpp>

#include "statistics/reference/reference.hpp"

using namespace spotter;

namespace {

/// Between random cuts, which often coincide.
TensorView piece_of(const TensorView& whole, test::Random& random) {
  const Part part = distributed::world()->part();
  std::vector<std::int64_t> cuts{0, whole.size()};
  while (std::ssize(cuts) <= part.count) {
    cuts.push_back(random() % 4 == 0 ? cuts[random() % cuts.size()]
                                     : static_cast<std::int64_t>(random() % (whole.size() + 1)));
  }
  std::ranges::sort(cuts);
  return whole.rows(cuts[part.index], cuts[part.index + 1]);
}

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

void check_shards(const std::vector<TensorView>& wholes, const std::vector<RankTensor>& own,
                  const StatisticsOptions& options) {
  StatisticsEngine engine;
  const std::vector<TensorStatistics> joint = engine.compute(*distributed::world(), own, options).to_host();
  const std::vector<TensorStatistics> alone = engine.compute(wholes, options).to_host();
  for (std::size_t tensor = 0; tensor < wholes.size(); ++tensor) {
    CAPTURE(tensor, name_of(wholes[tensor].dtype()), wholes[tensor].size(), own[tensor].sharded);
    test::check_against_sort(joint[tensor], wholes[tensor].to_host(), options);
    CHECK(std::ranges::equal(joint[tensor].percentiles, alone[tensor].percentiles, same));
    CHECK((same(joint[tensor].min, alone[tensor].min) && same(joint[tensor].max, alone[tensor].max)));
    CHECK(joint[tensor].fingerprint == alone[tensor].fingerprint);
  }
}

/// Counts what passes through.
class Meter final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return distributed::world()->rank(); }
  [[nodiscard]] int size() const override { return distributed::world()->size(); }
  void all_reduce(const TensorView& values, Reduction reduction) override {
    ++messages;
    bytes += values.bytes();
    distributed::world()->all_reduce(values, reduction);
  }

  std::size_t messages = 0, bytes = 0;
};

}  // namespace

TEST_CASE("random shards give the statistics of the whole") {
  test::Random random{1};
  for (const std::string& distribution : test::distributions) {
    StatisticsOptions options = test::everything();
    options.interpolation = static_cast<Interpolation>(random() % 5);
    options.percentiles.insert(options.percentiles.end(), {0, 100, static_cast<double>(random() % 1001) / 10});
    if (random() % 4 == 0) options.statistics = {random() % 2 == 0 ? Statistic::percentiles : Statistic::histogram};
    std::vector<TensorView> wholes;
    std::vector<RankTensor> own;
    for (int count = 0; count < (test::device().is_cpu() ? 24 : 4); ++count) {
      const DType dtype = count % 2 == 0 ? DType::float32 : test::dtypes[random() % test::dtypes.size()];
      const auto size = static_cast<std::int64_t>(std::exp2(std::uniform_real_distribution{0.0, 15.0}(random))) - 1;
      wholes.push_back(test::encode(test::draw(distribution, size, random), dtype));
      const bool sharded = random() % 4 > 0;
      own.push_back({sharded ? piece_of(wholes.back(), random) : wholes.back(), sharded});
    }
    CAPTURE(distribution);
    check_shards(wholes, own, options);
  }
}

TEST_CASE("large shards, of which the CPU keeps only a little after the first pass, give the same") {
  test::Random random{2};
  const Part part = distributed::world()->part();
  for (const std::string& distribution : test::distributions) {
    StatisticsOptions options;
    if (random() % 2 == 0) options.percentiles = {1, 49.99, 50, 50.01, 99};
    if (random() % 4 == 0) options.statistics = {Statistic::percentiles, Statistic::histogram};
    std::vector<TensorView> wholes;
    std::vector<RankTensor> own;
    for (const DType dtype : {DType::float32, DType::float64, test::dtypes[random() % test::dtypes.size()]}) {
      const auto size = static_cast<std::int64_t>(100'000 + random() % 50'000);
      wholes.push_back(test::encode(test::draw(distribution, size, random), dtype).to(Device::cpu()));
      own.push_back({wholes.back().rows(part.begin(size), part.end(size)), true});
    }
    CAPTURE(distribution);
    check_shards(wholes, own, options);
  }
}

TEST_CASE("shards of differences, and shards that differ in scale, give the same") {
  test::Random random{3};
  const Part part = distributed::world()->part();
  constexpr std::int64_t size = 120'000;
  const auto piece = [&](const TensorView& whole) { return whole.rows(part.begin(size), part.end(size)); };
  std::vector<TensorView> wholes;
  std::vector<RankTensor> own;
  for (const double growth : {0.03, 0.3, 30.0}) {
    std::vector<double> values = test::draw(growth < 1 ? "normal" : "half zeros", size, random);
    for (std::int64_t index = 0; index < size; ++index) values[index] *= 1 + growth * static_cast<double>(index) / size;
    wholes.push_back(test::encode(values, DType::float32));
    own.push_back({piece(wholes.back()), true});
  }
  const Tensor after = test::encode(test::draw("normal", size, random), DType::bfloat16);
  const Tensor before = test::encode(test::draw("one NaN in thousands", size, random), DType::bfloat16);
  wholes.push_back(difference(after, before));
  own.push_back({piece(after), true, piece(before)});
  check_shards(wholes, own, {});
}

TEST_CASE("the spread between shards counts") {
  Communicator& ranks = *distributed::world();
  const Tensor whole = test::encode({0, 0, 10, 10}, DType::float32);
  const TensorView own = whole.rows(ranks.part().begin(4), ranks.part().end(4));
  const TensorStatistics found = StatisticsEngine{}.compute(ranks, {{own, true}}).to_host()[0];
  CHECK(found.mean == 5);
  CHECK(found.std == 5);
  CHECK(found.size == 4);
}

TEST_CASE("messages and bytes have a bound that holds for any size and number of tensors") {
  const std::int64_t size = GENERATE(100, 20'000);
  const std::size_t count = GENERATE(1, 5);
  Meter ranks;
  test::Random random{static_cast<unsigned>(ranks.rank())};
  const std::vector<RankTensor> own(count, {test::encode(test::draw("normal", size, random), DType::float32), true});
  CHECK(StatisticsEngine{}.compute(ranks, own).to_host()[0].size == size * ranks.size());
  CHECK(ranks.messages <= 8);
  CHECK(ranks.bytes <= count * 120'000);
}

TEST_CASE("ranks that ask different questions are all told so") {
  Communicator& ranks = *distributed::world();
  if (ranks.size() == 1) return;
  const Tensor values = Tensor::zeros({1 + ranks.rank()});
  CHECK_THROWS_WITH(StatisticsEngine{}.compute(ranks, {{values, false}}), test::says("the ranks differ"));
}
