#pragma once

// Which keys a report can hold.

#include <cstdint>
#include <map>
#include <set>
#include <spotter/training/observation.hpp>
#include <string>
#include <string_view>
#include <unordered_map>

namespace spotter::detail::training {

/// Writes the full form of `key` to `full`. `owner` is the name of the extension that gives the key, or empty.
void expand_key(std::string_view owner, std::string_view key, std::string& full);

/// Why HDF5 would change or refuse this path; empty if it would not.
std::string_view path_fault(std::string_view path);

/// Returns `wanted`, with a suffix such as "_1" if that is taken, and adds it to `taken`.
std::string claim_name(std::set<std::string>& taken, const std::string& wanted);

/// Throws ArgumentError for a full key or a weight that is wrong whatever else is reported.
void check_key(std::string_view full);
void check_weight(std::string_view full, double weight);

/// Every key of a run so far. It checks each against the others once, and finds its place in a row in constant time.
class KeyRegistry {
 public:
  KeyRegistry();

  /// As Observation::set, and also throws ArgumentError for a key that clashes with another or with a scale, and
  /// for a value of another form than the key has had.
  void set(Observation& observation, std::string_view owner, std::string_view key, Value&& value,
           const ReportOptions& options);

  /// Removes the values whose full keys `unwanted` picks, except constants.
  void drop(Observation& observation, const std::function<bool(const std::string& key)>& unwanted);

 private:
  struct Known {
    /// Where the key was last put in an observation.
    std::size_t place;
    /// Of its last value. A key keeps the names of its axes or, without any, its shape.
    Shape shape;
    Axes axes;
    bool constant;
    /// The address of the name of the extension that last reported it; null for the step.
    const char* owner = nullptr;
    bool repeat_noticed = false;
  };

  static void notice_repeat(Known& known, const Observation::Entry& earlier, const Value& value);
  void add_key(const std::string& key, const Value& value);
  void check_form(Known& known, const Value& value, bool constant) const;

  std::set<std::string, std::less<>> keys_;
  /// As "table/name", with whether the scale has labels.
  std::map<std::string, bool, std::less<>> scales_;
  std::unordered_map<std::string, Known> known_;
  std::string full_;
};

}  // namespace spotter::detail::training
