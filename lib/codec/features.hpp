#pragma once

// The kinds of packed record that a reader may not know. A file names those that it uses as
// required features, so an older reader refuses it by name, and still reads every other file.

#include <array>
#include <cstdint>
#include <string_view>

namespace spmap::detail {

/// Some of the bits below.
using RecordFeatures = std::uint8_t;

inline constexpr RecordFeatures kRunsFeature = 1;
inline constexpr RecordFeatures kMaskFeature = 2;
inline constexpr RecordFeatures kCountsFeature = 4;
inline constexpr RecordFeatures kTableFeature = 8;
inline constexpr RecordFeatures kScaledFeature = 16;

/// As they are stored, from the lowest bit up.
inline constexpr std::array<std::string_view, 5> kRecordFeatureNames = {
    "packed-runs", "packed-mask", "packed-counts", "packed-table", "packed-scaled"};

}  // namespace spmap::detail
