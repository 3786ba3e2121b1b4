#include "spmap/array.hpp"

#include <cstdint>
#include <limits>

#include "core/buffer_pool.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap {
namespace {

std::size_t checked_size_bytes(DType dtype, std::size_t size) {
  if (size > std::numeric_limits<std::size_t>::max() / 32) {
    detail::refuse_allocation(static_cast<double>(size) * static_cast<double>(size_of(dtype)));
  }
  return size * size_of(dtype);
}

}  // namespace

Array Array::allocate(DType dtype, std::size_t size) {
  Array array;
  array.reallocate(dtype, size);
  return array;
}

Array Array::borrow(DType dtype, const void* data, std::size_t size,
                    std::shared_ptr<const void> owner) {
  const std::size_t alignment = size_of(dtype) / (detail::is_complex(dtype) ? 2 : 1);
  if (size != 0 && (reinterpret_cast<std::uintptr_t>(data) & (alignment - 1)) != 0) {
    detail::fail(ErrorCode::invalid_argument, "an array of {} must be aligned to {} bytes",
                 name_of(dtype), alignment);
  }
  Array array;
  array.owner_ = std::move(owner);
  array.data_ = static_cast<const std::byte*>(data);
  array.size_ = size;
  array.dtype_ = dtype;
  return array;
}

Array Array::borrow_writable(DType dtype, void* data, std::size_t size,
                             std::shared_ptr<const void> owner) {
  Array array = borrow(dtype, data, size, std::move(owner));
  array.writable_ = true;
  return array;
}

std::byte* Array::mutable_data() {
  if (!writable_) detail::fail(ErrorCode::invalid_argument, "the array is read-only");
  return const_cast<std::byte*>(data_);
}

Array Array::slice(std::size_t first, std::size_t count) const {
  if (first > size_ || count > size_ - first) {
    detail::fail(ErrorCode::out_of_range, "{} values from {} on are not within an array of {}",
                 count, first, size_);
  }
  Array part = *this;
  part.data_ += first * size_of(dtype_);
  part.size_ = count;
  part.capacity_bytes_ = 0;
  return part;
}

void Array::reallocate(DType dtype, std::size_t size) {
  const std::size_t needed_bytes = checked_size_bytes(dtype, size);
  // Dropping a copy, unlike use_count() alone, orders this thread after the earlier owners.
  const bool reusable = capacity_bytes_ != 0 && needed_bytes <= capacity_bytes_ &&
                        std::shared_ptr<const void>(owner_).use_count() == 2;
  if (!reusable) {
    *this = Array();
    detail::PooledBuffer buffer = detail::take_buffer(needed_bytes);
    data_ = buffer.data.get();
    owner_ = std::move(buffer.data);
    capacity_bytes_ = buffer.capacity_bytes;
    writable_ = true;
  }
  detail::mark_used(data_, needed_bytes, capacity_bytes_);
  dtype_ = dtype;
  size_ = size;
}

void Array::require_dtype(DType expected) const {
  if (dtype_ == expected) return;
  detail::fail(ErrorCode::wrong_type, "the array holds {}, not {}", name_of(dtype_),
               name_of(expected));
}

}  // namespace spmap
