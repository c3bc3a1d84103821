#include "hdf5/findings.hpp"

#include <array>
#include <numeric>
#include <spotter/runtime/error.hpp>
#include <utility>

namespace spotter::detail::reporters {
namespace {

constexpr const char* scale = "findings/finding";

/// Calls `visit(path, field)` for each column.
template <class Visit>
void for_each_column(Visit visit) {
  visit("findings/rule", &Finding::rule);
  visit("findings/tensor", &Finding::tensor);
  visit("findings/first_iteration", &Finding::iteration);
  visit("findings/evidence", &Finding::evidence);
  visit("findings/advice", &Finding::advice);
  visit("findings/found_at", &Finding::found_at);
}

bool has_findings(const hdf5::Handle& file) { return hdf5::kind_of(file, scale) == hdf5::Kind::dataset; }

}  // namespace

std::vector<Finding> read_findings(const hdf5::Handle& file) {
  if (!has_findings(file)) return {};
  std::vector<Finding> all(hdf5::read<std::int64_t>(hdf5::open(file, scale)).size());
  for_each_column([&]<class Cell>(const char* path, Cell Finding::*field) {
    std::vector<Cell> cells;
    if constexpr (Element<Cell>) {
      cells = hdf5::read<Cell>(hdf5::open(file, path));
    } else {
      cells = hdf5::read_text(hdf5::open(file, path));
    }
    if (cells.size() != all.size()) throw FileError{"The columns of its findings differ in length."};
    for (std::size_t row = 0; row < all.size(); ++row) all[row].*field = std::move(cells[row]);
  });
  return all;
}

bool Findings::continue_from(const hdf5::Handle& file, std::int64_t iteration) {
  exists_ = has_findings(file);
  all_ = read_findings(file);
  changed_ = std::erase_if(all_, [&](const Finding& finding) { return finding.found_at > iteration; }) > 0;
  return changed_;
}

void Findings::add(const Finding& finding) {
  all_.push_back(finding);
  changed_ = true;
}

void Findings::drain_into(Batch& batch) {
  if (!std::exchange(changed_, false)) return;
  const auto write = [&]<class Cell>(const char* path, std::vector<Cell> cells) {
    NewDataset form{
        NewDataset::Role::column, Element<Cell> ? std::optional{DType::int64} : std::nullopt, {64}, false, {scale}};
    if (path == scale) form = {NewDataset::Role::scale, form.dtype, form.chunk};
    batch.changes.push_back({path, exists_ ? std::nullopt : std::optional{form}, {all_.size()}, {}, std::move(cells)});
  };
  std::vector<std::int64_t> numbers(all_.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  write(scale, numbers);
  for_each_column([&]<class Cell>(const char* path, Cell Finding::*field) {
    std::vector<Cell> cells;
    cells.reserve(all_.size());
    for (const Finding& finding : all_) cells.push_back(finding.*field);
    write(path, std::move(cells));
  });
  exists_ = true;
}

}  // namespace spotter::detail::reporters
