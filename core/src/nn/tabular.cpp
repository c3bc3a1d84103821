#include <algorithm>
#include <cmath>
#include <set>
#include <spotter/nn/tabular.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>

#include "support/hdf5.hpp"
#include "support/text.hpp"

namespace spotter::nn {

namespace hdf5 = detail::support::hdf5;

namespace {

[[noreturn]] void refuse(const hdf5::Handle& file, const std::string& name, std::string_view fault) {
  throw FileError{fmt::format("In {}, the dataset {} {}.", in_quotes(file.file()), in_quotes(name), fault)};
}

/// A dataset's numbers, in a type that holds them exactly, as rows and columns.
class Table {
 public:
  Table(const hdf5::Handle& file, std::string name) : file_{file}, name_{std::move(name)} {
    const hdf5::Handle dataset = open();
    const DType stored = hdf5::element_type(dataset).value_or(DType::float64);
    const bool as_stored = stored == DType::float32 || stored == DType::int64 || stored == DType::uint64;
    const hdf5::Extents extents = hdf5::extents_of(dataset);
    if (extents.empty() || hdf5::size_of(dataset) == 0) refuse(file_, name_, "has no examples");
    if (extents.size() > Shape::max_rank)
      refuse(file_, name_, fmt::format("has more than {} dimensions", Shape::max_rank));
    values_ = Tensor::empty(Shape{std::vector<std::int64_t>(extents.begin(), extents.end())},
                            as_stored ? stored : DType::float64);
    hdf5::read(dataset, values_.dtype(), values_.data());
    expect_nothing_missing(dataset);
  }

  [[nodiscard]] std::int64_t columns() const { return values_.size() / values_.shape()[0]; }

  /// The middle of each column whose values lie so close together, for their size, that float32 would move them by
  /// about a thousandth of their range or more. For the others it is 0.
  [[nodiscard]] std::vector<double> offsets_needed() const {
    struct Column {
      long double low = INFINITY, high = -INFINITY;
      bool is_rounded = false;
    };
    std::vector<Column> all(columns());
    for_each([&](std::int64_t index, long double value) {
      Column& column = all[index % std::ssize(all)];
      column = {std::min(column.low, value), std::max(column.high, value),
                column.is_rounded || static_cast<float>(value) != value};
    });
    std::vector<double> offsets;
    offsets.reserve(all.size());
    for (const auto& [low, high, is_rounded] : all) {
      const bool is_blurred = is_rounded && high > low && std::abs(high) > 0x1p14 * (high - low);
      offsets.push_back(is_blurred ? static_cast<double>((low + high) / 2) : 0);
    }
    return offsets;
  }

  /// Less an offset for each column, if there are any.
  template <class T>
  [[nodiscard]] Tensor as(const std::vector<double>& offsets = {}) const {
    Tensor result = Tensor::empty(values_.shape(), dtype_of<T>);
    for_each([&, out = result.data<T>()](std::int64_t index, long double value) {
      out[index] = static_cast<T>(offsets.empty() ? value : value - offsets[index % offsets.size()]);
      if (!std::isfinite(out[index]))
        refuse_cell(index, std::isnan(value) ? "a NaN" : "an infinite or too large value");
    });
    return result;
  }

 private:
  [[nodiscard]] hdf5::Handle open() const {
    if (const hdf5::Kind kind = hdf5::kind_of(file_, name_); kind == hdf5::Kind::missing || kind == hdf5::Kind::group) {
      std::vector<std::string> others = hdf5::all_paths(file_);
      others.resize(std::min<std::size_t>(others.size(), 8));
      std::string names;
      for (const std::string& other : others) names += (names.empty() ? "" : ", ") + in_quotes(other);
      refuse(file_, name_, fmt::format("is missing. The file has {}", names.empty() ? "nothing" : names));
    }
    hdf5::Handle dataset = hdf5::open(file_, name_);
    if (hdf5::holds_text(dataset)) refuse(file_, name_, "holds text. Store numbers in its place");
    return dataset;
  }

  /// Calls `function(index, value)`. A long double holds every 64-bit integer.
  template <class Function>
  void for_each(Function function) const {
    const auto walk = [&, size = values_.size()](const auto* values) {
      for (std::int64_t index = 0; index < size; ++index) function(index, static_cast<long double>(values[index]));
    };
    if (values_.dtype() == DType::float32) return walk(values_.data<float>());
    if (values_.dtype() == DType::int64) return walk(values_.data<std::int64_t>());
    values_.dtype() == DType::uint64 ? walk(values_.data<std::uint64_t>()) : walk(values_.data<double>());
  }

  [[noreturn]] void refuse_cell(std::int64_t index, std::string_view what) const {
    refuse(file_, name_,
           fmt::format("has {} in row {}, column {}. Drop or fill in such values", what, index / columns(),
                       index % columns()));
  }

  /// By the conventions of netCDF, whose files are HDF5 files.
  void expect_nothing_missing(const hdf5::Handle& dataset) const {
    const auto number = [&](const std::string& attribute) -> long double {
      const hdf5::Attribute found = hdf5::read_attribute(dataset, attribute).value_or(std::string{});
      if (const auto* const whole = std::get_if<std::int64_t>(&found)) return static_cast<long double>(*whole);
      const auto* const real = std::get_if<double>(&found);
      return real == nullptr ? NAN : values_.dtype() == DType::float32 ? static_cast<float>(*real) : *real;
    };
    constexpr long double never_written = 0x1.ep122;  // netCDF's own fill value for floats, 9.97e36.
    for_each([&, fill = number("_FillValue"), missing = number("missing_value"), least = number("valid_min"),
              most = number("valid_max")](std::int64_t index, long double value) {
      const char* const mark = value == fill || value == never_written ? "its _FillValue"
                               : value == missing                      ? "its missing_value"
                               : value < least || value > most         ? "outside its valid_min and valid_max"
                                                                       : nullptr;
      if (mark != nullptr)
        refuse_cell(index, fmt::format("a missing value ({}, {})", static_cast<double>(value), mark));
    });
    if (std::abs(number("scale_factor") - 1) > 0 || std::abs(number("add_offset")) > 0) {
      notice(fmt::format("In {}, the dataset {} is read as it is stored, without its scale_factor and add_offset.",
                         in_quotes(file_.file()), in_quotes(name_)));
    }
  }

  const hdf5::Handle& file_;
  std::string name_;
  Tensor values_;
};

Tensor read_inputs(const hdf5::Handle& file, const Hdf5DataOptions& options) {
  const Table table{file, options.x};
  if (options.offsets == nullptr) {
    Tensor inputs = table.as<float>();
    const std::vector<double> needed = table.offsets_needed();
    if (const auto first = std::ranges::find_if(needed, std::identity{}); first != needed.end()) {
      notice(
          fmt::format("In {}, column {} of {} varies so little around {} that float32 blurs it. Give read_hdf5 the "
                      "option `offsets`.",
                      in_quotes(file.file()), first - needed.begin(), in_quotes(options.x), *first));
    }
    return inputs;
  }
  const std::vector<double> offsets = options.offsets->empty() ? table.offsets_needed() : *options.offsets;
  if (std::ssize(offsets) != table.columns())
    refuse(file, options.x, fmt::format("has {} features, but {} offsets were given", table.columns(), offsets.size()));
  Tensor inputs = table.as<float>(offsets);
  *options.offsets = offsets;
  return inputs;
}

}  // namespace

Dataset read_hdf5(const std::filesystem::path& path, const Hdf5DataOptions& options) {
  const std::string name = in_quotes(path.string());
  if (std::error_code cause; !std::filesystem::is_regular_file(path, cause)) {
    const bool is_absent = !cause || cause == std::errc::no_such_file_or_directory;
    throw FileError{fmt::format("There is no file {}{}.", name, is_absent ? "" : ": " + cause.message())};
  }
  if (!hdf5::has_signature(path)) throw FileError{fmt::format("{} is not an HDF5 file.", name)};
  hdf5::accept_lzf();
  const hdf5::Handle file = hdf5::open_to_read(path);

  TensorView x = read_inputs(file, options);
  const std::int64_t examples = x.shape()[0];
  if (x.shape().rank() == 1) x = x.reshape({examples, 1});
  if (options.t.empty()) return {x, std::nullopt, {.name = path.string()}};
  const Tensor t = Table{file, options.t}.as<double>();
  if (t.shape()[0] != examples) {
    refuse(file, options.t,
           fmt::format("has {} rows but {} has {}. Both need one for each example", t.shape()[0], in_quotes(options.x),
                       examples));
  }
  return {x, t, {.name = path.string()}};
}

NumberedClasses number_classes(const Dataset& data) {
  const std::string who =
      "Numbering the classes of " + (data.options().name.empty() ? "the data" : in_quotes(data.options().name));
  const std::optional<TensorView>& targets = data.t();
  if (!targets || targets->size() != data.size()) {
    throw ArgumentError{
        fmt::format("{}: the labels {}, but each example needs one number. Of one-hot rows, take the argmax.", who,
                    targets ? "have shape " + to_string(targets->shape()) : "are absent")};
  }
  const std::vector<double> given = targets->to_host();
  std::set<std::int64_t> distinct;
  for (const double label : given) {
    if (label != std::round(label) || std::abs(label) >= 0x1p53)
      throw ArgumentError{fmt::format("{}: the label {} is not a whole number below 2^53.", who, label)};
    distinct.insert(static_cast<std::int64_t>(label));
  }
  if (distinct.size() < 2) throw ArgumentError{fmt::format("{}: all examples have the same label.", who)};

  std::vector<std::int64_t> labels(distinct.begin(), distinct.end());
  std::vector<std::int32_t> classes(given.size());
  std::ranges::transform(given, classes.begin(), [&](double label) {
    return static_cast<std::int32_t>(std::ranges::lower_bound(labels, static_cast<std::int64_t>(label)) -
                                     labels.begin());
  });
  return {{data.x().to(Device::cpu()), Tensor::from(classes, {data.size()}), data.options()}, std::move(labels)};
}

}  // namespace spotter::nn
