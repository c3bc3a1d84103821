#pragma once

// From a dictionary of keyword arguments to an options struct.

#include <spotter/training/progress.hpp>

#include "tensors.hpp"

namespace spotter::python {

template <class Choice>
Choice choose(const std::string& option, const std::string& name,
              std::initializer_list<std::pair<std::string_view, Choice>> choices) {
  std::string known;
  for (const auto& [candidate, choice] : choices) {
    if (candidate == name) return choice;
    known.append(known.empty() ? "" : ", ").append(in_quotes(candidate));
  }
  throw ArgumentError{option + " is " + in_quotes(name) + ". Pass one of " + known + "."};
}

/// Each call takes one entry into a field. An entry that is absent or None leaves the field's default.
class Options {
 public:
  explicit Options(const nb::dict& given) : left_{nb::steal<nb::dict>(PyDict_Copy(given.ptr()))} {}

  void operator()(const char* name, bool& field) { take(name, field, "True or False"); }
  void operator()(const char* name, int& field) { take(name, field, "an int"); }
  void operator()(const char* name, std::int64_t& field) { take(name, field, "an int"); }
  void operator()(const char* name, double& field) { take(name, field, "a number"); }
  void operator()(const char* name, std::string& field) { take(name, field, "a str"); }
  void operator()(const char* name, std::vector<double>& field) { take(name, field, "a list of numbers"); }
  void operator()(const char* name, std::vector<std::string>& field) { take(name, field, "a list of str"); }
  void operator()(const char* name, std::vector<Statistic>& field) { take_names(name, field, statistic_named); }
  void operator()(const char* name, std::vector<DType>& field) { take_names(name, field, dtype_named); }

  void operator()(const char* name, Interpolation& field) {
    if (std::string text; take(name, text, "a str")) field = interpolation_named(text);
  }

  /// Given in iterations.
  void operator()(const char* name, std::optional<Interval>& field) {
    if (std::int64_t count = 0; take(name, count, "a number of iterations")) field = iterations(count);
  }

  template <class Field>
  void operator()(const char* name, std::optional<Field>& field) {
    if (!left_.attr("get")(name).is_none()) (*this)(name, field.emplace());
  }

  /// For the options that statistics of all kinds share.
  template <class Struct>
  void statistics(Struct& options) {
    (*this)("statistics", options.statistics);
    (*this)("percentiles", options.percentiles);
    (*this)("interpolation", options.interpolation);
    (*this)("bins", options.bins);
  }

  /// Throws if an entry was not taken.
  void expect_no_more(const std::string& kind) const {
    for (const auto [name, value] : left_) {
      if (value.is_none()) continue;
      throw ArgumentError{"There is no " + kind + " " + nb::repr(name).c_str() + ". Pass one of " + known_ + "."};
    }
  }

 private:
  template <class Field>
  bool take(const char* name, Field& field, const char* wanted) {
    known_.append(known_.empty() ? "" : ", ").append(name);
    const nb::object value = left_.attr("pop")(name, nb::none());
    if (value.is_none()) return false;
    // A str is a sequence too, of its characters.
    const bool is_misplaced_text = nb::isinstance<nb::str>(value) && !std::same_as<Field, std::string>;
    if (!is_misplaced_text && nb::try_cast(value, field)) return true;
    throw nb::type_error((std::string{name} + " is " + nb::repr(value).c_str() + ". Pass " + wanted + ".").c_str());
  }

  template <class Enum>
  void take_names(const char* name, std::vector<Enum>& field, Enum (*named)(const std::string&)) {
    std::vector<std::string> names;
    if (!take(name, names, "a list of names")) return;
    field.clear();
    for (const std::string& one : names) field.push_back(named(one));
  }

  nb::dict left_;
  std::string known_;
};

inline StatisticsOptions statistics_options(const nb::dict& given) {
  StatisticsOptions options;
  Options read{given};
  read.statistics(options);
  read("divisor", options.divisor);
  read.expect_no_more("option");
  return options;
}

}  // namespace spotter::python
