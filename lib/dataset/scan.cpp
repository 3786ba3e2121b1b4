#include "spmap/scan.hpp"

#include "dataset/scan.hpp"
#include "spmap/progress.hpp"

namespace spmap {

void parallel_scan(const Dataset& data, const ChunkWorker& work, const ScanOptions& options) {
  const detail::View& view = detail::ViewAccess::view(data);
  std::int64_t step = 1 << 14;
  for (const auto& field : view.fields) step = std::min(step, samples_per_chunk(view, field));
  for (std::int64_t first = 0; first < data.size(); first += step) {
    const auto rows = detail::row_range(first, std::min(first + step, data.size()));
    Batch batch;
    for (const auto& field : view.fields) {
      const auto format = options.formats.find(field.schema.name);
      batch.fields.emplace_back(field.schema.name, Tensor());
      detail::LocatedRows(view, rows)
          .gather(field, format == options.formats.end() ? TensorFormat{} : format->second,
                  batch.fields.back().second);
    }
    if (const auto finish = work(first, batch)) finish();
    ProgressScope::report({options.activity, static_cast<std::uint64_t>(first),
                           static_cast<std::uint64_t>(data.size())});
  }
}

void scan(const Dataset& data, const ChunkVisitor& visit, const ScanOptions& options) {
  const auto visit_later = [&visit](std::int64_t first, const Batch& batch) {
    return [&visit, first, &batch] { visit(first, batch); };
  };
  parallel_scan(data, visit_later, options);
}

}  // namespace spmap
