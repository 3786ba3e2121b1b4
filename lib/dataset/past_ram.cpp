// Deciding that a view is too large for the page cache, and opening its files again without it.

#include <algorithm>
#include <map>
#include <set>

#include "dataset/view.hpp"
#include "io/system_calls.hpp"

namespace spmap::detail {
namespace {

/// A concatenation may repeat a file, and a view a field. Either takes its memory only once.
double distinct_bytes(const View& view) {
  std::set<std::pair<const Shard*, std::string_view>> counted;
  double bytes = 0;
  for (const ViewField& field : view.fields) {
    for (const FieldPart& part : field.parts) {
      if (!part.set) continue;
      double all_file_bytes = 0;
      double new_file_bytes = 0;
      for (const auto& shard : part.set->contents().shards) {
        const auto file_bytes = static_cast<double>(shard->info().size_bytes);
        all_file_bytes += file_bytes;
        const bool is_new = counted.emplace(shard.get(), part.stored().info.schema.name).second;
        new_file_bytes += is_new ? file_bytes : 0;
      }
      bytes += static_cast<double>(part.stored().size_bytes) * new_file_bytes /
               std::max(all_file_bytes, 1.0);
    }
  }
  return bytes;
}

bool fits_in_available_memory(const Dataset& data) {
  const View& view = ViewAccess::view(data);
  const auto available_bytes = static_cast<double>(system_calls().recent_available_memory_bytes());
  const auto stored_samples = static_cast<double>(std::max<std::int64_t>(view.set->samples(), 1));
  const double share = std::min(1.0, static_cast<double>(view.rows.size()) / stored_samples);
  return available_bytes == 0 ||
         share * static_cast<double>(Prefetcher(data).size_bytes()) <= available_bytes ||
         distinct_bytes(view) <= available_bytes;
}

}  // namespace

std::optional<Dataset> reopen_direct_if_past_ram(const Dataset& data) {
  if (fits_in_available_memory(data)) return std::nullopt;
  View view = ViewAccess::view(data);
  std::map<const Shard*, std::shared_ptr<const Shard>> shards;
  std::map<const ShardSet*, std::shared_ptr<const ShardSet>> sets;
  const Shard* first = nullptr;
  for (const auto& set : view.sets()) {
    ShardSet::Contents contents = set->contents();
    for (std::shared_ptr<const Shard>& shard : contents.shards) {
      const auto [place, is_new] = shards.try_emplace(shard.get(), shard);
      if (is_new && shard->has_automatic_io()) {
        place->second = std::make_shared<const Shard>(shard);
        if (first == nullptr) first = place->second.get();
      }
      shard = place->second;
    }
    sets[set.get()] = std::make_shared<const ShardSet>(std::move(contents));
  }
  try {
    // The others are opened when they are read, and most likely lie on the same file system.
    if (first == nullptr || !first->reader().source().is_uncached()) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // The batch that needs this shard reports it.
  }
  view.set = sets[view.set.get()];
  for (ViewField& field : view.fields) {
    for (FieldPart& part : field.parts) part.set = sets[part.set.get()];
  }
  return ViewAccess::dataset(std::move(view));
}

}  // namespace spmap::detail
