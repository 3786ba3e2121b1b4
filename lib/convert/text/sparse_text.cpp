#include "convert/text/sparse_text.hpp"

#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "convert/text/cells.hpp"
#include "convert/text/numbers.hpp"
#include "core/fail.hpp"

namespace spmap::detail {

IndexBase prescribed_base(const ImportJob& job, int rule, std::string_view source) {
  if (!job.options.index_base) {
    job.sink.note_assumed(fmt::format("indices start at {}, as {} says", rule, source));
  }
  return {.base = job.options.index_base.value_or(rule), .rule = rule};
}

IndexBase BaseGuess::current(const ImportJob& job) {
  if (job.options.index_base) return {*job.options.index_base};
  if (const std::optional<int> base = job.earlier_index_base) {
    job.sink.note_assumed(fmt::format("indices start at {}, as in the earlier data", *base));
    return {*base};
  }
  is_used_ = true;
  return has_zero_ ? IndexBase{0} : IndexBase{1, true};
}

void BaseGuess::found_zero(ImportSink& sink) {
  if (fault_from_zero_) throw Error(*fault_from_zero_);
  has_zero_ = true;
  sink.start_indices_at_zero();
}

void BaseGuess::end_input(const ImportJob& job) const {
  if (!is_used_ || !job.later_inputs.empty()) return;
  job.sink.note_assumed(has_zero_ ? "indices start at 0, because an index 0 occurs"
                                  : "indices start at 1, because no index 0 occurs");
}

IndexRule::IndexRule(IndexBase base, std::int64_t size, std::string what, std::string_view source)
    : range_{static_cast<std::uint64_t>(base.base),
             static_cast<std::uint64_t>(size == kAnySize ? std::numeric_limits<std::int64_t>::max()
                                                         : size)},
      is_guess_(base.is_guess),
      what_(std::move(what)),
      source_(size == kAnySize ? "the limit" : source) {}

void IndexRule::set_base(IndexBase base) {
  range_.base = static_cast<std::uint64_t>(base.base);
  is_guess_ = base.is_guess;
}

std::int64_t IndexRule::parse(std::string_view cell) const {
  if (unquoted(cell).ends_with(",000")) {
    fail(ErrorCode::format, "the {} {} may have a separator of thousands", what_, in_quotes(cell));
  }
  const auto written = static_cast<std::uint64_t>(parse_count(cell, what_, DecimalMark::either));
  std::int64_t index = 0;
  if (range_.accepts(written, index)) return index;
  if (written >= range_.base) {
    fail(ErrorCode::format, "the {} {} is out of range: {} is {}, and indices start at {}", what_,
         written, source_, range_.size, range_.base);
  }
  if (is_guess_) return kZeroAgainstGuess;
  fail(ErrorCode::format, "the {} is 0, but indices start at 1; if not, give --index-base 0",
       what_);
}

std::string_view filled(std::string_view cell, EmptyCells empty) {
  if (!unquoted(cell).empty()) return cell;
  if (empty == EmptyCells::error) {
    fail(ErrorCode::format,
         "the value is missing; an empty cell could mean 0 or nan, so give --empty zero or --empty "
         "nan");
  }
  return empty == EmptyCells::zero ? "0" : "nan";
}

std::int64_t wanted_sample_size(const ConvertOptions& options) {
  if (!options.shape || (!options.shape->empty() && options.shape->front() == kAnySize)) {
    return kAnySize;
  }
  return std::accumulate(options.shape->begin(), options.shape->end(), std::int64_t{1},
                         std::multiplies());
}

std::string_view source_of_wanted_shape(const ConvertOptions& options) {
  if (!options.like.empty()) return "the size from --like";
  return options.append ? "the size in the dataset" : "the size from --shape";
}

}  // namespace spmap::detail
