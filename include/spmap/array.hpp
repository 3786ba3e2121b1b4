#pragma once

/// \file
/// A flat array whose type of value is known at run time.

#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "spmap/dtype.hpp"

namespace spmap {

/// A flat run of values of one type. Copies share the memory, and keep it alive unless it was
/// borrowed without an owner.
class SPMAP_API Array {
 public:
  /// An empty array.
  Array() = default;

  /// Borrows a vector, span or array, which must outlive this Array and its copies.
  template <std::ranges::contiguous_range Range,
            class = std::enable_if_t<std::ranges::borrowed_range<Range>>>
  Array(Range&& values)
      : Array(borrow(dtype_of<std::ranges::range_value_t<Range>>(), std::ranges::data(values),
                     std::ranges::size(values))) {}

  /// Takes over a vector.
  template <class T>
  Array(std::vector<T>&& values) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    *this = borrow(dtype_of<T>(), owner->data(), owner->size(), owner);
  }

  /// Allocates `size` uninitialised values, 64-byte aligned. They come from a bounded pool, to
  /// which their last owner returns them.
  static Array allocate(DType dtype, std::size_t size);
  /// Refers to `size` values at `data`, which must be aligned for their type. `owner`, if given, is
  /// kept alive; without it, the memory must outlive the Array and its copies.
  static Array borrow(DType dtype, const void* data, std::size_t size,
                      std::shared_ptr<const void> owner = nullptr);
  /// As borrow(), for memory that may be changed through this Array.
  static Array borrow_writable(DType dtype, void* data, std::size_t size,
                               std::shared_ptr<const void> owner = nullptr);

  /// The type of the values.
  DType dtype() const noexcept { return dtype_; }
  /// The number of values.
  std::size_t size() const noexcept { return size_; }
  /// The bytes that the values take.
  std::size_t size_bytes() const noexcept { return size_ * size_of(dtype_); }
  /// Whether there are no values.
  bool empty() const noexcept { return size_ == 0; }
  /// Whether the values may be changed through this Array.
  bool writable() const noexcept { return writable_; }
  /// The first byte of the values.
  const std::byte* data() const noexcept { return data_; }
  /// The first byte of the values, for changing them. It throws unless writable().
  std::byte* mutable_data();

  /// The values. It throws ErrorCode::wrong_type unless `T` is their type.
  template <class T>
  std::span<const T> as() const {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data_), size_};
  }
  /// The values, for changing them. It throws unless `T` is their type and they are writable().
  template <class T>
  std::span<T> as_mutable() {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(mutable_data()), size_};
  }

  /// `count` values from `first` on, sharing this memory.
  Array slice(std::size_t first, std::size_t count) const;
  /// Makes this an array of `size` uninitialised values, as allocate() does. It keeps the memory if
  /// that is large enough and no copy of this Array refers to it.
  void reallocate(DType dtype, std::size_t size);

 private:
  void require_dtype(DType expected) const;

  std::shared_ptr<const void> owner_;
  const std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_bytes_ = 0;  // Not 0 only for a whole buffer from the pool.
  DType dtype_ = DType::uint8;
  bool writable_ = false;
};

/// Converts values to `dtype`, or returns `values` itself if they have that type. Floats round.
/// Overflow, a fraction into an integer and a lost imaginary part throw
/// ErrorCode::invalid_argument.
SPMAP_API Array cast(const Array& values, DType dtype);

}  // namespace spmap
