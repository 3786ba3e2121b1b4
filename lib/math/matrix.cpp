// A sum over the samples must round alike for any number of threads. So the samples are cut into
// stripes by the size of the data alone. One thread sums a whole stripe, and the stripes' sums are
// merged in order. Where sums are too large to have several, the threads share out the columns.

#include "math/matrix.hpp"

#include <bit>
#include <cstring>

#include "core/fail.hpp"
#include "core/schema.hpp"
#include "core/system_limits.hpp"
#include "core/threads.hpp"
#include "dataset/prefetcher.hpp"
#include "dataset/scan.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// Less than this is taken to fit, since asking the system takes longer than a small product.
constexpr double kSurelyAvailableBytes = 16 << 20;
/// The most that the sums of the stripes under way may take together.
constexpr double kStripeSumsBytes = 256 << 20;
/// Chunks of this size are still in the core's own cache when they have been decoded.
constexpr std::size_t kCachedChunkBytes = 256 << 10;

double size_bytes_of(const ColumnSums& sums, std::int64_t columns) {
  return static_cast<double>(columns) * static_cast<double>(sums.numbers_per_column) *
         static_cast<double>(size_of(sums.dtype));
}

/// Converted values reuse the memory of `buffer`.
MatrixChunk chunk_of(std::int64_t first_sample, const Batch& batch, DType dtype, Array& buffer) {
  MatrixChunk chunk{first_sample, batch.fields[0].second};
  if (chunk.tensor.dtype() == dtype) return chunk;
  cast_into(chunk.tensor.values, dtype, buffer);
  chunk.tensor.values = buffer;
  return chunk;
}

void add_sums(const Array& more, Array& total) {
  const auto add_as = [&]<class Number>(Number) {
    auto* const out = mutable_data_of<Number>(total);
    std::transform(out, out + total.size_bytes() / sizeof(Number), data_of<Number>(more), out,
                   std::plus());
  };
  return total.dtype() == DType::uint64 ? add_as(std::uint64_t{}) : add_as(double{});
}

/// The bounds of `parts` ranges of columns that hold about as many of the entries each.
std::vector<std::int64_t> even_column_bounds(const Tensor& tensor, std::size_t parts) {
  constexpr std::size_t kProbesPerPart = 64;
  const std::int64_t width = tensor.shape[1];
  std::vector<std::int64_t> probes(parts * kProbesPerPart);
  for (std::size_t i = 0; i < probes.size(); ++i) {
    // Steps of the golden ratio do not keep hitting the same place in rows of equal length.
    const auto entry = static_cast<std::int64_t>(
        static_cast<__uint128_t>(i * 0x9E3779B97F4A7C15ULL) * tensor.values.size() >> 64U);
    probes[i] = tensor.layout == Layout::dense ? entry % width : integer_at(tensor.indices, entry);
  }
  std::ranges::sort(probes);
  std::vector<std::int64_t> bounds{0};
  for (std::size_t part = 1; part < parts; ++part) bounds.push_back(probes[part * kProbesPerPart]);
  bounds.push_back(width);
  return bounds;
}

}  // namespace

Array converted(const Array& values, DType dtype) {
  if (values.dtype() == dtype) return values;
  Array out;
  if (values.dtype() == DType::complex128 && dtype == DType::complex64) {
    // Part by part, since a cast gives up on a complex number whose real part overflows.
    cast_into(Array::borrow(DType::float64, values.data(), 2 * values.size()), DType::float32, out);
    return Array::borrow_writable(dtype, out.mutable_data(), values.size(),
                                  std::make_shared<Array>(out));
  }
  cast_into(values, dtype, out);
  return out;
}

Matrix::Matrix(const Field& field, std::string_view need)
    : data_(only_field(ViewAccess::view(field), ViewAccess::field(field))),
      shape_(field.shape()),
      place_(ViewAccess::view(field).place(ViewAccess::field(field))) {
  if (field.kind() == FieldKind::ragged) {
    fail(ErrorCode::wrong_type, place_, "{} a sparse or dense field, but this one is ragged", need);
  }
  if (shape_.size() != 2) {
    fail(ErrorCode::invalid_argument, place_, "{} two axes, but the shape is {}{}", need,
         shape_text(shape_), data_.has_sample_axis() ? "; reshape the field first" : "");
  }
}

void Matrix::require_memory(std::int64_t rows, double row_bytes) const {
  const double size_bytes = static_cast<double>(rows) * row_bytes;
  if (size_bytes <= kSurelyAvailableBytes) return;
  const std::uint64_t known_bytes = available_memory_bytes();
  if (size_bytes <= (known_bytes != 0 ? static_cast<double>(known_bytes) : 0x1p47)) return;
  const std::string cause =
      fmt::format("a result of {} rows needs {:.1f} GiB, which is more than the available memory",
                  rows, size_bytes / 0x1p30);
  throw OutOfMemory(Error(ErrorCode::io, place_, cause).what());
}

ScanOptions Matrix::scan_options(const PassOptions& options) const {
  const Prefetcher pages(data_);
  const auto fits = [&] {
    return static_cast<double>(pages.size_bytes()) <= kSurelyAvailableBytes ||
           pages.fits_in_memory();
  };
  return {.chunk_bytes = kCachedChunkBytes,
          .threads = options.threads,
          .keep_mapped = options.repeats && fits(),
          .activity = std::string(options.activity)};
}

std::int64_t Matrix::count_stripes(const PassOptions& options, double least_bytes) const {
  // Long enough that its scan unmaps what it has read, and short enough for Ctrl-C to wait for.
  constexpr double kStripeBytes = 24 << 20;
  const double stripe_bytes =
      std::max(kStripeBytes / static_cast<double>(options.uses_per_entry), least_bytes);
  const double share = static_cast<double>(mean_plain_sample_bytes(data_)) / stripe_bytes;
  const double stripes = static_cast<double>(samples()) * std::min(share, 1.0);
  // A power of two leaves no core idle at the end on most machines.
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(stripes)));
}

void Matrix::scan_stripes(const Stripes& stripes, const PassOptions& options) const {
  const auto start_of = [&](std::int64_t stripe) {
    return stripe * (samples() / stripes.count) + std::min(stripe, samples() % stripes.count);
  };
  ScanOptions scanning = scan_options(options);
  scanning.threads = 1;
  const Prefetcher prefetcher(data_);
  const auto whole_read = prefetcher.expect_whole_read();
  const auto scan_stripe = [&](std::int64_t stripe) {
    // The caller's thread takes stripes too, and their scans would report each as the whole work.
    const ProgressScope silence([](const Progress& /*of_stripe*/) {});
    const ChunkWork work = stripes.begin(stripe);
    Array buffer;
    const auto work_on = [&](std::int64_t first, const Batch& batch) {
      work(chunk_of(start_of(stripe) + first, batch, options.dtype, buffer));
    };
    scan(data_.slice(start_of(stripe), start_of(stripe + 1)), work_on, scanning);
  };
  // A silenced thread that waits for a store would not heed Ctrl-C.
  OrderedTasks tasks(thread_count(options.threads), scan_stripe, !prefetcher.is_remote());
  for (std::int64_t stripe = 0; stripe < stripes.count; ++stripe) {
    tasks.add(std::min(stripes.count, stripe + stripes.most_under_way) - tasks.added());
    tasks.finish_next();
    if (stripes.finish) stripes.finish(stripe);
    report_samples(options.activity, start_of(stripe + 1), samples());
  }
}

void Matrix::for_each_chunk(const ChunkWork& work, const PassOptions& options) const {
  // In a stripe, the buffers stay in one core's cache. One scan is better at keeping a disk busy.
  const std::int64_t stripes = count_stripes(options, kCachedChunkBytes);
  const std::int64_t under_way = 2 * std::int64_t{thread_count(options.threads)};
  if (stripes >= 2 * under_way && !Prefetcher(data_).is_uncached()) {
    return scan_stripes({stripes, under_way, [&](auto /*stripe*/) { return work; }, {}}, options);
  }
  ScanOptions scanning = scan_options(options);
  scanning.chunk_bytes /= std::clamp<std::int64_t>(options.uses_per_entry / 16, 1, 64);
  const auto work_on = [&](std::int64_t first, const Batch& batch) {
    Array buffer;
    work(chunk_of(first, batch, options.dtype, buffer));
    return nullptr;
  };
  parallel_scan(data_, work_on, scanning);
}

Array Matrix::sum_columns(const ColumnSums& sums, const PassOptions& options) const {
  // With this much, clearing and merging a stripe's sums costs little beside its entries.
  constexpr double kStripeBytesPerColumn = 128;
  const double sums_bytes = size_bytes_of(sums, columns());
  if (sums_bytes == 0) return zeros(sums);
  const std::int64_t stripes =
      count_stripes(options, kStripeBytesPerColumn * static_cast<double>(columns()));
  if (stripes < 2 || sums_bytes > kStripeSumsBytes / 4) return sum_in_order(sums, options);

  Array total = zeros(sums);
  std::vector<Array> slots(static_cast<std::size_t>(
      std::min(2.0 * thread_count(options.threads), kStripeSumsBytes / sums_bytes)));
  const auto slot_of = [&slots](std::int64_t stripe) -> Array& {
    return slots[static_cast<std::size_t>(stripe) % slots.size()];
  };
  const auto begin = [&](std::int64_t stripe) -> ChunkWork {
    slot_of(stripe) = zeros(sums);
    return [&, stripe](const MatrixChunk& chunk) { sums.add(chunk, slot_of(stripe)); };
  };
  const auto merge = [&](std::int64_t stripe) {
    add_sums(std::exchange(slot_of(stripe), {}), total);
  };
  scan_stripes({stripes, std::ssize(slots), begin, merge}, options);
  return total;
}

Array Matrix::zeros(const ColumnSums& sums) const {
  Array zeros =
      Array::allocate(sums.dtype, static_cast<std::size_t>(columns() * sums.numbers_per_column));
  std::memset(zeros.mutable_data(), 0, zeros.size_bytes());
  return zeros;
}

Array Matrix::sum_in_order(const ColumnSums& sums, const PassOptions& options) const {
  constexpr double kLeastUsesOfPart = 1 << 16;
  const int threads = thread_count(options.threads);
  Array total = zeros(sums);
  // Each column gets its samples in order, whichever part it falls into.
  const auto add = [&](const MatrixChunk& chunk) {
    const auto entries = static_cast<double>(chunk.tensor.values.size());
    const auto parts = static_cast<std::size_t>(std::min<double>(
        entries * static_cast<double>(options.uses_per_entry) / kLeastUsesOfPart, threads));
    if (parts <= 1) return sums.add(chunk, total);
    const std::vector<std::int64_t> bounds = even_column_bounds(chunk.tensor, parts);
    parallel_for(parts, threads, [&](std::size_t part) {
      sums.add({chunk.first_sample, chunk.tensor, bounds[part], bounds[part + 1]}, total);
    });
  };
  const auto add_in_turn = [&](std::int64_t first, const Batch& batch) {
    Array buffer;
    return [&add, chunk = chunk_of(first, batch, options.dtype, buffer)] { add(chunk); };
  };
  ScanOptions scanning = scan_options(options);
  // Sums that outgrow the caches are slow to add to, so even one use of an entry is worth sharing.
  if (total.size_bytes() > kStripeSumsBytes / 4) scanning.chunk_bytes = 4 << 20;
  parallel_scan(data_, add_in_turn, scanning);
  return total;
}

}  // namespace spmap::detail
