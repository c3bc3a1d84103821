#include <algorithm>
#include <spotter/reporters/report_reader.hpp>

#include "format.hpp"
#include "hdf5/findings.hpp"
#include "reader/catalogue.hpp"
#include "reader/published.hpp"
#include "support/text.hpp"

namespace spotter {

using namespace detail::reporters;

struct ReportReader::Impl {
  std::filesystem::path path;
  PublishedReport report;
  Attributes attributes{};
  Catalogue catalogue{};
  std::vector<Finding> findings{};
};

ReportReader::ReportReader(const std::filesystem::path& path)
    : impl_{std::make_unique<Impl>(Impl{path, open_published(path)})} {
  const hdf5::Handle& file = impl_->report.file;
  try {
    for (const std::string& name : hdf5::attribute_names(file)) {
      if (auto value = hdf5::read_attribute(file, name)) impl_->attributes.emplace(name, std::move(*value));
    }
    impl_->catalogue = read_catalogue(file);
    impl_->findings = read_findings(file);
    std::erase_if(impl_->catalogue.columns, [](const ReportColumn& column) { return column.iterations.empty(); });
  } catch (const Error& error) {
    throw damaged(path, error.what());
  }
}

ReportReader::ReportReader(ReportReader&&) noexcept = default;
ReportReader& ReportReader::operator=(ReportReader&&) noexcept = default;
ReportReader::~ReportReader() = default;

const ReportReader::Attributes& ReportReader::attributes() const& { return impl_->attributes; }

const std::vector<Finding>& ReportReader::findings() const& { return impl_->findings; }
const std::vector<ReportColumn>& ReportReader::columns() const& { return impl_->catalogue.columns; }

const ReportColumn* ReportReader::find(std::string_view key) const& {
  const auto found = std::ranges::lower_bound(columns(), key, std::less{}, &ReportColumn::key);
  return found != columns().end() && found->key == key ? &*found : nullptr;
}

std::vector<double> ReportReader::read(std::string_view key) const {
  const ReportColumn* const column = find(key);
  return read(key, 0, column != nullptr ? column->iterations.size() : 0);
}

std::vector<double> ReportReader::read(std::string_view key, std::size_t begin, std::size_t end) const {
  const ReportColumn* const column = find(key);
  if (column == nullptr) {
    throw ArgumentError{fmt::format("{} has no key {}.", in_quotes(impl_->path.string()), in_quotes(key))};
  }
  if (begin > end || end > column->iterations.size()) {
    throw ArgumentError{fmt::format("Cannot read the rows [{}, {}) of {}, which has {}.", begin, end, in_quotes(key),
                                    column->iterations.size())};
  }
  if (begin == end) return {};

  hdf5::Region region;
  if (!column->constant) {
    region.count = {end - begin};
    region.count.insert(region.count.end(), column->shape.begin(), column->shape.end());
    region.start.resize(region.count.size());
    region.start.front() = begin;
  }
  const std::string& path = impl_->catalogue.paths.find(key)->second;
  std::vector<double> elements;
  try {
    elements = hdf5::read<double>(hdf5::open(impl_->report.file, path), region);
  } catch (const FileError& error) {
    throw damaged(impl_->path, error.what());
  }
  // Only tables have cells that were not reported; in an array, -1 is a value.
  if (column->dtype == DType::int64 && path == key) {
    std::ranges::replace(elements, report_format::absent_count, report_format::absent);
  }
  return elements;
}

bool ReportReader::absent(double element) { return report_format::is_absent(element); }

}  // namespace spotter
