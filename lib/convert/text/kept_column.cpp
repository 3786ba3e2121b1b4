#include "convert/text/kept_column.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "convert/limits.hpp"
#include "core/fail.hpp"
#include "core/values.hpp"

namespace spmap::detail {

void CellKinds::add(std::string_view cell, DecimalMark mark) {
  if (has_words_) return;
  const std::string_view text = trimmed(unquoted(cell));
  const bool has_sign = text.starts_with('-') || text.starts_with('+');
  const std::string_view digits = text.substr(has_sign ? 1 : 0);
  has_codes_ |= digits.size() > 1 && digits[0] == '0' && is_digit(digits[1]);
  if (!digits.empty() && std::ranges::all_of(digits, is_digit)) {
    const WholeNumber number =
        to_whole_number(text, mark).value_or(WholeNumber{.overflowed = true});
    has_integers_ = true;
    has_long_integers_ |= number.magnitude > std::uint64_t{1}
                                                 << std::numeric_limits<double>::digits;
    has_codes_ |= number.overflowed ||
                  std::cmp_greater(number.magnitude, std::numeric_limits<std::int64_t>::max());
  } else if (const auto number = to_float<double>(text, mark)) {
    has_fractions_ = true;
    has_codes_ |= number->overflowed;
  } else if (const auto meaning = number_for_word(text); text.empty() || meaning == "nan") {
    has_gaps_ = true;
  } else {
    (meaning ? has_truth_values_ : has_words_) = true;
  }
}

void CellKinds::add_stored(const Field& field) {
  has_words_ |= !field.category_names().empty() || field.schema().content == Content::utf8;
  has_gaps_ |= is_float(field.dtype());
}

bool CellKinds::needs_text() const noexcept {
  return has_words_ || has_codes_ || (has_long_integers_ && (has_fractions_ || has_gaps_)) ||
         (has_truth_values_ && (has_integers_ || has_fractions_));
}

DType CellKinds::dtype() const noexcept {
  if (needs_text()) return DType::int32;
  if (has_fractions_ || has_gaps_ || (!has_integers_ && !has_truth_values_)) return DType::float64;
  return has_integers_ ? DType::int64 : DType::boolean;
}

std::optional<Dataset> kept_before(const ImportJob& job) {
  if (job.earlier == nullptr || job.earlier->fields().empty()) return std::nullopt;
  if (!job.options.transpose) return *job.earlier;
  return job.earlier->fields()[tensor_position(job.earlier->schema())].column_data();
}

void WordCodes::start_from(const ImportJob& job) {
  if (job.earlier == nullptr || !job.earlier->contains(field_)) return;
  names_ = (*job.earlier)[field_].category_names();
  for (std::size_t i = 0; i < names_.size(); ++i) codes_.try_emplace(names_[i], i);
  tell(job.sink);
}

std::int32_t WordCodes::code_of(std::string_view cell, NameDecoder& decoder) {
  if (unquoted(cell).empty()) return -1;
  const auto [entry, is_new] =
      codes_.try_emplace(decoder.name_in(cell), static_cast<std::int32_t>(names_.size()));
  if (is_new) names_.push_back(entry->first);
  if (names_.size() <= kMaxCategories) return entry->second;
  if (field_ == kLabelField) {
    fail(ErrorCode::format, "the labels are past the limit of {} categories", kMaxCategories);
  }
  fail(ErrorCode::format,
       "the words of {} are past the limit of {} categories; if they name the samples, give the "
       "column to --id-column, or else to --drop-columns",
       in_quotes(field_), kMaxCategories);
}

void WordCodes::tell(ImportSink& sink) {
  if (std::exchange(told_, names_.size()) != names_.size()) sink.set_category_names(field_, names_);
}

KeptColumn::KeptColumn(const std::string& name, const CellKinds& kinds, DecimalMark mark)
    : schema_{name, FieldKind::dense, kinds.dtype()},
      is_text_(kinds.needs_text()),
      parser_(kinds.dtype() == DType::float64 ? DType::float64 : DType::int64, mark),
      words_(name) {}

void KeptColumn::add(std::string_view cell, NameDecoder& decoder) {
  if (is_text_) return integers_.push_back(words_.code_of(cell, decoder));
  const std::string_view text = trimmed(unquoted(cell));
  std::byte* const value = schema_.dtype == DType::float64
                               ? reinterpret_cast<std::byte*>(&floats_.emplace_back())
                               : reinterpret_cast<std::byte*>(&integers_.emplace_back());
  parser_.parse(text.empty() ? "nan" : text, value);
}

Tensor KeptColumn::take() {
  const Array values = schema_.dtype == DType::float64
                           ? Array(std::exchange(floats_, {}))
                           : cast(std::exchange(integers_, {}), schema_.dtype);
  return Tensor::dense({std::ssize(values)}, values);
}

void KeptColumn::move_into(Batch& batch, ImportSink& sink) {
  words_.tell(sink);
  batch.fields.emplace_back(schema_.name, take());
}

}  // namespace spmap::detail
