// The fingerprint's stored values, and what must and must not change it.

#include <algorithm>
#include <numeric>
#include <set>

#include "statistics/reference/reference.hpp"
#include "support/thread_ranks.hpp"

using namespace spotter;
using test::draw;
using test::encode;

namespace {

const StatisticsOptions only_fingerprint{.statistics = {Statistic::fingerprint}};

std::int64_t fingerprint(const TensorView& tensor) {
  return StatisticsEngine{}.compute({tensor}, only_fingerprint).to_host()[0].fingerprint;
}

TensorView view_of(const TensorView& base, std::int64_t first, const Shape& shape, const Shape& strides) {
  auto* const data = static_cast<std::byte*>(base.data()) + first * size_of(base.dtype());
  return {data, base.dtype(), shape, base.stream(), {.strides = strides}};
}

template <class T>
Tensor on_device(const std::vector<T>& values) {
  return TensorView{values}.clone().to(test::device());
}

}  // namespace

TEST_CASE("fingerprints keep the values that reports have stored", "[device]") {
  // From the NumPy function in docs/statistics.md.
  std::vector<double> ramp(100'001);
  std::iota(ramp.begin(), ramp.end(), 0);
  CHECK(fingerprint(on_device<float>({})) == 7'956'156'453'446'585);
  CHECK(fingerprint(on_device<float>({1, 2, 3})) == 7'149'823'462'957'201);
  CHECK(fingerprint(on_device<std::int8_t>({-1, 2, 3, 4, 5})) == 6'644'114'050'776'514);
  CHECK(fingerprint(on_device(ramp)) == 6'311'924'558'611'370);
}

TEST_CASE("every changed bit and every swap gives another fingerprint") {
  test::Random random{1};
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::bfloat16, DType::int8);
  const auto width = static_cast<std::int64_t>(size_of(dtype));
  const Tensor tensor = encode(draw("normal", 2200 / width, random), dtype).to(Device::cpu());
  auto* const bytes = static_cast<std::uint8_t*>(tensor.data());
  StatisticsEngine engine;
  std::set<std::int64_t> seen;
  std::set<std::string> tried;
  const auto try_twice = [&](auto change) {
    change();
    seen.insert(engine.compute({tensor}, only_fingerprint).to_host()[0].fingerprint);
    tried.emplace(bytes, bytes + tensor.bytes());
    change();
  };
  try_twice([] {});
  for (int bit = 0; bit < 8 * 2200; bit += 3)
    try_twice([&] { bytes[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8); });
  for (std::int64_t a = 0; a < tensor.size(); a += 5) {
    for (const std::int64_t apart : {std::int64_t{1}, std::int64_t{4}, 1024 / width}) {
      std::uint8_t* const one = bytes + a * width;
      std::uint8_t* const other = bytes + (a + apart) % tensor.size() * width;
      try_twice([&] { std::swap_ranges(one, one + width, other); });
      try_twice([&] { one[width - 1] ^= 0x80, other[width - 1] ^= 0x80; });
    }
  }
  CHECK(seen.size() == tried.size());
}

TEST_CASE("swapped rows, a transposition and a shift give another fingerprint", "[device]") {
  test::Random random{2};
  const DType dtype = GENERATE(DType::float32, DType::bfloat16);
  std::vector<double> values = draw(GENERATE("normal", "mostly zeros"), 256 * 256, random);
  const Tensor matrix = encode(values, dtype).clone();
  std::set seen{fingerprint(matrix), fingerprint(view_of(matrix, 0, {256, 256}, {1, 256})),
                fingerprint(view_of(matrix, 255, {256, 256}, {256, -1}))};
  std::swap_ranges(&values[0], &values[256], &values[128 * 256]);
  seen.insert(fingerprint(encode(values, dtype)));
  std::ranges::rotate(values, values.begin() + 1);
  seen.insert(fingerprint(encode(values, dtype)));
  values.push_back(0);
  seen.insert(fingerprint(encode(values, dtype)));
  values.back() = -0.0;
  if (dtype == DType::float32) seen.insert(fingerprint(encode(values, dtype)));
  CHECK(seen.size() == (dtype == DType::float32 ? 7 : 6));
}

TEST_CASE("threads and other statistics change neither the fingerprint nor the kurtosis, nor these the others",
          "[device]") {
  test::Random random{3};
  const std::vector<double> values = draw("one NaN in thousands", test::device().is_cpu() ? 900'001 : 150'001, random);
  const Tensor wide = encode(values, DType::float32);
  const std::vector<TensorView> tensors{wide, encode(values, DType::bfloat16), view_of(wide, 1, {300, 400}, {1, 300})};
  const Statistics all = StatisticsEngine{{.threads = 1}}.compute(tensors, test::everything());
  for (std::size_t index = 0; index < tensors.size(); ++index)
    CHECK(all.to_host()[index].fingerprint == test::fingerprint_of(tensors[index]));
  for (const StatisticsOptions& options :
       {StatisticsOptions{}, only_fingerprint, {.statistics = {Statistic::kurtosis}, .divisor = 1000}}) {
    const Statistics some = StatisticsEngine{{.threads = 3}}.compute(tensors, options);
    for (const Statistic one : options.statistics) CHECK(some[one].to_host() == all[one].to_host());
  }
}

TEST_CASE("blocks of a matrix on several ranks have the fingerprint and the kurtosis of the whole", "[device]") {
  test::Random random{4};
  const DType dtype = GENERATE(DType::float32, DType::float64, DType::bfloat16, DType::int8);
  constexpr std::int64_t rows = 91, columns = 1201;
  const Tensor whole = encode(draw("heavy tails", rows * columns, random), dtype);
  const auto results = test::on_ranks(4, [&](const test::Rank& rank) {
    const int own = rank->rank();
    const auto block = [&](std::int64_t row, std::int64_t column, const Shape& shape) {
      return RankTensor{view_of(whole, row * columns + column, shape, {columns, 1}),
                        true,
                        {},
                        Placement{{rows, columns}, {row, column}}};
    };
    const std::array<std::int64_t, 5> row_cuts{0, 1, 1, 88, rows}, column_cuts{0, 0, 1030, 1031, columns};
    std::vector<RankTensor> pieces{block(0, column_cuts[own], {rows, column_cuts[own + 1] - column_cuts[own]}),
                                   block(own / 2 * 45, own % 2 * 600, {45 + own / 2, 600 + own % 2}),
                                   block(row_cuts[3 - own], 0, {row_cuts[4 - own] - row_cuts[3 - own], columns}),
                                   {whole.reshape({rows, columns}).rows(row_cuts[own], row_cuts[own + 1]), true},
                                   {whole, false}};
    pieces.push_back(pieces[0]);
    pieces.back().values = pieces[0].values.clone();
    return StatisticsEngine{}.compute(*rank, pieces, test::everything()).to_host();
  });
  for (const TensorStatistics& found : results[0]) test::check_against_sort(found, whole.to_host(), test::everything());
  for (const auto& of_rank : results) {
    for (const TensorStatistics& found : of_rank) CHECK(found.fingerprint == test::fingerprint_of(whole));
  }
}

TEST_CASE("shards that differ in their mean and scale have the kurtosis of the whole", "[device]") {
  test::Random random{5};
  const auto [mean, scale, growth] = GENERATE(table<double, double, double>(
      {{1e6, 0.1, 1}, {0, 1, 100}, {0, 1e-300, 1e140}, {0, 1e69, 2}, {0, 1e-58, 3}, {1e300, 1e290, 0}}));
  std::vector<double> values;
  for (double spread = scale; values.size() < 3000; spread *= growth) {
    for (const double value : draw("normal", 1000, random)) values.push_back(mean + spread * (value + 2));
  }
  const Tensor whole = encode(values, DType::float64);
  const auto results = test::on_ranks(3, [&](const test::Rank& rank) {
    const TensorView own = whole.rows(rank->part().begin(3000), rank->part().end(3000));
    return StatisticsEngine{}.compute(*rank, {{own, true}}, test::everything()).to_host()[0];
  });
  test::check_against_sort(results[0], values, test::everything());
}

TEST_CASE("a shard that does not fit its placement is refused") {
  Communicator alone;
  const Tensor piece = Tensor::zeros({2, 3});
  for (const Placement& placement : {Placement{{4, 3}, {3, 0}}, {{4, 3}, {-1, 0}}, {{4, 3}, {0}}, {{7}, {2}}, {}}) {
    CHECK_THROWS_WITH(StatisticsEngine{}.compute(alone, {{piece, true, {}, placement}}, only_fingerprint),
                      test::says("does not lie within"));
  }
}

TEST_CASE("a difference has the fingerprint of the stored one, with all NaNs alike", "[device]") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const float nan = std::numeric_limits<float>::quiet_NaN();
  std::vector<float> a, b, expected;
  for (int repeat = GENERATE(1, 20'000); repeat > 0; --repeat) {
    a.insert(a.end(), {infinity, -nan, -0.0F, 3, 1e-40F});
    b.insert(b.end(), {infinity, 1, 0, 1, 0});
    expected.insert(expected.end(), {nan, nan, -0.0F, 2, 1e-40F});
  }
  Communicator alone;
  const Statistics found = StatisticsEngine{}.compute(alone, {{on_device(a), false, on_device(b)}}, only_fingerprint);
  CHECK(found.to_host()[0].fingerprint == test::fingerprint_of(on_device(expected)));
}
