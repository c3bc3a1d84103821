#include "statistics/reference/reference.hpp"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>

namespace spotter::test {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Draw {
  double index, normal, uniform;
};

const std::map<std::string, double (*)(Draw)> formulas = {
    {"normal", [](Draw d) { return d.normal; }},
    {"far from zero", [](Draw d) { return 1e6 + 0.1 * d.normal; }},
    {"heavy tails", [](Draw d) { return d.normal / (d.uniform + 1e-9); }},
    {"many scales", [](Draw d) { return d.normal * std::pow(10, -30 * d.uniform); }},
    {"half zeros", [](Draw d) { return d.uniform < 0.5 ? 0.0 * d.normal : d.normal; }},
    {"mostly zeros", [](Draw d) { return d.uniform < 0.95 ? 0 : d.normal; }},
    {"constant", [](Draw) { return 0.1; }},
    {"few values", [](Draw d) { return std::round(d.normal) / 4; }},
    {"ascending", [](Draw d) { return d.index / 100 - 7; }},
    {"descending", [](Draw d) { return -d.index; }},
    {"periodic", [](Draw d) { return std::fmod(d.index, 64); }},
    {"bimodal", [](Draw d) { return (d.uniform < 0.5 ? -5 : 5) + 0.01 * d.normal; }},
    {"denormal", [](Draw d) { return 1e-42 * d.normal; }},
    {"near the largest float", [](Draw d) { return 3.4e38 * (2 * d.uniform - 1); }},
    {"one NaN in thousands", [](Draw d) { return d.uniform < 1e-4 ? -not_a_number : d.normal; }},
    {"some not finite",
     [](Draw d) { return d.uniform < 0.1   ? not_a_number
                         : d.uniform < 0.2 ? d.normal * infinity
                                           : d.normal; }},
    {"nearly all NaN", [](Draw d) { return d.uniform < 0.9999 ? not_a_number : d.normal; }},
};

/// Every bit pattern of a small float type with its value, in the order of the values; a NaN comes last.
std::vector<std::pair<double, std::uint16_t>> patterns_of(DType dtype) {
  std::vector<std::pair<double, std::uint16_t>> patterns;
  std::uint16_t nan = 0;
  for (std::uint32_t bits = 0; bits < 1U << 8 * size_of(dtype); ++bits) {
    const auto pattern = static_cast<std::uint16_t>(bits);
    const double value = TensorView{&pattern, dtype, {}}.to_host()[0];
    if (std::isnan(value)) {
      nan = pattern;
    } else {
      patterns.emplace_back(value, pattern);
    }
  }
  std::sort(patterns.begin(), patterns.end());
  patterns.emplace_back(not_a_number, nan);
  return patterns;
}

std::uint64_t bits_of(double value, DType dtype) {
  if (dtype == DType::float64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (dtype >= DType::int8) {
    const double stretched = value * (size_of(dtype) == 8 ? 1e17 : size_of(dtype) == 4 ? 1e8 : 20);
    return std::abs(stretched) < 9e18 ? static_cast<std::int64_t>(stretched) : 1;
  }
  static std::map<DType, std::vector<std::pair<double, std::uint16_t>>> tables;
  auto& table = tables[dtype];
  if (table.empty()) table = patterns_of(dtype);
  if (std::isnan(value)) return table.back().second;
  return std::lower_bound(table.begin(), table.end() - 1, std::pair<double, std::uint16_t>{value, 0})->second;
}

long double percentile_of(const std::vector<double>& sorted, double percentile, Interpolation method) {
  const double position = static_cast<double>(sorted.size() - 1) * (percentile / 100);
  const long double low = sorted[static_cast<std::size_t>(std::floor(position))];
  const long double high = sorted[static_cast<std::size_t>(std::ceil(position))];
  if (method == Interpolation::lower) return low;
  if (method == Interpolation::higher) return high;
  if (method == Interpolation::nearest) return sorted[static_cast<std::size_t>(std::nearbyint(position))];
  return low + (high - low) * (method == Interpolation::midpoint ? 0.5 : position - std::floor(position));
}

/// By the positions of NumPy's edges among the sorted values.
std::vector<std::int64_t> histogram_of(const std::vector<double>& sorted, int bins) {
  std::vector<std::int64_t> counts(bins);
  const double step = (sorted.back() - sorted.front()) / bins;
  const auto edge = [&](int bin) { return bin == bins ? sorted.back() : bin * step + sorted.front(); };
  auto begin = sorted.begin();
  for (int bin = 0; bin < bins; ++bin) {
    if (edge(bin) >= edge(bin + 1)) {
      counts.assign(bins, 0);
      counts[0] = std::ssize(sorted);
      break;
    }
    const auto end = bin + 1 == bins ? sorted.end() : std::lower_bound(begin, sorted.end(), edge(bin + 1));
    counts[bin] = end - std::exchange(begin, end);
  }
  return counts;
}

std::vector<std::int64_t> exponents_of(const std::vector<double>& values) {
  std::vector<std::int64_t> counts(highest_exponent - lowest_exponent + 1);
  for (const double value : values) {
    if (value != 0) ++counts[std::clamp(std::ilogb(value), lowest_exponent, highest_exponent) - lowest_exponent];
  }
  return counts;
}

bool near(double actual, long double expected, long double tolerance) {
  return actual == static_cast<double>(expected) ||
         std::abs(actual - expected) <= tolerance + std::numeric_limits<double>::denorm_min();
}

void check_moments(const TensorStatistics& actual, const std::vector<double>& sorted) {
  const auto count = static_cast<long double>(sorted.size());
  const long double middle = sorted[sorted.size() / 2];
  long double sum = 0, deviations = 0, l1 = 0, squares = 0;
  for (const long double value : sorted) sum += value - middle;
  const long double mean = middle + sum / count;
  for (const long double value : sorted) {
    deviations += (value - mean) * (value - mean);
    l1 += std::abs(value);
    squares += value * value;
  }
  CAPTURE(actual.mean, mean, actual.std, std::sqrt(deviations / count), actual.l1, l1, actual.l2, std::sqrt(squares));
  CHECK(near(actual.mean, mean, 1e-12L * std::max(-sorted.front(), sorted.back())));
  CHECK(near(actual.std, std::sqrt(deviations / count), 1e-9L * std::sqrt(deviations / count)));
  CHECK(near(actual.l1, l1, 1e-11L * l1));
  CHECK(near(actual.l2, std::sqrt(squares), 1e-11L * std::sqrt(squares)));
}

void check_kurtosis(double actual, const std::vector<double>& sorted) {
  const auto count = static_cast<long double>(sorted.size());
  const long double middle = sorted[sorted.size() / 2];
  long double sum = 0, squares = 0, fourths = 0;
  for (const long double value : sorted) sum += value - middle;
  for (const long double value : sorted) {
    const long double deviation = value - middle - sum / count;
    squares += deviation * deviation;
    fourths += deviation * deviation * deviation * deviation;
  }
  const long double expected = count * fourths / (squares * squares);
  CAPTURE(actual, expected);
  CHECK((sorted.front() == sorted.back() ? std::isnan(actual) : near(actual, expected, 1e-7L * expected)));
}

std::uint64_t split_mix(std::uint64_t index) {
  std::uint64_t x = 0x9e3779b97f4a7c15 * (index + 1);
  x = 0xbf58476d1ce4e5b9 * (x ^ (x >> 30));
  x = 0x94d049bb133111eb * (x ^ (x >> 27));
  return x ^ (x >> 31);
}

}  // namespace

const std::vector<std::string> distributions = [] {
  std::vector<std::string> names;
  names.reserve(formulas.size());
  for (const auto& [name, formula] : formulas) names.push_back(name);
  return names;
}();

const std::vector<DType> dtypes = {DType::float32,     DType::float64,     DType::float16, DType::bfloat16,
                                   DType::float8_e4m3, DType::float8_e5m2, DType::int8,    DType::int16,
                                   DType::int32,       DType::int64,       DType::uint8,   DType::uint16,
                                   DType::uint32,      DType::uint64};

std::vector<double> draw(const std::string& distribution, std::int64_t size, Random& random) {
  const auto formula = formulas.at(distribution);
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  std::vector<double> values(size);
  for (std::int64_t index = 0; index < size; ++index) {
    values[index] = formula({static_cast<double>(index), normal(random), uniform(random)});
  }
  return values;
}

Tensor encode(const std::vector<double>& values, DType dtype) {
  const Tensor tensor = Tensor::empty({std::ssize(values)}, dtype);
  const std::size_t width = size_of(dtype);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::uint64_t bits = bits_of(values[index], dtype);
    std::memcpy(static_cast<std::byte*>(tensor.data()) + index * width, &bits, width);
  }
  return tensor.to(device());
}

std::vector<double> evenly_spaced(int count) {
  std::vector<double> percentiles(count);
  for (int index = 0; index < count; ++index) percentiles[index] = 100.0 * index / (count - 1);
  return percentiles;
}

StatisticsOptions everything() {
  StatisticsOptions options;
  options.statistics.insert(options.statistics.end(),
                            {Statistic::histogram, Statistic::exponents, Statistic::kurtosis, Statistic::fingerprint});
  return options;
}

std::int64_t fingerprint_of(const TensorView& tensor) {
  const Tensor copy = tensor.clone().to(Device::cpu());
  std::uint64_t sum = copy.size();
  for (std::size_t byte = 0; byte < copy.bytes(); ++byte) {
    const std::uint64_t value = static_cast<const std::uint8_t*>(copy.data())[byte];
    sum += (value << 8 * (byte % 4)) * (split_mix(byte / 4 % 256) >> 32 | 1) * (split_mix(256 + byte / 1024) | 1);
  }
  return static_cast<std::int64_t>(split_mix(sum) >> 11);
}

void check_against_sort(const TensorStatistics& actual, std::vector<double> values, const StatisticsOptions& options) {
  const auto asked = [&](Statistic one) { return std::ranges::count(options.statistics, one) > 0; };
  const auto check_count = [&](Statistic one, std::int64_t found, std::int64_t expected) {
    CAPTURE(name_of(one));
    CHECK(found == (asked(one) ? expected : -1));
  };
  check_count(Statistic::size, actual.size, std::ssize(values));
  check_count(Statistic::nans, actual.nans, std::ranges::count_if(values, [](double x) { return std::isnan(x); }));
  check_count(Statistic::posinfs, actual.posinfs, std::ranges::count(values, infinity));
  check_count(Statistic::neginfs, actual.neginfs, std::ranges::count(values, -infinity));
  std::erase_if(values, [](double x) { return !std::isfinite(x); });
  check_count(Statistic::zeros, actual.zeros, std::ranges::count(values, 0.0));
  check_count(Statistic::nonzeros, actual.nonzeros, std::ssize(values) - std::ranges::count(values, 0.0));
  if (asked(Statistic::exponents)) CHECK(actual.exponents == exponents_of(values));

  if (values.empty()) {
    for (const double measure : {actual.mean, actual.std, actual.min, actual.max, actual.absmax, actual.kurtosis})
      CHECK(std::isnan(measure));
    for (const double percentile : actual.percentiles) CHECK(std::isnan(percentile));
    for (const std::int64_t count : actual.histogram) CHECK(count == 0);
    if (asked(Statistic::l2)) CHECK((actual.l1 == 0 && actual.l2 == 0));
    return;
  }
  std::sort(values.begin(), values.end());
  if (asked(Statistic::min)) CHECK(actual.min == values.front());
  if (asked(Statistic::max)) CHECK(actual.max == values.back());
  if (asked(Statistic::absmax)) CHECK(actual.absmax == std::max(-values.front(), values.back()));
  if (asked(Statistic::mean)) check_moments(actual, values);
  if (asked(Statistic::kurtosis)) check_kurtosis(actual.kurtosis, values);
  if (asked(Statistic::histogram)) CHECK(actual.histogram == histogram_of(values, options.bins));
  REQUIRE(actual.percentiles.size() == (asked(Statistic::percentiles) ? options.percentiles.size() : 0));
  for (std::size_t index = 0; index < actual.percentiles.size(); ++index) {
    const auto expected = [&](Interpolation method) {
      return percentile_of(values, options.percentiles[index], method);
    };
    const long double gap = expected(Interpolation::higher) - expected(Interpolation::lower);
    const bool rounds =
        options.interpolation == Interpolation::linear || options.interpolation == Interpolation::midpoint;
    const long double tolerance = rounds && gap > 0 ? 4e-16L * (gap + std::abs(expected(Interpolation::lower))) : 0;
    CAPTURE(options.percentiles[index], actual.percentiles[index], expected(options.interpolation));
    CHECK(near(actual.percentiles[index], expected(options.interpolation), tolerance));
  }
}

void check_engine(const std::vector<TensorView>& tensors, const StatisticsOptions& options) {
  StatisticsEngine engine;
  const std::vector<TensorStatistics> results = engine.compute(tensors, options).to_host();
  REQUIRE(results.size() == tensors.size());
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    CAPTURE(index, name_of(tensors[index].dtype()), tensors[index].size());
    check_against_sort(results[index], tensors[index].to_host(), options);
    const bool hashed = std::ranges::count(options.statistics, Statistic::fingerprint) > 0;
    CHECK(results[index].fingerprint == (hashed ? fingerprint_of(tensors[index]) : -1));
    bytes += tensors[index].bytes();
  }
  CHECK(engine.scratch_bytes() <= bytes / 4 + 64'000'000);
}

void on_each_target(const std::function<void()>& body) {
  if (!device().is_cpu()) return body();
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    // With every worse target allowed too, one that was not compiled gives the next best.
    hwy::SetSupportedTargetsForTest(targets);
    CAPTURE(hwy::TargetName(targets & -targets));
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void check_each_target(const std::vector<TensorView>& tensors, const StatisticsOptions& options) {
  check_engine(tensors, options);
  if (!device().is_cpu()) return;
  const Statistics best = StatisticsEngine{}.compute(tensors, options);
  on_each_target([&] {
    const Statistics other = StatisticsEngine{}.compute(tensors, options);
    for (const Statistic one : options.statistics) {
      CAPTURE(name_of(one));
      const bool is_sum = one == Statistic::mean || one == Statistic::std || one == Statistic::l1 ||
                          one == Statistic::l2 || one == Statistic::kurtosis;
      const auto same = [&](double a, double b) {
        return a == b || (std::isnan(a) && std::isnan(b)) || (is_sum && near(a, b, 1e-9 * std::abs(b)));
      };
      CHECK(std::ranges::equal(other[one].to_host(), best[one].to_host(), same));
    }
  });
}

}  // namespace spotter::test
