#include <algorithm>
#include <cmath>
#include <set>
#include <spotter/nn/tabular.hpp>
#include <spotter/runtime/error.hpp>

#include "support/hdf5.hpp"
#include "support/text.hpp"

namespace spotter::nn {

namespace hdf5 = detail::support::hdf5;

namespace {

[[noreturn]] void refuse(const hdf5::Handle& file, const std::string& name, std::string_view fault) {
  throw FileError{fmt::format("In {}, the dataset {} {}.", in_quotes(file.file()), in_quotes(name), fault)};
}

template <class T>
Tensor read_numbers(const hdf5::Handle& file, const std::string& name) {
  if (const hdf5::Kind kind = hdf5::kind_of(file, name); kind == hdf5::Kind::missing || kind == hdf5::Kind::group) {
    std::vector<std::string> others = hdf5::all_paths(file);
    others.resize(std::min<std::size_t>(others.size(), 8));
    std::string names;
    for (const std::string& other : others) names += (names.empty() ? "" : ", ") + in_quotes(other);
    refuse(file, name, fmt::format("is missing. The file has {}", names.empty() ? "nothing" : names));
  }
  const hdf5::Handle dataset = hdf5::open(file, name);
  if (hdf5::holds_text(dataset)) refuse(file, name, "holds text. Store numbers in its place");
  const hdf5::Extents extents = hdf5::extents_of(dataset);
  if (extents.empty() || hdf5::size_of(dataset) == 0) refuse(file, name, "has no examples");

  Tensor values = Tensor::empty(Shape{std::vector<std::int64_t>(extents.begin(), extents.end())}, dtype_of<T>);
  hdf5::read(dataset, dtype_of<T>, values.data());
  const std::span<const T> all{values.data<T>(), static_cast<std::size_t>(values.size())};
  const auto bad = std::ranges::find_if(all, [](T value) { return !std::isfinite(value); });
  if (bad == all.end()) return values;
  const std::int64_t width = values.size() / values.shape()[0];
  refuse(file, name,
         fmt::format("has {} in row {}, column {}. Drop or fill in such values",
                     std::isnan(*bad) ? "a NaN" : "an infinite or too large value", (bad - all.begin()) / width,
                     (bad - all.begin()) % width));
}

}  // namespace

Dataset read_hdf5(const std::filesystem::path& path, const Hdf5DataOptions& options) {
  const std::string name = in_quotes(path.string());
  if (!std::filesystem::is_regular_file(path)) throw FileError{fmt::format("There is no file {}.", name)};
  if (!hdf5::has_signature(path)) throw FileError{fmt::format("{} is not an HDF5 file.", name)};
  hdf5::accept_lzf();
  const hdf5::Handle file = hdf5::open_to_read(path);

  TensorView x = read_numbers<float>(file, options.x);
  const std::int64_t examples = x.shape()[0];
  if (x.shape().rank() == 1) x = x.reshape({examples, 1});
  if (options.t.empty()) return {x, std::nullopt, {.name = path.string()}};
  const Tensor t = read_numbers<double>(file, options.t);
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
