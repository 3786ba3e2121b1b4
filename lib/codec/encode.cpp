// The encoder of packed records: it chooses between gaps and runs for a sample's indices, and puts
// the record together. value_encoder-inl.hpp does the same for the values.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "codec/packed.hpp"
#include "codec/value_modes.hpp"
#include "core/values.hpp"

// Compilers vectorise most of the encoder, and SSE4 gains too little for its time to compile.
#define SPMAP_SKIPPED_TARGETS HWY_SSE4
#include "codec/simd_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/encode.cpp"
#include <hwy/foreach_target.h>  // Compiles this file again for each instruction set.

#include <hwy/highway.h>

#include "codec/value_encoder-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {
namespace {

/// `Index` is unsigned, since a run may end one past the largest signed index.
template <class Index>
class IndexEncoder {
 public:
  /// Whether it chose runs. `indices` must stay valid until write(), and must not be empty.
  bool plan(std::span<const Index> indices, std::size_t value_bytes) {
    indices_ = indices;
    const std::size_t gaps_size = gaps_.plan(indices.size(), gaps_between(indices.data()));
    has_runs_ = false;
    if (!find_edges()) return false;
    const std::size_t runs_size =
        varint_size_bytes(edge_count_ / 2) + runs_.plan(edge_count_, gaps_between(edges_.data()));
    has_runs_ = saves_enough(runs_size + 1, gaps_size) &&
                indices.size() < (runs_size + value_bytes) * entries_per_byte_limit(true);
    return has_runs_;
  }

  std::byte* write(std::byte* out) {
    if (!has_runs_) return gaps_.write(gaps_between(indices_.data()), out);
    return runs_.write(gaps_between(edges_.data()), write_varint(edge_count_ / 2, out));
  }

 private:
  /// What StreamWriter takes its numbers from.
  static auto gaps_between(const Index* ascending) {
    return [ascending](std::size_t first, std::size_t size, Index* gaps) {
      const Index* const from = ascending + first;
      gaps[0] = first == 0 ? from[0] : from[0] - from[-1] - 1;
      for (std::size_t i = 1; i < size; ++i) gaps[i] = from[i] - from[i - 1] - 1;
    };
  }

  /// Lists where each run starts and ends, unless the runs are too short to pay.
  bool find_edges() {
    constexpr std::size_t kLeastMeanLength = 3;
    const Index* const indices = indices_.data();
    const std::size_t count = indices_.size();
    // Most samples have no neighbours at all among a few entries, which spares a pass.
    if (constexpr std::size_t kProbes = 8; count > kProbes) {
      const Index* const middle = indices + (count - kProbes - 1) / 2;
      Index neighbours = 0;
      for (std::size_t i = 0; i < kProbes; ++i)
        neighbours += middle[i] + 1 == middle[i + 1] ? 1 : 0;
      if (neighbours == 0) return false;
    }
    Index runs = 1;
    for (std::size_t i = 1; i < count; ++i) runs += indices[i] - 1 != indices[i - 1] ? 1 : 0;
    if (kLeastMeanLength * runs > count) return false;

    edge_count_ = 2 * std::size_t{runs};
    Index* edge = room_for(edges_, edge_count_ + 1);
    *edge++ = indices[0];
    for (std::size_t i = 1; i < count; ++i) {
      // Without a branch, which would be mispredicted at each run's end.
      const Index end = indices[i - 1] + 1;
      edge[0] = end;
      edge[1] = indices[i];
      edge += end != indices[i] ? 2 : 0;
    }
    *edge = indices[count - 1] + 1;
    return true;
  }

  std::span<const Index> indices_;
  bool has_runs_ = false;
  std::vector<Index> edges_;
  std::size_t edge_count_ = 0;
  StreamWriter<Index> gaps_;
  StreamWriter<Index> runs_;
};

template <class Index, class Word>
void encode_records_of(const Tensor& rows, std::size_t first, std::size_t end, std::byte* out,
                       std::int64_t* ends) {
  const auto indptr = rows.indptr.as<std::int64_t>();
  const auto* const all_indices = reinterpret_cast<const Index*>(rows.indices.data());
  const std::size_t value_size = size_of(rows.dtype());
  // Their buffers are too large for a small stack.
  const auto indices = std::make_unique_for_overwrite<IndexEncoder<Index>>();
  const auto values = std::make_unique<ValueEncoder<Word>>(rows.dtype());
  std::byte* at = out;
  for (std::size_t sample = first; sample < end; ++sample) {
    const auto start = static_cast<std::size_t>(indptr[sample]);
    const auto count = static_cast<std::size_t>(indptr[sample + 1]) - start;
    if (count != 0) {
      const ValuePlan plan = values->plan(rows.values.data() + start * value_size, count);
      const bool has_runs = indices->plan({all_indices + start, count}, plan.size_bytes);
      at = write_head({count, plan.mode, has_runs, plan.has_mask}, at);
      at = values->write(indices->write(at));
    }
    ends[sample - first] = at - out;
  }
}

void encode_for_target(const Tensor& rows, std::size_t first, std::size_t end, std::byte* out,
                       std::int64_t* ends) {
  visit_index_dtype(rows.indices.dtype(), [&]<class Index>(Index) {
    visit_word_type(rows.dtype(), [&]<class Word>(Word) {
      encode_records_of<std::make_unsigned_t<Index>, Word>(rows, first, end, out, ends);
    });
  });
}

}  // namespace
}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spmap::detail {

HWY_EXPORT(encode_for_target);

std::size_t max_records_size(std::size_t samples, std::size_t entries, DType dtype) noexcept {
  // The head and its form, the width scale, and the rounding up of width codes and gaps to whole
  // bytes.
  constexpr std::size_t kPerSample = kMaxVarintBytes + 1 + 2 + 2;
  constexpr std::size_t kPerGap = 8;  // 63 bits, and half a bit of width code.
  return samples * kPerSample + entries * (kPerGap + size_of(dtype)) + kStreamSlackBytes;
}

void encode_records(const Tensor& rows, std::size_t first, std::size_t end, std::byte* out,
                    std::int64_t* ends) {
  const NearestRounding rounding;
  HWY_DYNAMIC_DISPATCH(encode_for_target)(rows, first, end, out, ends);
}

}  // namespace spmap::detail
#endif
