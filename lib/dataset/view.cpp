// The way from a view's samples to those of its files, and back with a batch.

#include "dataset/view.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/schema.hpp"
#include "steps/sample_buffer.hpp"

namespace spmap::detail {
namespace {

/// These two return what lies in this thread's buffers until its next call.
Rows translated(const RowMap& map, Rows rows) {
  thread_local std::vector<std::int64_t> numbers;
  map.translate(rows, room_in(numbers, rows.size()));
  return Rows(numbers).first(rows.size());
}

SampleRefs located_in(const FieldPart& part, Rows numbers) {
  if (!part.set) return {};
  thread_local std::vector<SampleRef> samples;
  part.set->locate(part.position, numbers, part.first, room_in(samples, numbers.size()));
  return SampleRefs(samples).first(numbers.size());
}

Rows numbers_in_parts(const View& view, const ViewField& field, Rows wanted) {
  return view.has_all_rows_of(field) ? wanted : translated(view.rows_of(field), wanted);
}

std::size_t part_of(const ViewField& field, std::int64_t number) {
  const auto part = std::ranges::upper_bound(field.parts, number, {}, &FieldPart::end);
  return static_cast<std::size_t>(part - field.parts.begin());
}

bool gather_stored(const View& view, const ViewField& field, Rows wanted, Tensor& out,
                   std::int64_t most_values) {
  const FieldPart& part = field.parts[0];
  const Rows numbers = numbers_in_parts(view, field, wanted);
  const SampleRefs samples = located_in(part, numbers);
  return part.set->disk_waits(part.position).watch(samples, [&] {
    return gather_samples(samples, field.schema, field.index_dtype, {0, numbers}, out, most_values);
  });
}

/// Without a mapping, all that a gather reads is in memory at once, however little the steps keep.
bool read_stored_part(const LocatedRows& located, Tensor& group,
                      const std::function<bool()>& take) {
  constexpr double kRoundBytes = 32 << 20;
  const FieldPart& part = *located.part;
  const FieldInfo& stored = part.stored().info;
  const double sample_bytes = static_cast<double>(part.stored().size_bytes + 1) /
                              static_cast<double>(part.end - part.first + 1);
  const auto round = static_cast<std::size_t>(std::clamp(kRoundBytes / sample_bytes, 1.0, 0x1p40));
  for (std::size_t first = 0; first < located.samples.size(); first += round) {
    const SampleRefs samples =
        located.samples.subspan(first, std::min(round, located.samples.size() - first));
    const SampleNumbers numbers{0, located.numbers.rows.subspan(first, samples.size())};
    const auto gather = [&] {
      return gather_in_groups(samples, stored.schema, stored.index_dtype, numbers, group, take);
    };
    if (!part.set->disk_waits(part.position).watch(samples, gather)) return false;
  }
  return true;
}

/// Passes the samples of one part to `take`, a few at a time, until it returns false.
bool read_part(const LocatedRows& located, Tensor& group, const std::function<bool()>& take) {
  const FieldPart& part = *located.part;
  if (part.set) return read_stored_part(located, group, take);
  const FieldSchema schema = FieldSchema::of("", *part.filler);
  const std::int64_t at_once = kGroupValues / (std::ssize(part.filler->values) + 1) + 1;
  for (std::int64_t left = located.size(); left > 0; left -= at_once) {
    SampleBuffer copies(schema, DType::int64, std::min(left, at_once), group);
    for (std::int64_t i = 0; i < std::min(left, at_once); ++i) copies.append(*part.filler, 0, 1);
    copies.finish();
    if (!take()) return false;
  }
  return true;
}

void run_steps(std::span<const SharedStep> steps, bool needs_order, Tensor& samples,
               StepContext& context) {
  const std::size_t end_of_ordered = start_of_value_steps(steps);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    context.needs_order = needs_order || i + 1 < end_of_ordered;
    steps[i]->apply(samples, context);
  }
}

/// Sample i of `tensor` moves to `places[i]`.
void put_in_places(const ViewField& field, const std::vector<std::int64_t>& places,
                   Tensor& tensor) {
  std::vector<std::int64_t> sources(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    sources[static_cast<std::size_t>(places[i])] = static_cast<std::int64_t>(i);
  }
  const Tensor by_part = std::exchange(tensor, {});
  SampleBuffer ordered(field.schema, field.index_dtype, by_part.samples(), tensor);
  ordered.reserve(std::ssize(by_part.values));
  for (const std::int64_t source : sources) ordered.append(by_part, source, source + 1);
  ordered.finish();
}

/// It reads part by part, so that a slow source has many reads in flight together.
bool gather_through_steps(const View& view, const ViewField& field, Rows wanted, bool needs_order,
                          Tensor& out, std::int64_t most_values) {
  SampleBuffer result(field.schema, field.index_dtype, std::ssize(wanted), out);
  Tensor group;
  StepContext context;
  std::vector<std::int64_t> places;
  bool fits = true;
  view.locate(field, wanted, [&](const LocatedRows& located) {
    const FieldPart& part = *located.part;
    places.insert(places.end(), located.places.rows.begin(), located.places.rows.end());
    fits = fits && read_part(located, group, [&] {
             try {
               run_steps(part.steps, needs_order, group, context);
             } catch (const Error& error) {
               throw placed({(part.set ? part.set : view.set)->name(), field.schema.name}, error);
             }
             if (std::ssize(group.values) > most_values - result.values()) return false;
             result.append(group, 0, group.samples());
             return true;
           });
  });
  if (!fits) return false;
  result.finish();
  if (!std::ranges::is_sorted(places)) put_in_places(field, places, out);
  return true;
}

}  // namespace

bool View::gather(const ViewField& field, Rows wanted, const TensorFormat& format, Tensor& out,
                  std::int64_t most_values) const {
  const auto gather_into = [&](Tensor& tensor) {
    if (field.is_stored()) return gather_stored(*this, field, wanted, tensor, most_values);
    return gather_through_steps(*this, field, wanted, format.layout != Layout::dense, tensor,
                                most_values);
  };
  if (is_stored_format(field.schema, format)) return gather_into(out);
  if (field.schema.content != Content::numbers &&
      format.dtype.value_or(DType::uint8) != DType::uint8) {
    fail(ErrorCode::wrong_type, place(field), "strings cannot be cast to {}",
         name_of(*format.dtype));
  }
  Tensor gathered;
  if (!gather_into(gathered)) return false;
  try {
    convert_gathered(gathered, format, {0, has_all_rows() ? wanted : translated(rows, wanted)},
                     out);
  } catch (const Error& error) {
    throw placed(place(field), error);
  } catch (const std::bad_alloc& error) {
    const std::string cause =
        fmt::format("a batch of {} samples of the shape {}: {}; {}", wanted.size(),
                    shape_text(field.schema.sample_shape), error.what(),
                    format.layout == Layout::dense ? "take fewer samples, or keep them sparse"
                                                   : "take fewer samples");
    throw OutOfMemory(Error(ErrorCode::io, place(field), cause).what());
  }
  return true;
}

void View::locate(const ViewField& field, Rows wanted,
                  const std::function<void(const LocatedRows&)>& take) const {
  const Rows numbers = numbers_in_parts(*this, field, wanted);
  if (field.parts.size() == 1) {
    return take({field.parts.data(), located_in(field.parts[0], numbers), {0, numbers}, {}});
  }
  // A counting sort by part.
  std::vector<std::size_t> parts(numbers.size());
  std::vector<std::size_t> next(field.parts.size() + 1);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    parts[i] = part_of(field, numbers[i]);
    ++next[parts[i] + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<std::int64_t> sorted(numbers.size());
  std::vector<std::int64_t> places(numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::size_t slot = next[parts[i]]++;
    sorted[slot] = numbers[i];
    places[slot] = static_cast<std::int64_t>(i);
  }
  for (std::size_t part = 0, first = 0; part < field.parts.size(); first = next[part++]) {
    const Rows own = Rows(sorted).subspan(first, next[part] - first);
    if (own.empty()) continue;
    take({&field.parts[part],
          located_in(field.parts[part], own),
          {0, own},
          {0, Rows(places).subspan(first, own.size())}});
  }
}

void View::for_each_stretch(
    const ViewField& field, std::int64_t first, std::int64_t end, std::int64_t bridged,
    const std::function<void(const FieldReader&, std::int64_t, std::int64_t)>& take) const {
  std::int64_t start = 0;
  std::int64_t stop = 0;
  const auto take_run = [&] {
    while (start < stop) {
      const FieldPart& part = field.parts[part_of(field, start)];
      const std::int64_t from = std::exchange(start, std::min(stop, part.end));
      if (!part.set) continue;
      part.set->for_each_part(part.position, from - part.first, start - part.first, take);
    }
  };
  rows_of(field).slice(first, end).for_each_run([&](std::int64_t run_first, std::int64_t run_end) {
    if (start == stop || run_first < stop || run_first - stop > bridged) {
      take_run();
      start = run_first;
    }
    stop = run_end;
  });
  take_run();
}

std::vector<std::shared_ptr<const ShardSet>> View::sets() const {
  std::vector all{set};
  std::unordered_set<const ShardSet*> known{nullptr, set.get()};
  for (const ViewField& field : fields) {
    for (const FieldPart& part : field.parts) {
      if (known.insert(part.set.get()).second) all.push_back(part.set);
    }
  }
  return all;
}

void View::check_rows(Rows wanted) const {
  check_has_samples();
  const auto size = static_cast<std::uint64_t>(rows.size());
  for (const std::int64_t row : wanted) {
    if (static_cast<std::uint64_t>(row) < size) continue;
    fail(ErrorCode::out_of_range, {.file = set->name()}, "sample {} is out of range for {} samples",
         row, size);
  }
}

void View::check_range(std::int64_t first, std::int64_t end) const {
  check_has_samples();
  if (first >= 0 && first <= end && end <= rows.size()) return;
  fail(ErrorCode::out_of_range, {.file = set->name()},
       "samples {} to {} are out of range for {} samples", first, end, rows.size());
}

void View::check_has_samples() const {
  if (set->has_sample_axis()) return;
  fail(ErrorCode::wrong_type, {.file = set->name()},
       "it is one tensor of rank 1, which has no sample axis; load it whole");
}

std::size_t View::position_of(std::string_view field) const {
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].schema.name == field) return i;
  }
  Schema schema;
  for (const ViewField& known : fields) schema.push_back(known.schema);
  fail(ErrorCode::unknown_field, {.file = set->name()}, "there is no field {}; the fields are {}",
       in_quotes(field), names_text(schema));
}

std::vector<std::int64_t> row_range(std::int64_t first, std::int64_t end) {
  std::vector<std::int64_t> rows(static_cast<std::size_t>(end - first));
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

bool ViewField::keeps_first_axis() const noexcept { return width_of(schema) == labels.width; }

void ViewField::add_step(const SharedStep& step) {
  for (FieldPart& part : parts) part.steps.push_back(step);
}

}  // namespace spmap::detail
