// Describes the tensors to their devices, turns the sums into measures, and joins the ranks' pieces.

#include <fmt/format.h>

#include <algorithm>
#include <spotter/statistics/channels.hpp>

#include "runtime/cpu/denormals.hpp"
#include "runtime/plugin.hpp"
#include "statistics/channels/backend.hpp"

namespace spotter {

using namespace detail::statistics;
using detail::runtime::KeepDenormals;

namespace {

/// The results take 24 bytes for each. Only a flat buffer of many tensors comes near this.
constexpr std::int64_t most_channels = std::int64_t{1} << 25;

std::int64_t extent_of(const Shape& shape, std::size_t dimension) {
  if (shape.rank() == 0 && dimension == 0) return 1;
  if (dimension >= shape.rank())
    throw ArgumentError{fmt::format("Channels: the shape {} has no dimension {}.", to_string(shape), dimension)};
  if (shape[dimension] <= most_channels) return shape[dimension];
  throw ArgumentError{fmt::format("Channels: the shape {} has more than {} channels. Leave that tensor out.",
                                  to_string(shape), most_channels)};
}

std::int64_t channels_of(const ChannelTensor& one) { return extent_of(one.tensor.values.shape(), one.dimension); }

/// An Input runs through the dimensions in the order of their strides.
ChannelJob job_for(const ChannelTensor& one, double* totals) {
  const TensorView& values = one.tensor.values;
  const auto order = [&](std::size_t index) { return std::pair{std::abs(values.strides()[index]), index}; };
  std::int64_t inner = 1;
  for (std::size_t other = 0; other < values.shape().rank(); ++other) {
    if (order(other) < order(one.dimension)) inner *= values.shape()[other];
  }
  if (channels_of(one) == 1) inner = values.size();
  return {Input::of(values, one.tensor.minus), values.size() / inner / channels_of(one), channels_of(one), inner,
          totals};
}

/// From the sums at `offset` of `totals`, or of `download` if they are on a GPU.
Value measures_of(const ChannelTensor& one, const Tensor& totals, const Value& download, std::int64_t offset) {
  const TensorView& values = one.tensor.values;
  const std::int64_t channels = channels_of(one);
  const auto length = static_cast<double>(channels > 0 ? values.size() / channels : 0);
  const bool reversed = values.shape().rank() > 0 && values.strides()[one.dimension] < 0;
  const Tensor on_host = totals.device().is_cpu() ? totals : Tensor{};
  return Value::derive({download}, {3, channels}, DType::float64, [=](auto sources, std::span<double> result) {
    const KeepDenormals ieee;
    const double* const all = (on_host.size() > 0 ? on_host.data<double>() : sources[0].data()) + offset;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const ChannelSums sums{all[channel], all[channels + channel], all[2 * channels + channel]};
      const double finite = length - sums.non_finite;
      const std::int64_t index = reversed ? channels - 1 - channel : channel;
      result[index] = finite > 0 ? sums.absmax : NAN;
      result[channels + index] = finite > 0 ? std::sqrt(sums.squares / finite) / sums.scale() : NAN;
      result[2 * channels + index] = sums.non_finite;
    }
  });
}

std::vector<Value> measure_own(const std::vector<ChannelTensor>& tensors, const EngineOptions& options) {
  std::vector<Value> results(tensors.size());
  std::vector<Stream> done;
  for (const ChannelTensor& first : tensors) {
    const Stream& stream = first.tensor.values.stream();
    if (std::ranges::count(done, stream) > 0) continue;
    done.push_back(stream);
    std::vector<std::pair<std::size_t, std::int64_t>> members;
    std::int64_t size = 0;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
      if (tensors[index].tensor.values.stream() != stream) continue;
      members.emplace_back(index, size);
      size += 3 * channels_of(tensors[index]);
    }
    const Tensor totals = Tensor::zeros({size}, DType::float64, stream);
    std::vector<ChannelJob> jobs;
    for (const auto& [index, offset] : members) {
      if (tensors[index].tensor.values.size() > 0)
        jobs.push_back(job_for(tensors[index], totals.data<double>() + offset));
    }
    const bool on_cpu = stream.device().is_cpu();
    if (on_cpu) cpu::sum_channels(jobs, options);
    if (!on_cpu && !jobs.empty()) cuda_backend<GpuChannelBackend>("spotter_cuda_channels").sum_channels(jobs, stream);
    const Value download = on_cpu ? Value{} : Value{totals};
    for (const auto& [index, offset] : members) results[index] = measures_of(tensors[index], totals, download, offset);
  }
  return results;
}

/// What a rank knows of a tensor.
struct Piece {
  /// The whole has at least `whole` channels, and at least the sum of the ranks' `rows`.
  std::int64_t whole, rows;
  std::int64_t elements;
};

Piece piece_of(const ChannelTensor& one) {
  const RankTensor& tensor = one.tensor;
  if (!tensor.sharded) return {channels_of(one), 0, 0};
  if (tensor.values.size() == 0) return {};
  if (tensor.placement) {
    const auto& [whole, start] = *tensor.placement;
    const Shape& shape = tensor.values.shape();
    const std::size_t along = one.dimension;
    if (whole.rank() == shape.rank() && start.rank() == shape.rank() &&
        (along >= shape.rank() || (start[along] >= 0 && start[along] <= whole[along] - shape[along])))
      return {extent_of(whole, along), 0, tensor.values.size()};
    throw ArgumentError{
        fmt::format("Channels: a shard of shape {} that starts at {} does not lie within a whole of shape {}. Correct "
                    "its Placement.",
                    to_string(shape), to_string(start), to_string(whole))};
  }
  return {one.dimension > 0 ? channels_of(one) : 0, one.dimension > 0 ? 0 : channels_of(one), tensor.values.size()};
}

/// Where a tensor's channels lie among those of all tensors, and where this rank's begin.
struct Span {
  std::int64_t first = 0, channels = 0, own = 0, elements = 0;
};

std::vector<Span> lay_out(Communicator& ranks, const std::vector<ChannelTensor>& tensors) {
  std::string call;
  std::vector<Piece> own, all(tensors.size() * ranks.size());
  for (const ChannelTensor& one : tensors) {
    own.push_back(piece_of(one));
    call += fmt::format("{} {} ", one.dimension, one.tensor.sharded ? "" : to_string(one.tensor.values.shape()));
  }
  if (!ranks.all_equal(call))
    throw ArgumentError{"Channels across ranks: the ranks differ in the number or replicated shapes of their tensors."};
  ranks.all_gather(std::as_bytes(std::span{own}), std::as_writable_bytes(std::span{all}));

  std::vector<Span> spans(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const auto& [tensor, dimension] = tensors[index];
    Span& span = spans[index];
    if (index > 0) span.first = spans[index - 1].first + spans[index - 1].channels;
    if (!tensor.sharded) span.elements = tensor.values.size();
    std::int64_t rows = 0;
    for (int rank = 0; rank < ranks.size(); ++rank) {
      const Piece& piece = all[rank * tensors.size() + index];
      if (rank == ranks.rank() && piece.rows > 0) span.own = rows;
      rows += piece.rows;
      span.channels = extent_of({std::max({span.channels, piece.whole, rows})}, 0);
      span.elements += piece.elements;
    }
    if (own[index].elements > 0 && tensor.placement && tensor.values.shape().rank() > 0)
      span.own = tensor.placement->start[dimension];
  }
  return spans;
}

/// Each replicated tensor is read by one rank. What a rank does not read is left empty.
std::vector<ChannelTensor> share_of(Part part, std::vector<ChannelTensor> tensors) {
  std::vector<std::int64_t> loads(part.count);
  for (ChannelTensor& one : tensors) {
    const auto idlest = std::ranges::min_element(loads);
    if (!one.tensor.sharded) *idlest += one.tensor.values.size();
    if (one.tensor.values.size() == 0 || (!one.tensor.sharded && idlest - loads.begin() != part.index)) one = {};
  }
  return tensors;
}

}  // namespace

std::vector<Value> measure_channels(Communicator& ranks, const std::vector<ChannelTensor>& tensors,
                                    EngineOptions options) {
  if (ranks.size() == 1 || tensors.empty()) return measure_own(tensors, options);
  const KeepDenormals ieee;
  const std::vector<Span> spans = lay_out(ranks, tensors);
  const std::vector<ChannelTensor> share = share_of(ranks.part(), tensors);
  const std::vector<Value> own = measure_own(share, options);
  const auto for_own_channels = [&](auto visit) {
    for (std::size_t index = 0; index < own.size(); ++index) {
      const std::vector<double> rows = own[index].to_host();
      const std::int64_t channels = std::ssize(rows) / 3;
      const auto length = static_cast<double>(channels > 0 ? share[index].tensor.values.size() / channels : 0);
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        visit(spans[index].first + spans[index].own + channel, rows[channel], rows[channels + channel],
              rows[2 * channels + channel], length);
      }
    }
  };

  const std::int64_t total = spans.back().first + spans.back().channels;
  std::vector<double> largest(total), sums(2 * total);
  for_own_channels([&](std::int64_t place, double absmax, auto...) { largest[place] = std::fmax(absmax, 0); });
  largest = ranks.reduce(std::move(largest), Reduction::max);
  for_own_channels([&](std::int64_t place, double absmax, double rms, double non_finite, double length) {
    if (absmax > 0) sums[place] = (length - non_finite) * (rms / largest[place]) * (rms / largest[place]);
    sums[total + place] = non_finite;
  });
  sums = ranks.reduce(std::move(sums), Reduction::sum);

  std::vector<Value> results;
  for (const Span& span : spans) {
    std::vector<double> rows(3 * span.channels);
    const auto length = static_cast<double>(span.channels > 0 ? span.elements / span.channels : 0);
    for (std::int64_t channel = 0; channel < span.channels; ++channel) {
      const std::int64_t place = span.first + channel;
      const double finite = length - sums[total + place];
      rows[channel] = finite > 0 ? largest[place] : NAN;
      rows[span.channels + channel] = finite > 0 ? largest[place] * std::sqrt(sums[place] / finite) : NAN;
      rows[2 * span.channels + channel] = sums[total + place];
    }
    results.emplace_back(TensorView{rows}.reshape({3, span.channels}));
  }
  return results;
}

}  // namespace spotter
