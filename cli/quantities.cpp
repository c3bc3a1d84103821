#include "quantities.hpp"

#include <cmath>
#include <numeric>

namespace spotter::cli {
namespace {

using Columns = std::vector<const ReportColumn*>;

/// `formula` gets the same cell of each column. Where one of those is absent, so is the result.
template <class Formula>
Quantity derive(const ReportReader& report, std::string key, const Columns& parts, Formula formula) {
  Quantity derived{*parts.front(), [&report, parts, formula](std::size_t begin, std::size_t end) {
                     std::vector<std::vector<double>> blocks;
                     for (const ReportColumn* part : parts)
                       blocks.push_back(part->constant ? report.read(part->key) : report.read(part->key, begin, end));
                     std::vector<double> cells(parts.size());
                     for (std::size_t at = 0; at < blocks[0].size(); ++at) {
                       for (std::size_t part = 0; part < parts.size(); ++part)
                         cells[part] = blocks[part][parts[part]->constant ? at % blocks[part].size() : at];
                       const bool known = std::ranges::none_of(cells, is_absent);
                       blocks[0][at] = known ? formula(cells) : absent;
                     }
                     return std::move(blocks[0]);
                   }};
  derived.key = std::move(key);
  derived.dtype = DType::float64;
  return derived;
}

/// Adds what follows from `column` and the columns beside it.
void add_derived(const ReportReader& report, const ReportColumn& column, std::vector<Quantity>& all) {
  const ColumnInfo info = column.info();
  const auto beside = [&](const std::string& key) {
    const ReportColumn* const other = report.find(key);
    return other != nullptr && other->axes == column.axes ? other : nullptr;
  };
  const auto add = [&](const char* name, const Columns& parts, auto formula) {
    if (std::ranges::count(parts, nullptr) == 0 && report.find(info.sibling(name)) == nullptr)
      all.push_back(derive(report, info.sibling(name), parts, formula));
  };
  const std::string source{info.source()};
  const ReportColumn* size = beside(info.sibling("size"));
  if (size == nullptr) size = beside(source + "/size");
  Columns counts{beside(info.sibling("nans")), beside(info.sibling("posinfs")), beside(info.sibling("neginfs"))};
  std::erase(counts, nullptr);
  const auto sum = [](std::span<const double> cells) { return std::accumulate(cells.begin(), cells.end(), 0.0); };

  if (!counts.empty() && counts.front() == &column) add("non_finite", counts, sum);
  if (info.is(Statistic::zeros))
    add("zero_share", {&column, size}, [](auto& cells) { return cells[1] > 0 ? cells[0] / cells[1] : absent; });
  if (!info.is(Statistic::l2)) return;
  counts.insert(counts.begin(), {&column, size});
  add("rms", counts, [sum](std::span<const double> cells) {
    const double finite = cells[1] - sum(cells.subspan(2));
    return finite > 0 ? cells[0] / std::sqrt(finite) : absent;
  });
  if (info.group() == TensorGroup::update) {
    add("ratio", {&column, beside(source + "/data/l2")},
        [](auto& cells) { return cells[1] == 0 ? absent : cells[0] / cells[1]; });
  }
}

}  // namespace

std::vector<Quantity> quantities_of(const ReportReader& report) {
  std::vector<Quantity> all;
  for (const ReportColumn& column : report.columns()) {
    all.push_back({column, [&](std::size_t begin, std::size_t end) { return report.read(column.key, begin, end); }});
    if (column.info().is_per_label() && !column.constant) add_derived(report, column, all);
  }
  std::ranges::sort(all, {}, &Quantity::key);
  return all;
}

std::vector<double> latest(const Quantity& quantity) {
  constexpr std::size_t max_rows = 64;
  const std::size_t rows = quantity.iterations.size();
  const std::vector<double> cells = quantity.read(rows - std::min(rows, max_rows), rows);
  std::vector<double> found(quantity.shape.elements(), absent);
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    if (!is_absent(cells[cell])) found[cell % found.size()] = cells[cell];
  }
  return found;
}

}  // namespace spotter::cli
