#pragma once

// Selection in one pass: a sample tells roughly where each wanted rank lies, the pass keeps only the values near
// there and counts the others, and the exact counts then locate each rank among the few that were kept.

#include <optional>
#include <vector>

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

/// Brackets around the extrema and ascending `fractions`, from a sample. A later attempt takes another sample and
/// makes wider ones. Null if they would keep too much of the tensor to be of use.
template <class T>
std::optional<Brackets<T>> choose_brackets(Reader<T>& reader, std::span<const double> fractions, int attempt);

/// Makes the values in the brackets the reader's candidates. Sums moments too unless `centre` is null.
template <class T>
Tally sweep_brackets(Reader<T>& reader, const Brackets<T>& brackets, const Centre* centre);

/// Finds the wanted ranks after sweep_brackets(). The value of one that no bracket holds is NaN.
template <class T>
void select_in_brackets(Reader<T>& reader, const Brackets<T>& brackets, const Tally& tally,
                        std::span<Wanted<T>> wanted);

}  // namespace spotter::detail::statistics::cpu
