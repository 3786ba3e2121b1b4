// The views of a Dataset.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/permutation.hpp"
#include "core/schema.hpp"
#include "core/structure.hpp"
#include "dataset/view.hpp"
#include "spmap/progress.hpp"

namespace spmap {
namespace detail {
namespace {

/// Keeps a split independent of a shuffle with the same seed: "split" in ASCII.
constexpr std::uint64_t kSplitStream = 0x73706c6974;

Dataset with_rows(const View& view, RowMap rows) {
  return ViewAccess::dataset(
      std::make_shared<const View>(View{view.set, std::move(rows), view.fields}));
}

/// Where each part ends.
std::vector<std::int64_t> split_ends(std::span<const double> shares, std::int64_t samples) {
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  if (!(std::abs(total - 1) <= 1e-6) || std::ranges::min(shares) < 0) {
    fail(ErrorCode::invalid_argument,
         "the shares of a split must not be negative, and must sum to 1, not {}", total);
  }
  std::vector<std::int64_t> ends;
  long double sum = 0;
  for (const double share : shares) {
    sum += share;
    const long double end = std::round(sum / total * static_cast<long double>(samples));
    ends.push_back(static_cast<std::int64_t>(std::min(end, static_cast<long double>(samples))));
  }
  ends.back() = samples;
  return ends;
}

/// Sample i goes to the part in which the permutation's i-th number falls.
std::vector<std::vector<std::int64_t>> deal_rows(const std::vector<std::int64_t>& ends,
                                                 std::uint64_t seed) {
  constexpr std::int64_t kStep = 1 << 14;
  const std::int64_t samples = ends.back();
  std::vector<std::vector<std::int64_t>> parts(ends.size());
  for (std::size_t i = 0; i < ends.size(); ++i) {
    parts[i].reserve(static_cast<std::size_t>(ends[i] - (i == 0 ? 0 : ends[i - 1])));
  }
  if (samples == 0) return parts;
  const Permutation permutation(static_cast<std::uint64_t>(samples), seed, 0, kSplitStream);
  std::vector<std::int64_t> places;
  for (std::int64_t row = 0; row < samples;) {
    places.resize(static_cast<std::size_t>(std::min(kStep, samples - row)));
    permutation.fill(static_cast<std::uint64_t>(row), places);
    for (const std::int64_t place : places) {
      parts[static_cast<std::size_t>(std::ranges::upper_bound(ends, place) - ends.begin())]
          .push_back(row++);
    }
    ProgressScope::report(
        {"splitting", static_cast<std::uint64_t>(row), static_cast<std::uint64_t>(samples)});
  }
  return parts;
}

Shape resolve_sample_shape(const FieldSchema& field, Shape wanted) {
  if (field.kind != FieldKind::ragged) return resolve_shape(std::move(wanted), field.sample_shape);
  if (wanted.empty() || wanted[0] != kAnySize) {
    fail(ErrorCode::invalid_argument, "a ragged sample keeps its open first size, unlike {}",
         shape_text(wanted));
  }
  wanted.erase(wanted.begin());
  return with_sample_axis(kAnySize, resolve_shape(wanted, inner_sizes(field.sample_shape)));
}

}  // namespace
}  // namespace detail

Dataset Dataset::subset(Rows rows) const {
  view_->check_rows(rows);
  std::vector<std::int64_t> translated(rows.size());
  view_->rows.translate(rows, translated.data());
  return detail::with_rows(*view_, detail::RowMap::list(std::move(translated)));
}

Dataset Dataset::slice(std::int64_t first, std::int64_t last) const {
  view_->check_range(first, last);
  return detail::with_rows(*view_, view_->rows.slice(first, last));
}

std::vector<Dataset> Dataset::split(std::span<const double> shares,
                                    std::optional<std::uint64_t> seed) const {
  view_->check_range(0, 0);
  const std::vector<std::int64_t> ends = detail::split_ends(shares, size());
  std::vector<Dataset> parts;
  if (!seed) {
    for (std::size_t i = 0; i < ends.size(); ++i)
      parts.push_back(slice(i == 0 ? 0 : ends[i - 1], ends[i]));
    return parts;
  }
  for (std::vector<std::int64_t>& rows : detail::deal_rows(ends, *seed)) {
    view_->rows.translate(rows, rows.data());
    parts.push_back(detail::with_rows(*view_, detail::RowMap::list(std::move(rows))));
  }
  return parts;
}

Dataset Dataset::select(const std::vector<std::string>& fields) const {
  detail::View view{view_->set, view_->rows, {}};
  for (const std::string& name : fields) {
    if (std::ranges::count(fields, name) > 1) {
      detail::fail(ErrorCode::invalid_argument, "{}: field {} is selected twice", view.set->name(),
                   detail::in_quotes(name));
    }
    view.fields.push_back(view_->fields[view_->position_of(name)]);
  }
  return Dataset(std::make_shared<const detail::View>(std::move(view)));
}

Dataset Dataset::reshape(std::string_view field, Shape sample_shape) const {
  view_->check_range(0, 0);
  detail::View view = *view_;
  detail::ViewField& changed = view.fields[view.position_of(field)];
  try {
    changed.schema.sample_shape =
        detail::resolve_sample_shape(changed.schema, std::move(sample_shape));
  } catch (const Error& error) {
    detail::fail_within(view.place(changed), error);
  }
  try {
    detail::check_schema({changed.schema});
  } catch (const Error& error) {
    detail::fail_within(view.set->name(), error);
  }
  return Dataset(std::make_shared<const detail::View>(std::move(view)));
}

}  // namespace spmap
