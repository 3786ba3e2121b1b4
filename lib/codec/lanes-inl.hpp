// The vectors in which the decoder holds a stream's numbers, and how it stores them. Highway
// includes this file once for each instruction set.

#if defined(SPMAP_CODEC_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_LANES_INL
#undef SPMAP_CODEC_LANES_INL
#else
#define SPMAP_CODEC_LANES_INL
#endif

#include <cstddef>
#include <cstdint>

#include "codec/simd_targets.hpp"

#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr std::size_t kLanes = HWY_TARGET == HWY_AVX3_DL ? 16
                                      : HWY_TARGET == HWY_AVX2  ? 8
                                                                : 4;
inline constexpr hn::FixedTag<std::uint32_t, kLanes> kU32;
inline constexpr hn::FixedTag<std::int32_t, kLanes> kI32;
inline constexpr hn::FixedTag<std::uint8_t, 4 * kLanes> kU8;
inline constexpr hn::FixedTag<std::uint64_t, kLanes / 2> kU64;
using Numbers = hn::Vec<decltype(kU32)>;
using WideNumbers = hn::Vec<decltype(kU64)>;

/// Stores each lane as a T of at most 32 bits.
template <class T>
HWY_INLINE void store_narrow(Numbers lanes, std::byte* out, std::size_t position) {
  const hn::Rebind<T, decltype(kU32)> tag;
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(lanes, tag, reinterpret_cast<T*>(out) + position);
#if HWY_TARGET == HWY_AVX3_DL
  } else if constexpr (sizeof(T) == 1) {
    // TruncateTo of Highway 1.0.3 gives wrong bytes on this target.
    const hn::Vec<decltype(tag)> bytes{_mm512_cvtepi32_epi8(lanes.raw)};
    hn::StoreU(bytes, tag, reinterpret_cast<T*>(out) + position);
#endif
  } else {
    hn::StoreU(hn::TruncateTo(tag, lanes), tag, reinterpret_cast<T*>(out) + position);
  }
}

/// Half `Half` of the lanes, as the 64-bit type of `tag`.
template <int Half, class Tag, class Vector>
HWY_INLINE hn::Vec<Tag> widen(Tag tag, Vector lanes) {
  const hn::Half<hn::DFromV<Vector> > half;
  return hn::PromoteTo(tag, Half == 0 ? hn::LowerHalf(half, lanes) : hn::UpperHalf(half, lanes));
}

template <class Vector>
HWY_INLINE void store_wide(Vector lanes, std::byte* out, std::size_t position) {
  hn::StoreU(hn::BitCast(kU64, lanes), kU64, reinterpret_cast<std::uint64_t*>(out) + position);
}

template <class Index>
HWY_INLINE void store_indices(Numbers indices, std::byte* out, std::size_t position) {
  if constexpr (sizeof(Index) == 4) {
    store_narrow<std::uint32_t>(indices, out, position);
  } else {
    store_wide(widen<0>(kU64, indices), out, position);
    store_wide(widen<1>(kU64, indices), out, position + kLanes / 2);
  }
}

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // SPMAP_CODEC_LANES_INL
