// Seeded random inputs, against a sort.

#include <algorithm>
#include <cmath>

#include "statistics/cuda/work.hpp"
#include "statistics/reference/reference.hpp"
#include "statistics/sampling.hpp"

using namespace spotter;
using namespace spotter::detail::statistics;
using test::check_engine;
using test::draw;
using test::encode;
using test::evenly_spaced;

namespace {

/// Sets every element that a device samples, in its first `attempts`, to `value(index)`.
template <class Value>
void mislead(std::vector<double>& values, int attempts, Value value) {
  const std::int64_t size = std::ssize(values);
  if (test::device().is_cpu()) {
    std::vector<double> fractions = StatisticsOptions{}.percentiles;
    for (double& fraction : fractions) fraction /= 100;
    // The first sample places the brackets, the second looks for ties, and the third places the digits after a miss.
    const std::array<std::int64_t, 3> counts{CpuSample::size_for(size, fractions), size / 4096, 1024};
    for (int seed = 1; seed <= (attempts == 1 ? 1 : 3); ++seed) {
      const CpuSample sample{size, counts.at(seed - 1), static_cast<std::uint32_t>(seed)};
      for (int index = 0; index < sample.size(); ++index) values[sample.pair(index / 2)[index % 2]] = value(index);
    }
    return;
  }
  const std::int64_t samples = gpu::sample_size(size);
  for (int attempt = 1; attempt <= attempts; ++attempt) {
    const Strata strata{size, samples, static_cast<std::uint32_t>(attempt)};
    for (int index = 0; index < samples; ++index) values[strata.position(index)] = value(index);
  }
}

}  // namespace

TEST_CASE("every distribution of float32 equals a sort", "[device]") {
  test::on_each_target([] {
    test::Random random{1};
    for (const std::string& distribution : test::distributions) {
      CAPTURE(distribution);
      std::vector<TensorView> tensors;
      for (const int size : {1, 33, 700, 13'001, 70'003})
        tensors.push_back(encode(draw(distribution, size, random), DType::float32));
      check_engine(tensors, test::everything());
    }
  });
}

TEST_CASE("random types, sizes, alignments and requests equal a sort", "[device]") {
  test::on_each_target([] {
    test::Random random{2};
    for (int round = 0; round < 12; ++round) {
      StatisticsOptions options = test::everything();
      options.interpolation = static_cast<Interpolation>(random() % 5);
      options.bins = 1 + static_cast<int>(random() % 100);
      options.percentiles.resize(1 + random() % 12);
      for (double& percentile : options.percentiles) percentile = static_cast<double>(random() % 1001) / 10;
      std::vector<TensorView> tensors;
      for (const DType dtype : test::dtypes) {
        const auto size = static_cast<std::int64_t>(std::exp2(std::uniform_real_distribution{0.0, 17.0}(random)));
        const auto offset = static_cast<std::int64_t>(random() % 17);
        const std::string& distribution = test::distributions[random() % test::distributions.size()];
        tensors.push_back(encode(draw(distribution, offset + size, random), dtype).rows(offset, offset + size));
      }
      CAPTURE(round);
      check_engine(tensors, options);
    }
  });
}

TEST_CASE("every small size equals a sort", "[device]") {
  test::on_each_target([] {
    test::Random random{3};
    std::vector<TensorView> tensors;
    tensors.reserve(160);
    for (int size = 0; size < 140; ++size) {
      tensors.push_back(encode(draw("normal", size, random), size % 3 == 0 ? DType::float64 : DType::float32));
    }
    for (const int size : {511, 512, 513, 8191, 8192, 8193, 11'999, 12'000, 16'384, 16'385, 32'768, 32'769}) {
      tensors.push_back(encode(draw("normal", size, random), DType::float32));
    }
    check_engine(tensors);
  });
}

TEST_CASE("each statistic is right when asked for with few others", "[device]") {
  using enum Statistic;
  test::Random random{4};
  const std::vector<TensorView> tensors{encode(draw("some not finite", 40'000, random), DType::float32),
                                        encode(draw("one NaN in thousands", 40'000, random), DType::float64),
                                        encode(draw("half zeros", 100, random), DType::float16)};
  test::on_each_target([&] {
    for (const std::vector<Statistic>& asked : std::vector<std::vector<Statistic>>{{},
                                                                                   {nans, posinfs, neginfs},
                                                                                   {absmax},
                                                                                   {nonzeros},
                                                                                   {percentiles},
                                                                                   {mean, std, l1, l2},
                                                                                   {histogram},
                                                                                   {exponents},
                                                                                   {kurtosis},
                                                                                   {fingerprint}}) {
      check_engine(tensors, {.statistics = asked});
    }
  });
}

TEST_CASE("long lists of percentiles equal a sort", "[device]") {
  test::Random random{5};
  std::vector<TensorView> tensors;
  for (const char* distribution : {"normal", "few values", "many scales"}) {
    for (const DType dtype : {DType::float32, DType::float64, DType::bfloat16}) {
      tensors.push_back(encode(draw(distribution, 9000, random), dtype));
    }
  }
  check_engine(tensors, {.percentiles = evenly_spaced(101)});
  check_engine({tensors[0]}, {.percentiles = evenly_spaced(1024)});
  check_engine(tensors, {.percentiles = {100, 0, 50, 50}});
}

TEST_CASE("tensors too large for the buffers are selected digit by digit") {
  test::Random random{6};
  const auto [distribution, dtype] = GENERATE(table<std::string, DType>({{"normal", DType::float32},
                                                                         {"far from zero", DType::float32},
                                                                         {"mostly zeros", DType::float32},
                                                                         {"bimodal", DType::float64},
                                                                         {"few values", DType::float32},
                                                                         {"denormal", DType::float32},
                                                                         {"some not finite", DType::bfloat16},
                                                                         {"normal", DType::float16},
                                                                         {"normal", DType::int8}}));
  CAPTURE(distribution);
  check_engine({encode(draw(distribution, 3'000'000, random), dtype)}, {.percentiles = evenly_spaced(101)});
}

TEST_CASE("a sample that misleads changes no result", "[device]") {
  test::Random random{7};
  const int attempts = GENERATE(1, 2);
  const std::vector<double> normal = draw("normal", test::device().is_cpu() ? 3'000'000 : 100'000, random);
  std::vector<double> values = normal;

  SECTION("brackets that miss") {
    mislead(values, attempts, [&](int index) { return normal[index] * 0.8 + 0.3; });
  }
  SECTION("a bracket that holds everything, and overflows") {
    mislead(values, attempts, [&](int index) { return (index % 2 == 0 ? 1e6 : -1e6) + normal[index]; });
  }
  SECTION("a sample that is constant") {
    mislead(values, attempts, [](int) { return 9; });
  }
  SECTION("a sample with no finite value") {
    mislead(values, attempts, [](int) { return NAN; });
  }
  SECTION("a NaN that no sample meets") {
    values[50'000] = NAN;
    mislead(values, attempts, [&](int index) { return normal[index]; });
  }
  check_engine({encode(values, DType::float32)});
}

TEST_CASE("moments are right about a badly guessed centre", "[device]") {
  test::Random random{8};
  std::vector<double> values = draw("far from zero", 200'000, random);
  values[CpuSample{std::ssize(values), 6, 0}.pair(0)[0]] = 7e5;
  check_engine({encode(values, DType::float64)}, test::everything());
}

TEST_CASE("float64 far outside float32's range keeps its moments", "[device]") {
  test::Random random{9};
  std::vector<TensorView> tensors;
  for (const double scale : {1e300, 1e190, 1e100, 1e68, 1e-57, 1e-100, 1e-183, 1e-300, 1e-320}) {
    for (const int size : {5, 40'000}) {
      std::vector<double> values = draw(size == 5 ? "normal" : "half zeros", size, random);
      for (double& value : values) value *= scale;
      values.resize(2 * values.size());
      tensors.push_back(encode(values, DType::float64));
    }
  }
  std::vector<double> one_outlier = draw("normal", 70'000, random);
  one_outlier[40'000] = -1e305;
  tensors.push_back(encode(one_outlier, DType::float64));
  tensors.push_back(encode({-1.7e308, 1.7e308}, DType::float64));
  check_engine(tensors);
  check_engine(tensors, {.statistics = {Statistic::kurtosis}});
}

TEST_CASE("the kurtosis is right for any magnitude, and for a spread in the last bits", "[device]") {
  test::Random random{16};
  std::vector<TensorView> tensors;
  const auto add = [&](double mean, double spread, DType dtype) {
    for (const int size : {50, 70'000}) {
      std::vector<double> values = draw("normal", size, random);
      for (double& value : values) value = mean + spread * value;
      tensors.push_back(encode(values, dtype));
    }
  };
  for (const double scale : {1e-30, 1.0, 1e30}) {
    for (const double ratio : {0.0, 3.0, 30.0}) add(ratio * scale, scale, DType::float32);
    add(scale, scale * 3e-8, DType::float32);
    add(scale, scale * 1e-2, DType::bfloat16);
  }
  for (const double scale : {1e-305, 1e-183, 1e-57, 1.0, 1e69, 1e195, 1e308}) add(scale, scale * 1e-16, DType::float64);
  check_engine(tensors, {.statistics = {Statistic::kurtosis}});
}

TEST_CASE("transposed, reversed, strided and broadcast views equal a sort", "[device]") {
  test::Random random{10};
  const DType dtype = GENERATE(DType::float32, DType::float16, DType::int64);
  const Tensor base = encode(draw("normal", 300 * 400, random), dtype);
  const auto view = [&](std::size_t first, const Shape& shape, const Shape& strides) {
    return TensorView{static_cast<std::byte*>(base.data()) + first * size_of(dtype),
                      dtype,
                      shape,
                      base.stream(),
                      {.strides = strides}};
  };
  check_engine(
      {view(0, {400, 300}, {1, 400}), view(300 * 400 - 1, {300, 400}, {-400, -1}), view(3, {300, 133}, {400, 3}),
       view(7, {300, 250}, {400, 1}), view(0, {50, 400}, {0, 1}), view(399, {10, 7, 5}, {800, -2, 9000}),
       view(1, {23'000, 3}, {5, 1}), view(0, {3000, 3, 2}, {40, 7, 2}), view(5, {}, {}), view(0, {3, 0}, {1, 9})},
      test::everything());
}

TEST_CASE("ten thousand tiny tensors go in one call", "[device]") {
  test::Random random{11};
  const Tensor all = encode(draw("normal", 10'003, random), DType::float32);
  std::vector<TensorView> tensors;
  tensors.reserve(10'000);
  for (int index = 0; index < 10'000; ++index) tensors.push_back(all.rows(index, index + index % 4));
  check_engine(tensors, {.percentiles = {50}});
}

TEST_CASE("hundreds of mid-sized tensors go in one call", "[device]") {
  test::Random random{12};
  const Tensor constant = encode(draw("constant", 4100, random), DType::float64);
  std::vector<TensorView> tensors(512, constant);
  tensors.push_back(encode(draw("some not finite", 9000, random), DType::float32));
  const StatisticsOptions options{.percentiles = {30}};
  test::check_against_sort(StatisticsEngine{}.compute(tensors, options).to_host().back(), tensors.back().to_host(),
                           options);
}

TEST_CASE("values on and beside a histogram's edges are in NumPy's bins", "[device]") {
  test::on_each_target([] {
    for (const int bins : {3, 10, 49, 4096}) {
      std::vector<TensorView> tensors;
      for (const auto& [min, max] :
           {std::pair{0.0, 1.0}, {-0.7, 0.3}, {1e9, 1e9 + 1e-3}, {1e-310, 3e-310}, {-1e300, 1e-3}}) {
        std::vector<double> values{min, max};
        for (int bin = 1; bin < bins; ++bin) {
          const double edge = bin * ((max - min) / bins) + min;
          values.insert(values.end(), {edge, std::nextafter(edge, min), std::nextafter(edge, max)});
        }
        tensors.push_back(encode(values, DType::float64));
        // One such value among many that are far from any edge.
        for (std::size_t index = 2; index < values.size(); ++index) {
          if (index % 17 != 0) values[index] = min;
        }
        tensors.push_back(encode(values, DType::float64));
      }
      check_engine(tensors, {.statistics = {Statistic::histogram}, .bins = bins});
    }
  });
}

TEST_CASE("every distribution equals a sort in every narrow type and in float64", "[device]") {
  test::Random random{13};
  std::vector<TensorView> tensors;
  for (std::size_t index = 0; index < test::distributions.size(); ++index) {
    const std::vector<double> values = draw(test::distributions[index], 41'001, random);
    for (const DType dtype : test::dtypes) {
      // A simulated GPU takes a third of them.
      if (!test::device().is_cpu() && (index + static_cast<std::size_t>(dtype)) % 3 != 0) continue;
      if (size_of(dtype) <= 2 || dtype == DType::float64)
        tensors.push_back(encode(values, dtype).rows(index % 2, 41'001));
    }
  }
  test::check_each_target(tensors, test::everything());
}

TEST_CASE("any share of ties equals a sort, wherever they lie") {
  test::Random random{14};
  std::vector<TensorView> tensors;
  for (const double tie : {0.0, -0.0, 1.0, -2.9}) {
    for (const double share : {0.001, 0.02, 0.04, 0.3, 0.69, 0.96, 0.999}) {
      std::vector<double> values = draw("normal", 60'000, random);
      for (double& value : values) value = std::bernoulli_distribution{share}(random) ? tie : value;
      tensors.push_back(encode(values, DType::float32));
    }
  }
  for (const std::vector<double>& percentiles :
       {StatisticsOptions{}.percentiles, {90}, evenly_spaced(11), evenly_spaced(101)})
    test::check_each_target(tensors, {.percentiles = percentiles});
}

TEST_CASE("a difference has the statistics of the stored one", "[device]") {
  test::Random random{15};
  Communicator alone;
  for (const DType dtype : test::dtypes) {
    CAPTURE(name_of(dtype));
    const Tensor a = encode(draw("one NaN in thousands", 150 * 200, random), dtype);
    const Tensor b = encode(draw("half zeros", 150 * 200, random), dtype);
    const auto view = [&](const Tensor& base, std::size_t first, const Shape& strides) {
      return TensorView{static_cast<std::byte*>(base.data()) + first * size_of(dtype),
                        dtype,
                        {150, 200},
                        base.stream(),
                        {.strides = strides}};
    };
    const std::vector<RankTensor> pairs{{.values = a, .minus = b},
                                        {.values = a.rows(1, 100), .minus = b.rows(2, 101)},
                                        {.values = view(a, 199, {200, -1}), .minus = view(b, 0, {1, 150})}};
    const auto results = StatisticsEngine{}.compute(alone, pairs, test::everything()).to_host();
    for (std::size_t index = 0; index < pairs.size(); ++index)
      test::check_against_sort(results[index], difference(pairs[index].values, *pairs[index].minus).to_host(),
                               test::everything());
    CHECK_THROWS_WITH(StatisticsEngine{}.compute(alone, {{.values = a, .minus = b.rows(0, 5)}}),
                      test::says("same shape"));
  }
}
