#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace spmap::detail {

/// Room for `size` values in a buffer that a thread keeps, unless it has grown large.
template <class T>
T* room_in(std::vector<T>& buffer, std::size_t size) {
  constexpr std::size_t kMostKept = 1 << 16;
  if (buffer.size() < size || buffer.size() > std::max(size, kMostKept)) {
    buffer = std::vector<T>(size);
  }
  return buffer.data();
}

}  // namespace spmap::detail
