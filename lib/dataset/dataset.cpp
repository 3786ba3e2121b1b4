#include "spmap/dataset.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "dataset/manifest.hpp"
#include "dataset/view.hpp"
#include "read/check_file.hpp"

namespace spmap {
namespace detail {
namespace {

/// Adds the damage of one file, which holds samples `first` to `last`.
template <class Open>
void check_opened(const Open& open_file, std::int64_t first, std::int64_t last,
                  CheckProgress& progress, CheckReport& report) {
  std::unique_ptr<FileReader> file;
  try {
    file = open_file().afresh();
  } catch (const Error& error) {
    const std::string lost =
        first == last ? "" : fmt::format(" (samples {} to {})", first, last - 1);
    report.damage.push_back({"", first, last, error.what() + lost});
    return;
  }
  std::ranges::move(check_file(*file, first, progress), std::back_inserter(report.damage));
}

void add_leftovers(const Origin& origin, CheckReport& report) {
  // What was appended since the dataset was opened is not left over.
  const auto current = open_manifest(origin.directory, origin.name, {.map = false});
  std::ranges::move(find_leftovers(origin.directory, (current ? current : origin.head)->metadata()),
                    std::back_inserter(report.leftovers));
}

}  // namespace
}  // namespace detail

Dataset::Dataset(std::shared_ptr<const detail::View> view) : view_(std::move(view)) {}

std::int64_t Dataset::size() const noexcept { return view_->rows.size(); }
bool Dataset::has_sample_axis() const noexcept { return view_->set->contents().has_sample_axis; }
std::string Dataset::digest() const { return view_->set->contents().digest.hex(); }

const std::string& Dataset::attributes() const noexcept {
  return view_->set->contents().attributes;
}

std::uint64_t Dataset::format_version() const noexcept {
  return view_->set->contents().origins.front()->head->header().version;
}

std::vector<Field> Dataset::fields() const {
  std::vector<Field> all;
  for (std::size_t i = 0; i < view_->fields.size(); ++i) all.push_back(Field(view_, i));
  return all;
}

Schema Dataset::schema() const {
  Schema all;
  for (const detail::ViewField& field : view_->fields) all.push_back(field.schema);
  return all;
}

bool Dataset::contains(std::string_view field) const noexcept {
  return std::ranges::any_of(view_->fields, [field](const detail::ViewField& known) {
    return known.schema.name == field;
  });
}

Field Dataset::operator[](std::string_view field) const {
  return {view_, view_->position_of(field)};
}

std::vector<ShardInfo> Dataset::shards() const {
  std::vector<ShardInfo> all;
  for (const auto& shard : view_->set->contents().shards) all.push_back(shard->info());
  return all;
}

void Dataset::gather(Rows rows, Batch& out) const {
  view_->check_rows(rows);
  const detail::LocatedRows located(*view_, rows);
  out.fields.resize(view_->fields.size());
  for (std::size_t i = 0; i < out.fields.size(); ++i) {
    out.fields[i].first = view_->fields[i].schema.name;
    located.gather(view_->fields[i], {}, out.fields[i].second);
  }
}

Batch Dataset::gather(Rows rows) const {
  Batch out;
  gather(rows, out);
  return out;
}

CheckReport Dataset::check() const {
  const detail::ShardSet& set = *view_->set;
  const auto& shards = set.contents().shards;
  CheckReport report;
  detail::CheckProgress progress;
  for (const auto& shard : shards) progress.total_bytes += shard->info().size_bytes;
  for (const auto& origin : set.contents().origins) {
    if (origin->directory.empty()) continue;
    const std::size_t known = report.damage.size();
    detail::check_opened(
        [&]() -> auto& { return *origin->head; }, 0, 0, progress, report);
    if (report.damage.size() == known) detail::add_leftovers(*origin, report);
  }
  for (std::size_t i = 0; i < shards.size(); ++i) {
    detail::check_opened(
        [&]() -> auto& { return shards[i]->reader(); }, set.first_sample_of(i),
        set.first_sample_of(i + 1), progress, report);
  }
  return report;
}

void Dataset::verify() const {
  constexpr std::size_t kMostShown = 10;
  const std::vector<Damage> damage = check().damage;
  if (damage.empty()) return;
  std::string message;
  for (std::size_t i = 0; i < std::min(damage.size(), kMostShown); ++i) {
    message.append(i == 0 ? "" : "\n").append(damage[i].message);
  }
  if (damage.size() > kMostShown)
    message += fmt::format("\nand {} more", damage.size() - kMostShown);
  throw Error(ErrorCode::corrupt, message);
}

}  // namespace spmap
