#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <spotter/runtime/tensor.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace spotter {

/// Saved state, by slash-separated key: text, or a tensor on the CPU that shares nothing with the live run.
using SavedState = std::map<std::string, std::variant<Tensor, std::string>, std::less<>>;

class Serializer;

namespace detail::training {
/// A serializer that loads the same fields even during the check, so that saved values can be checked too. Give it only
/// temporaries. A field that only it has seen counts as left over.
[[nodiscard]] SPOTTER_API Serializer peek(const Serializer& fields);
}  // namespace detail::training

/// Saves or restores an object's fields. One `serialize(const Serializer&)` names each field once and serves both ways:
///
///     void serialize(const Serializer& fields) override { fields("calls", calls_); }
///
/// Restoring calls it twice: first only to check that every field is there and fits, then with loading() true.
class SPOTTER_API Serializer {
 public:
  /// Whether fields are copied into the state, only checked against it, or overwritten from it.
  enum class Mode : std::uint8_t { save, check, load };

  /// `state` must outlive the serializer and its children.
  Serializer(SavedState& state, Mode mode) : state_{&state}, mode_{mode} {}

  /// True while the fields are copied into the state.
  [[nodiscard]] bool saving() const { return mode_ == Mode::save; }
  /// True while the fields are overwritten. During the check, this and saving() are both false.
  [[nodiscard]] bool loading() const { return mode_ == Mode::load; }

  /// The serializer for the fields under `name/`.
  [[nodiscard]] Serializer child(std::string_view name) const;

  /// Whether the state has a field of this name, or fields under it.
  [[nodiscard]] bool contains(std::string_view name) const;

  /// Saves, checks or loads a flag. As for every field, a restore throws ArgumentError if it is missing or does not
  /// fit.
  void operator()(std::string_view name, bool& field) const;
  /// The same for a signed integer.
  void operator()(std::string_view name, std::int64_t& field) const;
  /// The same for an unsigned integer.
  void operator()(std::string_view name, std::uint64_t& field) const;
  /// The same for a real number, bit for bit.
  void operator()(std::string_view name, double& field) const;
  /// The same for text.
  void operator()(std::string_view name, std::string& field) const;
  /// The same for a list of numbers, which takes the saved length.
  void operator()(std::string_view name, std::vector<double>& field) const;
  /// The same for bytes, which take the saved length.
  void operator()(std::string_view name, std::vector<std::uint8_t>& field) const;

  /// Saves the elements (blocking), or overwrites them in place on any device. Shape and dtype must match.
  void operator()(std::string_view name, const TensorView& field) const;

  /// Checks, changing nothing, that the fields here are exactly those that `serialize` names or asks contains()
  /// about. Throws ArgumentError for the first that is missing, does not fit or is left over.
  void check_all(const std::function<void(const Serializer&)>& serialize) const;

 private:
  friend Serializer detail::training::peek(const Serializer& fields);

  template <Element T>
  void number(std::string_view name, T& field) const;
  template <Element T>
  void list(std::string_view name, std::vector<T>& field) const;
  void store(std::string_view name, SavedState::mapped_type saved) const;
  template <class Saved>
  const Saved& fetch(std::string_view name) const;

  SavedState* state_;
  Mode mode_;
  std::string prefix_;
  std::set<std::string, std::less<>>* unvisited_ = nullptr;
};

namespace detail {
/// Whether copies of a T are the same object.
template <class T>
inline constexpr bool is_handle = false;
}  // namespace detail

}  // namespace spotter
