#include "write/spill.hpp"

#include <algorithm>
#include <array>

#include "core/structure.hpp"
#include "io/pending_file.hpp"

namespace spmap::detail {
namespace {

constexpr std::size_t kSpillTailBytes = std::size_t{1} << 20;

// Everything in the spool is an array: its type, its size, then its values.
void put_array(SpillFile& spill, const Array& array) {
  const std::array<std::uint64_t, 2> head = {static_cast<std::uint64_t>(array.dtype()),
                                             array.size()};
  spill.append(std::as_bytes(std::span(head)));
  spill.append(bytes_of(array));
}

Array take_array(const SpillFile& spill, std::uint64_t& offset) {
  std::array<std::uint64_t, 2> head{};
  spill.read(offset, std::as_writable_bytes(std::span(head)));
  Array array = Array::allocate(static_cast<DType>(head[0]), head[1]);
  spill.read(offset + sizeof head, {array.mutable_data(), array.size_bytes()});
  offset += sizeof head + array.size_bytes();
  return array;
}

}  // namespace

std::uint64_t SpillFile::append(std::span<const std::byte> bytes) {
  const std::uint64_t offset = size_bytes();
  if (target_.empty() || tail_.size() + bytes.size() <= kSpillTailBytes) {
    tail_.insert(tail_.end(), bytes.begin(), bytes.end());
    return offset;
  }
  if (!file_) file_ = make_scratch_file(target_);
  file_->write_at(written_bytes_, tail_);
  file_->write_at(offset, bytes);
  written_bytes_ = offset + bytes.size();
  tail_.clear();
  return offset;
}

void SpillFile::read(std::uint64_t offset, std::span<std::byte> into) const {
  if (file_ && offset < written_bytes_) {
    const std::size_t from_file = std::min<std::uint64_t>(into.size(), written_bytes_ - offset);
    file_->read_at(offset, into.first(from_file));
    offset += from_file;
    into = into.subspan(from_file);
  }
  if (!into.empty()) std::copy_n(&tail_[offset - written_bytes_], into.size(), into.data());
}

void DeferredArray::append_copy(DType dtype, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (dtype != buffer_dtype_ || buffer_.size() + bytes.size() > buffer_bytes_) spill_buffer();
  buffer_dtype_ = dtype;
  if (bytes.size() > buffer_bytes_) {
    add_segment({dtype, nullptr, spill_->append(bytes), bytes.size()});
  } else {
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  }
}

void DeferredArray::append_borrowed(DType dtype, std::span<const std::byte> bytes) {
  spill_buffer();
  if (!bytes.empty()) add_segment({dtype, bytes.data(), 0, bytes.size()});
}

void DeferredArray::spill_buffer() {
  if (buffer_.empty()) return;
  add_segment({buffer_dtype_, nullptr, spill_->append(buffer_), buffer_.size()});
  buffer_.clear();
}

void DeferredArray::add_segment(const Segment& segment) {
  if (!segments_.empty() && segments_.back().dtype == segment.dtype) {
    Segment& last = segments_.back();
    const bool adjoins = last.borrowed != nullptr
                             ? last.borrowed + last.size_bytes == segment.borrowed
                             : segment.borrowed == nullptr &&
                                   last.spill_offset + last.size_bytes == segment.spill_offset;
    if (adjoins) {
      last.size_bytes += segment.size_bytes;
      return;
    }
  }
  segments_.push_back(segment);
}

void DeferredArray::drain(DType dtype,
                          const std::function<void(std::span<const std::byte>)>& take) {
  if (!buffer_.empty()) segments_.push_back({buffer_dtype_, buffer_.data(), 0, buffer_.size()});
  Array part;
  for (const Segment& segment : segments_) {
    // What is copied should stay in the cache; what is not can go in long strides.
    const bool in_place = segment.borrowed != nullptr && segment.dtype == dtype;
    const std::uint64_t stride_bytes = in_place ? 128U << 20U : 512U << 10U;
    for (std::uint64_t done = 0; done < segment.size_bytes; done += stride_bytes) {
      const std::size_t count =
          std::min(stride_bytes, segment.size_bytes - done) / size_of(segment.dtype);
      if (segment.borrowed != nullptr) {
        part = Array::borrow(segment.dtype, segment.borrowed + done, count);
      } else {
        part.reallocate(segment.dtype, count);
        spill_->read(segment.spill_offset + done, {part.mutable_data(), part.size_bytes()});
      }
      take(bytes_of(cast(part, dtype)));
    }
  }
  segments_.clear();
  buffer_.clear();
}

void BatchSpool::push(const Batch& batch) {
  std::vector<std::uint8_t> layouts;
  for (const auto& field : batch.fields) {
    layouts.push_back(static_cast<std::uint8_t>(field.second.layout));
  }
  put_array(spill_, layouts);
  for (const auto& [name, tensor] : batch.fields) {
    for (const Array& array :
         {Array(name), Array(tensor.shape), tensor.indptr, tensor.indices, tensor.values}) {
      put_array(spill_, array);
    }
  }
}

bool BatchSpool::pop(Batch& batch) {
  if (read_offset_ == spill_.size_bytes()) return false;
  batch.fields.clear();
  const Array layouts = take_array(spill_, read_offset_);
  for (const std::uint8_t layout : layouts.as<std::uint8_t>()) {
    std::array<Array, 5> arrays;
    for (Array& array : arrays) array = take_array(spill_, read_offset_);
    const auto& [name, shape, indptr, indices, values] = arrays;
    const auto sizes = shape.as<std::int64_t>();
    batch.fields.emplace_back(
        std::string(data_of<char>(name), name.size()),
        Tensor{static_cast<Layout>(layout), {sizes.begin(), sizes.end()}, indptr, indices, values});
  }
  return true;
}

}  // namespace spmap::detail
