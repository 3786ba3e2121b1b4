#include "convert/text/id_numbering.hpp"

#include "core/fail.hpp"

namespace spmap::detail {

void IdNumbering::start_from(const std::vector<std::string>& names, bool is_closed) {
  for (const std::string& name : names) {
    positions_.try_emplace(keep(name), std::ssize(names_));
    names_.push_back(name);
  }
  is_closed_ = is_closed;
}

Id IdNumbering::keep(std::string_view text) {
  if (text.size() > Id::kShortBytes) return Id::in_chunk(spellings_.emplace_back(text));
  char padded[sizeof(std::uint64_t)]{};
  return {Id::in_chunk({padded, text.copy(padded, text.size())}).key, {}};
}

// An id may be spelled in several ways, such as with and without quotes. All lead to one position.
std::int64_t IdNumbering::add(std::string_view cell) {
  std::string name = decoder_.name_in(cell);
  if (name.empty()) fail(ErrorCode::format, "an id is empty");
  const auto [entry, is_new] = positions_.try_emplace(keep(name), std::ssize(names_));
  if (is_new && is_closed_) {
    fail(ErrorCode::format, "the id {} is not among the {} columns of the earlier data",
         in_quotes(name), names_.size());
  }
  const std::int64_t position = entry->second;
  if (name != cell) positions_.try_emplace(keep(cell), position);
  if (is_new) names_.push_back(std::move(name));
  return position;
}

}  // namespace spmap::detail
