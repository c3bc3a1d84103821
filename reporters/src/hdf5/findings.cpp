#include "hdf5/findings.hpp"

#include <array>
#include <numeric>
#include <spotter/runtime/error.hpp>
#include <utility>

#include "support/text.hpp"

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
  const hdf5::Handle numbers = hdf5::open(file, scale);
  hdf5::require_stored(numbers);
  std::vector<Finding> all(hdf5::size_of(numbers, {}, sizeof(Finding)));
  for_each_column([&]<class Cell>(const char* path, Cell Finding::*field) {
    const hdf5::Handle column = hdf5::open(file, path);
    if (hdf5::extents_of(column) != hdf5::Extents{all.size()})
      throw FileError{fmt::format("{} does not have one row for each finding.", in_quotes(path))};
    std::vector<Cell> cells;
    if constexpr (Element<Cell>) {
      cells = hdf5::read<Cell>(column);
    } else {
      cells = hdf5::read_text(column);
    }
    for (std::size_t row = 0; row < all.size(); ++row) all[row].*field = std::move(cells[row]);
  });
  return all;
}

bool Findings::continue_from(const hdf5::Handle& file, std::int64_t iteration) {
  exists_ = has_findings(file);
  all_ = read_findings(file);
  changed_ = std::erase_if(all_, [&](const Finding& finding) { return finding.found_at > iteration; }) > 0;
  stored_ = changed_ ? 0 : all_.size();
  return changed_;
}

void Findings::add(const Finding& finding) {
  all_.push_back(finding);
  changed_ = true;
}

void Findings::drain_into(Batch& batch) {
  if (!std::exchange(changed_, false)) return;
  const std::span<const Finding> added = std::span{all_}.subspan(stored_);
  const auto write = [&]<class Cell>(const char* path, std::vector<Cell> cells) {
    NewDataset form{
        NewDataset::Role::column, Element<Cell> ? std::optional{DType::int64} : std::nullopt, {64}, false, {scale}};
    if (path == scale) form = {NewDataset::Role::scale, form.dtype, form.chunk};
    batch.changes.push_back({path,
                             exists_ ? std::nullopt : std::optional{form},
                             {all_.size()},
                             {{stored_}, {added.size()}},
                             std::move(cells)});
  };
  std::vector<std::int64_t> numbers(added.size());
  std::iota(numbers.begin(), numbers.end(), stored_);
  write(scale, numbers);
  for_each_column([&]<class Cell>(const char* path, Cell Finding::*field) {
    std::vector<Cell> cells;
    cells.reserve(added.size());
    for (const Finding& finding : added) cells.push_back(finding.*field);
    write(path, std::move(cells));
  });
  exists_ = true;
  stored_ = all_.size();
}

}  // namespace spotter::detail::reporters
