#include "loader/batch_source.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "dataset/prefetcher.hpp"

namespace spmap::detail {
namespace {

constexpr std::uint64_t kDefaultRunBytes = 1 << 20;
constexpr std::int64_t kMaxLoaderThreads = 1024;
constexpr std::int64_t kMaxQueueSize = 1 << 16;

void require_at_least(const char* option, std::int64_t value, std::int64_t least) {
  if (value < least) {
    fail(ErrorCode::invalid_argument, "{} must be at least {}, not {}", option, least, value);
  }
}

void require_up_to(const char* option, std::int64_t value, std::int64_t most) {
  if (value < 0 || value > most) {
    fail(ErrorCode::invalid_argument, "{} must be from 0 to {}, not {}", option, most, value);
  }
}

LoaderOptions settled_options(const Dataset& data, LoaderOptions options) {
  require_at_least("batch_size", options.batch_size, 1);
  require_at_least("world_size", options.world_size, 1);
  require_up_to("rank", options.rank, options.world_size - 1);
  require_up_to("threads", options.threads, kMaxLoaderThreads);
  require_up_to("queue_size", options.queue_size, kMaxQueueSize);
  require_at_least("run_samples", options.run_samples, 0);
  require_at_least("window_runs", options.window_runs, 1);
  if (!data.has_sample_axis()) {
    fail(ErrorCode::invalid_argument,
         "a lone rank-1 tensor has no samples to make batches of; load it whole instead");
  }
  if (!options.sample_numbers.empty() && data.contains(options.sample_numbers)) {
    fail(ErrorCode::invalid_argument, "sample_numbers needs a new name, but there is a field {}",
         in_quotes(options.sample_numbers));
  }
  if (options.shuffle == Shuffle::blocks && options.run_samples == 0) {
    options.run_samples = static_cast<std::int64_t>(
        std::max<std::uint64_t>(1, kDefaultRunBytes / mean_plain_sample_bytes(data)));
  }
  return options;
}

void write_sample_numbers(Rows rows, Tensor& out) {
  out.layout = Layout::dense;
  out.shape = {std::ssize(rows)};
  out.indptr = {};
  out.indices = {};
  out.values.reallocate(DType::int64, rows.size());
  std::ranges::copy(rows, out.values.as_mutable<std::int64_t>().begin());
}

}  // namespace

BatchSource::BatchSource(const Dataset& data, LoaderOptions options)
    : data_(data),
      options_(settled_options(data, std::move(options))),
      read_ahead_(page_cache_of(data), options_) {
  // An empty batch shows an unknown field or an impossible format now, not at the first step.
  for (const auto& [name, format] : options_.formats) data[name].gather({}, format);
  for (const Field& field : data.fields()) {
    const auto format = options_.formats.find(field.name());
    fields_.emplace_back(field, format == options_.formats.end() ? TensorFormat{} : format->second);
  }
}

void BatchSource::make(const EpochOrder& order, std::int64_t step, Batch& batch) const {
  std::vector<std::int64_t> rows;
  order.rows_at(step, rows);
  read_ahead_.before(order, step);
  gather(rows, batch);
  read_ahead_.after(order, step);
}

void BatchSource::gather(Rows rows, Batch& batch) const {
  const bool numbered = !options_.sample_numbers.empty();
  batch.fields.resize(fields_.size() + (numbered ? 1 : 0));
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    const auto& [field, format] = fields_[i];
    batch.fields[i].first = field.name();
    field.gather(rows, batch.fields[i].second, format);
  }
  if (numbered) {
    batch.fields.back().first = options_.sample_numbers;
    write_sample_numbers(rows, batch.fields.back().second);
  }
}

}  // namespace spmap::detail
