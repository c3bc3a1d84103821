// Channels and merged statistics, against loops over the elements in long double.

#include <fmt/format.h>

#include <cmath>
#include <iostream>
#include <numeric>
#include <spotter/statistics/channels.hpp>
#include <spotter/statistics/merge.hpp>

#include "statistics/reference/reference.hpp"
#include "support/thread_ranks.hpp"

using namespace spotter;
using test::draw;
using test::encode;

namespace {

std::vector<double> expected_channels(const TensorView& tensor, std::size_t dimension) {
  const std::vector<double> values = tensor.to_host();
  const auto count = static_cast<std::size_t>(tensor.shape()[dimension]);
  std::size_t inner = 1;
  for (std::size_t later = dimension + 1; later < tensor.shape().rank(); ++later) inner *= tensor.shape()[later];
  std::vector<long double> squares(count), finite(count);
  std::vector<double> rows(3 * count);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::size_t channel = index / inner % count;
    if (!std::isfinite(values[index])) {
      ++rows[2 * count + channel];
      continue;
    }
    rows[channel] = std::max(rows[channel], std::abs(values[index]));
    squares[channel] += static_cast<long double>(values[index]) * values[index];
    ++finite[channel];
  }
  for (std::size_t channel = 0; channel < count; ++channel) {
    rows[count + channel] = static_cast<double>(std::sqrt(squares[channel] / finite[channel]));
    if (finite[channel] == 0) rows[channel] = NAN;
  }
  return rows;
}

/// Only an RMS may differ, by its rounding.
void check_channels(const std::vector<double>& actual, const std::vector<double>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t index = 0; index < actual.size(); ++index) {
    const double allowed = index / (actual.size() / 3) == 1 ? 1e-13 * expected[index] + 1e-323 : 0;
    if (std::abs(actual[index] - expected[index]) <= allowed ||
        (std::isnan(actual[index]) && std::isnan(expected[index])))
      continue;
    FAIL(fmt::format("Number {} of {} is {}, and not {}.", index, actual.size(), actual[index], expected[index]));
  }
}

/// Of three dimensions, which may be permuted, reversed, cut or broadcast. It borrows `memory`.
TensorView random_view(const Tensor& memory, Shape shape, test::Random& random) {
  Shape strides{shape[1] * shape[2], shape[2], 1};
  std::int64_t first = 0;
  const std::size_t one = random() % 3, other = random() % 3;
  if (random() % 4 == 0) {
    first = (shape[one] - 1) * strides[one];
    strides[one] = -strides[one];
  } else if (random() % 8 == 0) {
    strides[one] = 0;
  }
  if (random() % 4 == 0) shape[other] = (shape[other] + 1) / 2;
  std::swap(shape[one], shape[other]);
  std::swap(strides[one], strides[other]);
  const std::byte* const data = static_cast<std::byte*>(memory.data()) + first * size_of(memory.dtype());
  return {data, memory.dtype(), shape, memory.stream(), {.strides = strides}};
}

std::vector<double> channels_of(const ChannelTensor& tensor, int threads = 1) {
  Communicator alone;
  return measure_channels(alone, {tensor}, {threads})[0].to_host();
}

}  // namespace

TEST_CASE("channels of any type, layout and distribution are those of a plain loop", "[device]") {
  test::Random random{1};
  const std::vector<std::int64_t> extents{1, 2, 3, 8, 16, 19, 48};
  std::vector<Tensor> memory;
  std::vector<ChannelTensor> tensors;
  std::vector<std::vector<double>> expected;
  for (std::size_t count = 0; count < (test::device().is_cpu() ? 400 : 112); ++count) {
    const DType dtype = test::dtypes[count % (count % 3 == 0 ? test::dtypes.size() : 7)];
    const Shape shape{extents[random() % 4], extents[random() % 7], extents[random() % 7]};
    const auto drawn = [&] {
      const std::string& distribution = test::distributions[random() % test::distributions.size()];
      return memory.emplace_back(encode(draw(distribution, shape.elements(), random), dtype));
    };
    const Tensor values = drawn();
    ChannelTensor& one = tensors.emplace_back(ChannelTensor{{random_view(values, shape, random)}, random() % 3});
    const TensorView& view = one.tensor.values;
    if (random() % 4 == 0) one.tensor.minus = drawn().rows(0, view.size()).reshape(view.shape());
    expected.push_back(expected_channels(one.tensor.minus ? difference(view, *one.tensor.minus) : view, one.dimension));
  }
  test::on_each_target([&] {
    Communicator alone;
    for (std::size_t index = 0; const Value& result : measure_channels(alone, tensors)) {
      const TensorView& view = tensors[index].tensor.values;
      CAPTURE(index, name_of(view.dtype()), to_string(view.shape()), to_string(view.strides()));
      check_channels(result.to_host(), expected[index++]);
    }
  });
}

TEST_CASE("long channels are cut into slices, with the same result on any number of threads", "[device]") {
  test::Random random{2};
  const std::int64_t rows = test::device().is_cpu() ? 1'500 : 40;
  std::vector<double> values = draw("normal", rows * 840, random);
  values[5] = NAN;
  values[values.size() - 3] = -HUGE_VAL;
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float8_e4m3, DType::float8_e5m2, DType::int8}) {
    const Tensor tensor = encode(values, dtype);
    for (const Shape& shape : {Shape{rows * 35, 24, 1}, Shape{rows * 7, 3, 40}, Shape{1, 2, rows * 420}}) {
      const std::vector<double> found = channels_of({{tensor.reshape(shape)}, 1});
      check_channels(found, expected_channels(tensor.reshape(shape), 1));
      if (test::device().is_cpu()) CHECK(found == channels_of({{tensor.reshape(shape)}, 1}, 2));
    }
  }
}

TEST_CASE("every finite byte counts rightly in a channel, and a long channel of the largest does too", "[device]") {
  const DType dtype = GENERATE(DType::float8_e4m3, DType::float8_e5m2, DType::int8);
  std::vector<std::uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  std::vector<double> finite = TensorView{bytes.data(), dtype, {256}, {}}.to_host();
  std::erase_if(finite, [](double value) { return !std::isfinite(value); });
  // Each value has a row and a column to itself.
  std::vector<double> diagonal(256 * 256);
  for (std::size_t index = 0; index < finite.size(); ++index) diagonal[index * 257] = finite[index];
  const Tensor square = encode(diagonal, dtype);
  const Tensor longest = encode(std::vector<double>(8 * 17'000, std::ranges::min(finite)), dtype);
  test::on_each_target([&] {
    for (const TensorView& matrix :
         {square.reshape({256, 256}), longest.reshape({1, 8 * 17'000}), longest.reshape({17'000, 8})}) {
      for (const std::size_t dimension : {0, 1}) {
        if (matrix.shape()[dimension] <= 256)
          check_channels(channels_of({{matrix}, dimension}), expected_channels(matrix, dimension));
      }
    }
  });
}

TEST_CASE("shards of rows or of columns give the channels of the whole") {
  test::Random random{3};
  const DType dtype = GENERATE(DType::float32, DType::float64);
  for (const std::string& distribution : test::distributions) {
    const Tensor whole = encode(draw(distribution, 2 * 17, random), dtype);
    const TensorView matrix = whole.reshape({2, 17});
    const auto by_rank = test::on_ranks(3, [&](const test::Rank& rank) {
      const Part part = rank->part();
      const TensorView rows = matrix.rows(part.begin(2), part.end(2));
      const TensorView columns{whole.rows(part.begin(17), 17).data(),
                               whole.dtype(),
                               {2, part.end(17) - part.begin(17)},
                               {},
                               {.strides = Shape{17, 1}}};
      std::vector<ChannelTensor> own;
      for (const std::size_t dimension : {0, 1}) {
        own.push_back({{matrix}, dimension});
        own.push_back({{rows, true}, dimension});
        own.push_back({{columns, true, {}, Placement{{2, 17}, {0, part.begin(17)}}}, dimension});
      }
      return measure_channels(*rank, own);
    });
    for (const std::vector<Value>& results : by_rank) {
      for (std::size_t index = 0; index < 6; ++index) {
        CAPTURE(distribution, index);
        check_channels(results[index].to_host(), expected_channels(matrix, index / 3));
      }
    }
  }
}

TEST_CASE("a summary leaves out channels with no finite value, and counts only zeros as dead") {
  const std::vector<float> values{0, 0, 3, -4, NAN, NAN, 0, NAN, 4.5F, 0, 1, 1, 2, 2};
  const ChannelSummary summary = summarize_channels(channels_of({{TensorView{values}.reshape({7, 2})}}));
  CHECK(summary.absmax_ratio == 3);
  CHECK(summary.absmax_index == 4);
  CHECK(summary.rms_ratio == Approx(std::sqrt(12.5) / 1.5));
  CHECK(summary.rms_index == 1);
  CHECK(summary.dead == 1.0 / 7);
  CHECK(summarize_channels(channels_of({{Tensor::empty({3, 0})}})).rms_index == -1);
  CHECK(summarize_channels(channels_of({{TensorView{values}.rows(2, 3).reshape({})}})).absmax_ratio == 1);
  CHECK_THROWS_WITH(channels_of({{TensorView{values}}, 1}), test::says("has no dimension 1"));
}

TEST_CASE("channels cost a GPU little beside the default statistics", "[cuda]") {
  if (!test::has_cuda_counters()) return;
  test::Random random{4};
  const std::vector<double> values = draw("normal", 768 * 768, random);
  const auto cost_of = [](const auto& work) {
    const auto totals = [] {
      Stream{test::device()}.synchronize();
      const auto total = [](const char* name) { return static_cast<double>(*test::cuda_counter(name)); };
      return std::pair{total("global_bytes_read") + total("global_bytes_written"), total("warp_instructions")};
    };
    const auto before = totals();
    work();
    return std::pair{totals().first - before.first, totals().second - before.second};
  };
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16, DType::float8_e4m3, DType::int8}) {
    const TensorView matrix = encode(values, dtype).reshape({768, 768});
    const auto usual = cost_of([&] { return StatisticsEngine{}.compute({matrix}).to_host(); });
    for (const std::size_t dimension : {0, 1}) {
      const auto own = cost_of([&] { return channels_of({{matrix}, dimension}); });
      std::cout << fmt::format("channels along {} of {}: {:.2f} x the default's traffic, {:.2f} x its instructions\n",
                               dimension, name_of(dtype), own.first / usual.first, own.second / usual.second);
      CHECK(own.first <= 1.3 * usual.first);
      CHECK(own.second <= (size_of(dtype) > 1 ? 1.3 : 1.6) * usual.second);
    }
  }
}

TEST_CASE("merged statistics are those of all the values together", "[device]") {
  test::Random random{5};
  StatisticsOptions options;
  options.statistics.pop_back();
  options.statistics.insert(options.statistics.end(), {Statistic::exponents, Statistic::kurtosis});
  const auto axis = std::make_shared<const Axis>(Axis{"tensor", {"all"}});
  StatisticsEngine engine;
  for (int count = 0; count < (test::device().is_cpu() ? 300 : 10); ++count) {
    std::vector<StatisticsRow> rows;
    std::vector<double> all;
    std::string names;
    for (int part = 0; part < 3; ++part) {
      const std::string& distribution = test::distributions[(count + part * (count % 3)) % test::distributions.size()];
      const Tensor tensor = encode(draw(distribution, static_cast<std::int64_t>(random() % 60), random),
                                   count % 2 == 0 ? DType::float32 : DType::float64);
      rows.push_back({engine.compute({tensor}, options)});
      std::ranges::copy(tensor.to_host(), std::back_inserter(all));
      names += distribution + ", ";
    }
    const auto merged = [&](Statistic statistic) { return merge_statistic(statistic, {rows}, axis).to_host(); };
    const auto number = [&](Statistic statistic) { return merged(statistic)[0]; };
    const auto counted = [&](Statistic statistic) { return static_cast<std::int64_t>(number(statistic)); };
    using enum Statistic;
    TensorStatistics found{counted(size),  counted(nans),     counted(posinfs), counted(neginfs),
                           counted(zeros), counted(nonzeros), number(mean),     number(Statistic::std),
                           number(min),    number(max),       number(absmax),   number(l1),
                           number(l2)};
    for (const double cell : merged(exponents)) found.exponents.push_back(static_cast<std::int64_t>(cell));
    found.kurtosis = number(kurtosis);
    found.fingerprint = -1;
    CAPTURE(count, names);
    test::check_against_sort(found, all, options);
  }
}

TEST_CASE("merged moments keep a tiny gap between tensors of equal values", "[device]") {
  // The NaNs hide the values from the look at the first few, which would have centred the sums.
  std::vector<double> low(1000, 1e6 + 0.1), high(1000, 1e6 + 0.1 + 0x1p-10);
  for (std::vector<double>* const values : {&low, &high}) std::fill_n(values->begin(), 100, NAN);
  const Statistics results = StatisticsEngine{}.compute({encode(low, DType::float64), encode(high, DType::float64)},
                                                        {.statistics = {Statistic::std, Statistic::kurtosis}});
  const auto axis = std::make_shared<const Axis>(Axis{"tensor", {"both"}});
  const auto merged = [&](Statistic one) { return merge_statistic(one, {{{results, 0}, {results, 1}}}, axis).item(); };
  CHECK(std::abs(merged(Statistic::std) / 0x1p-11 - 1) < 1e-9);
  CHECK(std::abs(merged(Statistic::kurtosis) - 1) < 1e-9);
}

TEST_CASE("merged percentiles are NaN, a merged histogram is empty, and a merged fingerprint knows the order") {
  const std::vector<float> first{1, 2, 6}, second{3};
  const Statistics results =
      StatisticsEngine{}.compute({TensorView{first}, TensorView{second}},
                                 {.statistics = {Statistic::percentiles, Statistic::histogram, Statistic::fingerprint},
                                  .percentiles = {50},
                                  .bins = 1});
  const StatisticsRow a{results, 0}, b{results, 1};
  const auto axis = std::make_shared<const Axis>(Axis{"tensor", {"a", "ab", "ba"}});
  const auto merged = [&](Statistic one) { return merge_statistic(one, {{a}, {a, b}, {b, a}}, axis).to_host(); };
  CHECK(merged(Statistic::percentiles)[0] == 2);
  CHECK(std::isnan(merged(Statistic::percentiles)[1]));
  CHECK(merged(Statistic::histogram) == std::vector<double>{3, 0, 0});
  CHECK(merged(Statistic::fingerprint)[0] == results[Statistic::fingerprint].to_host()[0]);
  CHECK(merged(Statistic::fingerprint)[1] != merged(Statistic::fingerprint)[2]);
  const Statistics other = StatisticsEngine{}.compute({TensorView{first}});
  CHECK_THROWS_WITH(merge_statistic(Statistic::percentiles, {{a}, {a}, {{other}}}, axis), test::says("other options"));
}
