// The engine's contract, and inputs that other tools have got wrong.

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include <cmath>

#include "statistics/reference/reference.hpp"
#include "support/golden.hpp"

using namespace spotter;
using test::encode;
using test::says;

namespace {

TensorStatistics of(const TensorView& tensor, const StatisticsOptions& options = {}) {
  return StatisticsEngine{}.compute({tensor}, options).to_host().at(0);
}

TensorStatistics of(const std::vector<double>& values, const StatisticsOptions& options = {},
                    DType dtype = DType::float32) {
  return of(encode(values, dtype), options);
}

Tensor ones(std::int64_t size) { return Tensor::from(std::vector<float>(size, 1), {size}, test::device()); }

}  // namespace

TEST_CASE("statistics equal NumPy's recorded ones", "[device][golden]") {
  const nlohmann::json recording = test::golden("statistics.json");
  for (const auto& recorded : recording["cases"]) {
    CAPTURE(recorded["name"]);
    const std::vector<double> values =
        recorded["values"].empty() ? std::vector<double>{} : test::numbers(recorded["values"]);
    const TensorStatistics actual = of(values, {.percentiles = test::numbers(recording["default_q"])});
    const auto check = [&](double found, const nlohmann::json& wanted, double absolute, double relative) {
      const double expected = test::number(wanted);
      CAPTURE(found, expected);
      CHECK((std::isnan(expected) ? std::isnan(found)
                                  : std::abs(found - expected) <= absolute + relative * std::abs(expected)));
    };
    const auto check_percentiles = [&](const std::vector<double>& found, const nlohmann::json& wanted) {
      REQUIRE(found.size() == wanted.size());
      for (std::size_t index = 0; index < found.size(); ++index)
        check(found[index], wanted[index], 1e-12 * actual.absmax, 0);
    };
    CHECK(actual.size == recorded["size"]);
    CHECK(actual.nans == recorded["nan"]);
    CHECK(actual.posinfs == recorded["pos_inf"]);
    CHECK(actual.neginfs == recorded["neg_inf"]);
    CHECK(actual.zeros == recorded["zeros"]);
    CHECK(actual.nonzeros == recorded["nonzeros"]);
    check(actual.min, recorded["min"], 0, 0);
    check(actual.max, recorded["max"], 0, 0);
    check(actual.mean, recorded["mean"], 1e-12 * actual.absmax, 0);
    check(actual.std, recorded["std"], 0, 1e-9);
    check(actual.l1, recorded["l1"], 0, 1e-9);
    check(actual.l2, recorded["l2"], 0, 1e-9);
    check_percentiles(actual.percentiles, recorded["percentiles"]);

    int method = 0;
    for (const char* name : {"linear", "lower", "higher", "nearest", "midpoint"}) {
      CAPTURE(name);
      const StatisticsOptions options{.percentiles = test::numbers(recording["method_q"]),
                                      .interpolation = static_cast<Interpolation>(method++)};
      check_percentiles(of(values, options).percentiles, recorded["methods"][name]);
    }
  }
}

TEST_CASE("ranks past 2^24 are exact", "[device]") {
  std::vector<float> values(17'000'000);
  for (int index = 0; index < std::ssize(values); ++index) values[index] = static_cast<float>(index - 8'500'000);
  const auto found = of(TensorView{values}.to(test::device()), {.percentiles = {10, 50}}).percentiles;
  CHECK(found[0] == Approx(-6'800'000.1).margin(1e-7).epsilon(0));
  CHECK(found[1] == -0.5);
}

TEST_CASE("counts past 2^24 are exact", "[device]") {
  CHECK(of(ones((1 << 24) + 3), {.statistics = {Statistic::nonzeros}}).nonzeros == 16'777'219);
}

// It takes 4.3 GB, so it runs only by name.
TEST_CASE("more than 2^32 elements", "[.]") {
  constexpr std::int64_t size = (std::int64_t{1} << 32) + 256;
  const Tensor tensor = Tensor::empty({size}, DType::uint8);
  std::uint8_t* const bytes = tensor.data<std::uint8_t>();
  for (std::int64_t index = 0; index < size; ++index) bytes[index] = static_cast<std::uint8_t>(index);
  const TensorStatistics found = of(tensor.to(test::device()), {.percentiles = {0.1, 50, 99.9}});
  CHECK(found.nonzeros == size / 256 * 255);
  CHECK(found.mean == 127.5);
  CHECK(found.percentiles == std::vector{0.0, 127.5, 255.0});
}

TEST_CASE("nothing past the end of a view is read", "[device]") {
  const TensorStatistics found = of(encode({1, 2, 3, NAN}, DType::float32).rows(0, 3), {.percentiles = {100}});
  CHECK(found.percentiles[0] == 3);
  CHECK(found.nans == 0);
}

TEST_CASE("empty tensors, alone or among others, disturb nothing", "[device]") {
  StatisticsEngine engine;
  CHECK(engine.compute({}).to_host().empty());
  const TensorStatistics empty = engine.compute({ones(0)}).to_host()[0];
  CHECK(empty.size == 0);
  CHECK(std::isnan(empty.mean));
  const std::vector<double> l2 =
      engine
          .compute({ones(4'915'200), ones(0), ones(0), ones(2'457'600)}, {.statistics = {Statistic::l2}})[Statistic::l2]
          .to_host();
  CHECK(l2 == std::vector{std::sqrt(4'915'200.0), 0.0, 0.0, std::sqrt(2'457'600.0)});
}

TEST_CASE("NaN is counted, not sorted or binned", "[device]") {
  for (const double nan : {NAN, -NAN}) {
    const TensorStatistics found = of({3, 2, 1, nan}, {.percentiles = {50}});
    CHECK(found.percentiles[0] == 2);
    CHECK(found.nans == 1);
  }
  const StatisticsOptions two_bins{.statistics = {Statistic::histogram}, .bins = 2};
  CHECK(of({1, 2, INFINITY, NAN}, two_bins).histogram == std::vector<std::int64_t>{1, 1});
  CHECK(of({NAN, NAN}, two_bins).histogram == std::vector<std::int64_t>{0, 0});
  CHECK(of({-1.7e308, -1, 1.7e308}, two_bins, DType::float64).histogram == std::vector<std::int64_t>{2, 1});
}

TEST_CASE("half precision is summed in double", "[device]") {
  CHECK(of({1, 3, 5}, {.percentiles = {25}}, DType::float16).percentiles[0] == 2);
  CHECK(of({1, 3, 5}, {.percentiles = {25}}, DType::bfloat16).percentiles[0] == 2);
  const TensorStatistics found = of(std::vector<double>(768, 1), {}, DType::bfloat16);
  CHECK(found.mean == 1);
  CHECK(found.std == 0);
}

TEST_CASE("tiles with no spread of their own merge to the right one", "[device]") {
  std::vector<double> values(1 << 16);
  values.resize(1 << 17, 10);
  CHECK(of(values).std == 5);
}

TEST_CASE("a divisor scales measures and leaves counts", "[device]") {
  const TensorStatistics found = of({3072, 4096}, {.percentiles = {50}, .divisor = 1024});
  CHECK(found.l2 == 5);
  CHECK(found.min == 3);
  CHECK(found.percentiles[0] == 3.5);
  CHECK(found.nonzeros == 2);
}

TEST_CASE("a zero is returned as +0", "[device]") {
  const TensorStatistics found = of({-0.0, -0.0});
  for (const double zero : {found.min, found.max, found.absmax, found.mean, found.percentiles[3]}) {
    CHECK((zero == 0 && !std::signbit(zero)));
  }
}

#ifdef __SSE2__
TEST_CASE("denormals count although the caller flushes them") {
  const Tensor tensor = encode({1e-42, 0, 2e-42}, DType::float32);
  const unsigned before = _mm_getcsr();
  const unsigned flushing = before | 0x8040;
  _mm_setcsr(flushing);
  const TensorStatistics found = of(tensor);
  const unsigned after = _mm_getcsr();
  _mm_setcsr(before);
  CHECK(found.nonzeros == 2);
  CHECK(found.percentiles[3] == static_cast<double>(1e-42F));
  CHECK((after & 0x8040) == 0x8040);
}
#endif

TEST_CASE("results are bit-equal for any number of threads") {
  test::Random random{1};
  std::vector<TensorView> tensors;
  for (const int size : {2'500'000, 400'000, 300'000, 50}) {
    tensors.push_back(encode(test::draw("one NaN in thousands", size, random), DType::float32));
  }
  tensors.push_back(encode(test::draw("normal", 1'500'001, random), DType::bfloat16));
  tensors.push_back(encode(test::draw("half zeros", 3'000'001, random), DType::int8));
  const auto flattened = [&](int threads) {
    const Statistics statistics = StatisticsEngine{{.threads = threads}}.compute(tensors, test::everything());
    std::vector<std::vector<double>> all;
    for (const Statistic one : statistics.options().statistics) all.push_back(statistics[one].to_host());
    return all;
  };
  for (const int threads : {2, 3, 64}) CHECK(flattened(threads) == flattened(1));
}

TEST_CASE("one call may span devices and streams, and they agree", "[device]") {
  test::Random random{2};
  const Tensor tensor = encode(test::draw("heavy tails", 50'000, random), DType::float32);
  const auto found =
      StatisticsEngine{}
          .compute({tensor.to(Device::cpu()), tensor, tensor.to(Stream::create(test::device())), ones(3)},
                   test::everything())
          .to_host();
  for (const std::size_t other : {1, 2}) {
    CHECK(found[other].percentiles == found[0].percentiles);
    CHECK(found[other].histogram == found[0].histogram);
    CHECK(found[other].absmax == found[0].absmax);
  }
  CHECK(found[3].l1 == 3);
}

TEST_CASE("results keep what the tensor held at the call, and a plan sees each change", "[device]") {
  const Tensor tensor = ones(4);
  StatisticsEngine engine;
  StatisticsPlan plan{{tensor}};
  CHECK_THROWS_WITH(plan.results(), says("Call run() first"));
  const Statistics before = engine.compute({tensor});
  tensor.copy_from(encode({2, 2, 2, 2}, DType::float32));
  plan.run();
  CHECK(engine.compute({tensor})[Statistic::mean].item() == 2);
  CHECK(plan.results()[Statistic::mean].item() == 2);
  CHECK(before[Statistic::mean].item() == 1);
}

TEST_CASE("labelled results have axes") {
  const auto names = std::make_shared<const Axis>(Axis{.name = "parameter", .labels = {"a", "b"}});
  const Statistics statistics = StatisticsEngine{}.compute({ones(1), ones(2)}, test::everything()).with_axis(names);
  CHECK(statistics[Statistic::size].dtype() == DType::int64);
  CHECK(statistics[Statistic::mean].axes() == Axes{names});
  CHECK(statistics[Statistic::percentiles].axes()[1]->coordinates == StatisticsOptions{}.percentiles);
  CHECK(statistics[Statistic::histogram].axes()[1]->name == "bin");
  CHECK(statistics[Statistic::exponents].axes()[1]->coordinates.front() == lowest_exponent);
}

TEST_CASE("options out of range are refused by name") {
  CHECK_THROWS_WITH(of(ones(1), {.percentiles = {101}}), says("percentile 101"));
  CHECK_THROWS_WITH(of(ones(1), {.percentiles = {NAN}}), says("between 0 and 100"));
  CHECK_THROWS_WITH(of(ones(1), {.percentiles = std::vector<double>(1025)}), says("1 to 1024"));
  CHECK_THROWS_WITH(of(ones(1), {.statistics = {Statistic::histogram}, .bins = 0}), says("1 to 4096 bins"));
  CHECK_THROWS_WITH(of(ones(1), {.divisor = 0}), says("divisor"));
  CHECK_THROWS_WITH(StatisticsEngine{}.compute({ones(1)})[Statistic::histogram], says("histogram was not computed"));
}
