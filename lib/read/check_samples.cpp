// Samples are checked by gathering them, so what passes here is what a reader can read.

#include <algorithm>
#include <atomic>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/threads.hpp"
#include "read/check_file.hpp"
#include "read/gather.hpp"
#include "read/staging.hpp"
#include "spmap/progress.hpp"

namespace spmap::detail {
namespace {

/// Neighbouring samples that cannot be read, and the cause for the first of them.
struct LostSamples {
  std::int64_t first;
  std::int64_t last;
  std::string cause;
};

void add_lost(std::vector<LostSamples>& all, LostSamples lost) {
  if (!all.empty() && all.back().last == lost.first) {
    all.back().last = lost.last;
  } else {
    all.push_back(std::move(lost));
  }
}

class SampleScan {
 public:
  explicit SampleScan(const FieldReader& field) : field_(field) {}

  /// Halves a range that fails until the samples at fault are found.
  void scan(std::int64_t first, std::int64_t last, std::vector<LostSamples>& lost) {
    std::vector<std::pair<std::int64_t, std::int64_t>> ranges = {{first, last}};
    while (!ranges.empty()) {
      const auto [begin, end] = ranges.back();
      ranges.pop_back();
      try {
        values_ += read(begin, end);
      } catch (const Error& error) {
        if (end - begin == 1) {
          add_lost(lost, {begin, end, cause_of(error, begin)});
          continue;
        }
        const std::int64_t step = end - begin <= 16 ? 1 : (end - begin + 1) / 2;
        for (std::int64_t cut = end; cut > begin; cut -= step) {
          ranges.emplace_back(std::max(begin, cut - step), cut);
        }
      }
    }
  }

  /// What is wrong with the field as a whole, once every sample has passed; or empty.
  std::string check_totals(std::int64_t samples) const {
    try {
      Staging staging;
      const Extent all = field_.extent_of(0, samples, staging);
      if (field_.pointers != nullptr && (all.first != 0 || all.size != field_.pointer_end)) {
        return fmt::format("the row pointers run from {} to {}; expected 0 to {}", all.first,
                           all.first + all.size, field_.pointer_end);
      }
    } catch (const Error& error) {
      return error.what();
    }
    if (values_ == field_.info->entries) return {};
    return fmt::format("it has {} entries, but the metadata gives {}", values_.load(),
                       field_.info->entries);
  }

 private:
  std::int64_t read(std::int64_t first, std::int64_t last) const {
    const FieldSchema& schema = field_.info->schema;
    std::vector<SampleRef> samples;
    for (std::int64_t row = first; row < last; ++row) samples.push_back({&field_, row});
    Tensor tensor;
    gather_samples(samples, schema, field_.info->index_dtype, {first}, tensor);
    if (schema.kind == FieldKind::sparse && !is_canonical(tensor)) {
      fail(ErrorCode::corrupt, "the indices are not ascending and unique");
    }
    if (schema.content == Content::utf8) check_utf8(tensor, {first});
    return std::ssize(tensor.values);
  }

  /// The message without the place, which the report gives for a whole range.
  std::string cause_of(const Error& error, std::int64_t sample) const {
    std::string_view message = error.what();
    for (const std::string& prefix : {field_.place() + ": ", fmt::format("sample {}: ", sample)}) {
      if (message.starts_with(prefix)) message.remove_prefix(prefix.size());
    }
    return std::string(message);
  }

  const FieldReader& field_;
  std::atomic<std::int64_t> values_ = 0;
};

}  // namespace

std::int64_t samples_per_scan(std::int64_t samples, std::int64_t values, DType dtype) {
  const std::int64_t values_per_scan = (1 << 20) / static_cast<std::int64_t>(size_of(dtype) + 4);
  const std::int64_t mean_values = values / std::max<std::int64_t>(samples, 1);
  return std::clamp<std::int64_t>(values_per_scan / std::max<std::int64_t>(mean_values, 1), 1,
                                  1 << 14);
}

std::vector<Damage> check_samples(const FileReader& file, const FieldInfo& field,
                                  std::int64_t first_sample, CheckProgress& progress) {
  const std::int64_t samples = file.metadata().samples;
  const FieldReader& reader = file.field(field.schema.name);
  if (reader.pointers == nullptr && field.entries == 0) return {};
  const std::int64_t step = samples_per_scan(samples, field.entries, field.schema.dtype);
  std::vector<std::vector<LostSamples>> found(
      static_cast<std::size_t>((samples + step - 1) / step));
  const std::uint64_t size_bytes = file.metadata().share_of(field).size_bytes;
  SampleScan scan(reader);
  parallel_for(found.size(), thread_count(0), [&](std::size_t part) {
    const std::int64_t first = static_cast<std::int64_t>(part) * step;
    scan.scan(first, std::min(first + step, samples), found[part]);
    ProgressScope::report({"verifying", progress.done_bytes + size_bytes / found.size() * part,
                           progress.total_bytes});
  });
  progress.done_bytes += size_bytes;

  std::vector<LostSamples> lost;
  for (std::vector<LostSamples>& part : found) {
    for (LostSamples& range : part) add_lost(lost, std::move(range));
  }
  std::vector<Damage> damage;
  for (const LostSamples& range : lost) {
    const std::int64_t first = first_sample + range.first;
    const std::int64_t last = first_sample + range.last;
    const std::string which = last - first == 1 ? fmt::format("sample {}", first)
                                                : fmt::format("samples {} to {}", first, last - 1);
    damage.push_back({field.schema.name, first, last,
                      fmt::format("{}: {}: {}", reader.place(), which, range.cause)});
  }
  if (const std::string fault = lost.empty() ? scan.check_totals(samples) : ""; !fault.empty()) {
    damage.push_back(
        {field.schema.name, first_sample, first_sample, reader.place() + ": " + fault});
  }
  return damage;
}

}  // namespace spmap::detail
