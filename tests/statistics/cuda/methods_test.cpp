// Each way that a GPU has to its results, against a sort. The sizes are past what one block takes.

#include <cmath>

#include "statistics/reference/reference.hpp"

using namespace spotter;
using test::check_engine;
using test::draw;
using test::encode;
using test::evenly_spaced;

TEST_CASE("every type equals a sort when the whole grid reads it", "[cuda]") {
  test::Random random{1};
  for (const char* distribution : {"some not finite", "many scales"}) {
    std::vector<TensorView> tensors;
    for (const DType dtype : test::dtypes) {
      const std::int64_t size = 270'000 / static_cast<std::int64_t>(size_of(dtype));
      const Tensor tensor = encode(draw(distribution, size, random), dtype);
      tensors.push_back(tensor.rows(1 + static_cast<std::int64_t>(random() % 15), size));
    }
    check_engine(tensors, test::everything());
    check_engine(tensors, {.statistics = {Statistic::zeros, Statistic::nans, Statistic::absmax}});
  }
}

TEST_CASE("every bit pattern of 8 and 16 bits is counted", "[cuda]") {
  std::vector<std::uint16_t> patterns(140'000);
  for (std::size_t index = 0; index < patterns.size(); ++index)
    patterns[index] = static_cast<std::uint16_t>(index * 40'503);
  for (const DType dtype : test::dtypes) {
    if (size_of(dtype) > 2) continue;
    const TensorView tensor = TensorView{patterns.data(), dtype, {std::ssize(patterns)}}.to(test::device());
    // The first view is strided, and too small for the patterns of 16 bits.
    check_engine(
        {TensorView{tensor.data(), dtype, {10'000}, tensor.stream(), {.strides = Shape{3}}},
         TensorView{tensor.data(), dtype, {2, 69'999}, tensor.stream(), {.strides = Shape{70'000, 1}}}, tensor},
        test::everything());
  }
}

TEST_CASE("many percentiles, and some that want the same ranks, equal a sort", "[cuda]") {
  test::Random random{2};
  std::vector<TensorView> tensors;
  for (const char* distribution : {"normal", "periodic", "bimodal"}) {
    for (const DType dtype : {DType::float32, DType::float64})
      tensors.push_back(encode(draw(distribution, 70'000, random), dtype));
  }
  check_engine(tensors, {.percentiles = evenly_spaced(1024)});
  check_engine(tensors, {.percentiles = {0, 1e-9, 2e-9, 50, 50 + 1e-9, 50 + 2e-9, 50.001, 100 - 1e-9, 100}});
}

TEST_CASE("values that crowd together at every scale equal a sort", "[cuda]") {
  // No ties, cells as wide as can be, and too many percentiles for the rounds: one block finishes.
  test::Random random{3};
  std::vector<double> values = draw("normal", 100'000, random);
  for (double& value : values) {
    const auto cluster = static_cast<int>(random() % 500);
    value = std::ldexp(1 + static_cast<double>(random() % 200) * 0x1p-52, 200 + cluster);
  }
  check_engine({encode(values, DType::float64)},
               {.statistics = {Statistic::percentiles}, .percentiles = evenly_spaced(1000)});
}

TEST_CASE("tensors with little scratch memory each equal a sort", "[cuda]") {
  // So many share the allowance that none has room for the patterns of 16 bits. Broadcasting would make them strided.
  test::Random random{4};
  const Tensor tensor = encode(draw("heavy tails", 131'100, random), DType::bfloat16);
  StatisticsEngine engine;
  const std::vector<TensorView> tensors(190, tensor);
  test::check_against_sort(engine.compute(tensors).to_host().back(), tensor.to_host(), {});
  CHECK(engine.scratch_bytes() <= tensors.size() * tensor.bytes() / 4 + 48'000'000);
}

TEST_CASE("a difference is read in place, at any alignment", "[cuda]") {
  test::Random random{5};
  Communicator alone;
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::int8, DType::int64}) {
    const Tensor a = encode(draw("normal", 140'000, random), dtype);
    const Tensor b = encode(draw("half zeros", 140'000, random), dtype);
    for (const auto [first, other, size] : {std::array{1, 1, 139'000}, {0, 1, 139'000}, {0, 0, 5000}}) {
      const RankTensor both{a.rows(first, first + size), false, b.rows(other, other + size)};
      test::check_against_sort(StatisticsEngine{}.compute(alone, {both}, test::everything()).to_host()[0],
                               difference(both.values, *both.minus).to_host(), test::everything());
    }
  }
}

TEST_CASE("moments are the same in every run", "[cuda]") {
  test::Random random{6};
  const std::vector<double> values = draw("heavy tails", 200'000, random);
  const std::vector<TensorView> tensors{encode(values, DType::float32), encode(values, DType::float16),
                                        encode(values, DType::float32).rows(0, 3000)};
  const Statistics first = StatisticsEngine{}.compute(tensors);
  const Statistics second = StatisticsEngine{}.compute({tensors[0], tensors[1], tensors[2]});
  for (const Statistic moment : {Statistic::mean, Statistic::std, Statistic::l1, Statistic::l2}) {
    CHECK(first[moment].to_host() == second[moment].to_host());
  }
}
