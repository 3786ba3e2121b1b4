#include "loader/groups.hpp"

#include <tsl/robin_map.h>

#include <algorithm>
#include <functional>

#include "core/permutation.hpp"
#include "core/prefetch.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"
#include "dataset/view.hpp"
#include "loader/state.hpp"

namespace spmap::detail {
namespace {

/// Finds the group of each sample in turn. A value's entry in the tables is its group plus 1, or 0
/// until it has been seen.
class GroupFinder {
 public:
  explicit GroupFinder(std::int64_t samples)
      : groups_{.of_sample = NumberTable(samples, samples), .sizes = {}, .minus_one = {}},
        most_small_(std::max<std::uint64_t>(samples, 1U << 16U)) {}

  void add(std::int64_t first_sample, const Tensor& chunk) {
    if (chunk.layout == Layout::ragged) {
      add_each(first_sample, chunk.samples(),
               [&](std::int64_t i) -> std::int64_t& { return entry_of(chunk.string_at(i)); });
      return;
    }
    visit_dtype(chunk.dtype(), [&]<class T>(T /*type*/) {
      if constexpr (std::is_integral_v<decltype(as_number(T{}))>) {
        const T* values = data_of<T>(chunk.values);
        add_each(first_sample, chunk.samples(), [&](std::int64_t i) -> std::int64_t& {
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number.
          return entry_of(static_cast<std::uint64_t>(as_number(values[i])) + 1);
        });
      }
    });
  }

  Groups finish(bool is_signed) {
    if (is_signed && !small_.empty() && small_[0] != 0) groups_.minus_one = small_[0] - 1;
    groups_.hash = hash_.value();
    return std::move(groups_);
  }

 private:
  struct NumberHash {
    std::size_t operator()(std::uint64_t number) const noexcept { return split_mix(number); }
  };

  template <class EntryAt>
  void add_each(std::int64_t first_sample, std::int64_t count, const EntryAt& entry_at) {
    StateHash hash = hash_;  // A local one stays in a register.
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t& entry = entry_at(i);
      if (entry == 0) {
        groups_.sizes.push_back(0);
        entry = std::ssize(groups_.sizes);
      }
      const std::int64_t group = entry - 1;
      groups_.of_sample.set(first_sample + i, group);
      ++groups_.sizes[group];
      hash.add(group);
    }
    hash_ = hash;
  }

  /// Codes and most ids are small, and need no hashing.
  std::int64_t& entry_of(std::uint64_t value_plus_one) {
    if (value_plus_one >= small_.size()) [[unlikely]] {
      if (value_plus_one > most_small_) return large_[value_plus_one];
      small_.resize(value_plus_one + 1);
    }
    return small_[value_plus_one];
  }

  std::int64_t& entry_of(std::string_view text) {
    auto found = texts_.find(text);
    return found != texts_.end() ? found.value() : texts_[std::string(text)];
  }

  Groups groups_;
  StateHash hash_;
  std::uint64_t most_small_;
  std::vector<std::int64_t> small_;
  tsl::robin_map<std::uint64_t, std::int64_t, NumberHash> large_;
  tsl::robin_map<std::string, std::int64_t, std::hash<std::string_view>, std::equal_to<>> texts_;
};

}  // namespace

void NumberTable::look_up(std::span<std::int64_t> places) const noexcept {
  const std::int64_t number_bytes = is_narrow_ ? 4 : 8;
  for (const std::int64_t place : places) prefetch(data_, place * number_bytes);
  for (std::int64_t& place : places) place = (*this)[place];
}

Groups read_groups(const Dataset& data, const std::string& field, std::string_view option) {
  const Field values = data[field];
  const FieldSchema& schema = values.schema();
  const bool has_integers =
      is_scalar(schema) && !is_float(schema.dtype) && !is_complex(schema.dtype);
  // Whatever the content, since Tensor::strings() is stored as numbers unless a schema says more.
  const bool has_strings = schema.kind == FieldKind::ragged && schema.dtype == DType::uint8 &&
                           schema.sample_shape.size() == 1;
  if (is_scalar(schema) && is_float(schema.dtype)) {
    fail(ErrorCode::wrong_type, place_of(values),
         "{} needs one category, integer or string for each sample, but this field has {} values; "
         "assign it as integers (labels from a text file are floats, and so are integers if an "
         "aligned part lacks them)",
         option, name_of(schema.dtype));
  }
  if (!has_integers && !has_strings) {
    fail_wrong_field(values, option, "one category, integer or string");
  }
  GroupFinder finder(data.size());
  scan_field(data, values, std::bind_front(&GroupFinder::add, &finder));
  return finder.finish(is_signed_integer(schema.dtype));
}

Members::Members(const Groups& groups)
    : starts_(std::ssize(groups.sizes) + 1, groups.of_sample.size()),
      samples_(groups.of_sample.size(), groups.of_sample.size()) {
  // Each group's entry counts down from its end to its start.
  std::int64_t end = 0;
  for (std::int64_t group = 0; group < this->groups(); ++group) {
    starts_.set(group, end += groups.sizes[group]);
  }
  starts_.set(this->groups(), end);
  for (std::int64_t sample = end - 1; sample >= 0; --sample) {
    const std::int64_t group = groups.of_sample[sample];
    const std::int64_t place = starts_[group] - 1;
    starts_.set(group, place);
    samples_.set(place, sample);
  }
}

void Members::fill(std::int64_t first_place, std::span<std::int64_t> out) const {
  for (std::int64_t& sample : out) sample = samples_[first_place++];
}

void Members::fill_shuffled(std::int64_t group, std::uint64_t seed, std::uint64_t epoch,
                            std::uint64_t stream, std::int64_t first_place,
                            std::span<std::int64_t> out) const {
  const Interval all = places(group);
  fill_group_shuffle(all.size(), seed, epoch, stream, first_place - all.first, out);
  for (std::int64_t& place : out) place += all.first;
  samples_.look_up(out);
}

ErrorPlace place_of(const Field& field) {
  return ViewAccess::view(field).place(ViewAccess::field(field));
}

bool is_scalar(const FieldSchema& schema) {
  return schema.kind == FieldKind::dense &&
         std::ranges::all_of(schema.sample_shape, [](std::int64_t size) { return size == 1; });
}

void fail_wrong_field(const Field& field, std::string_view option, std::string_view wanted) {
  const FieldSchema& schema = field.schema();
  const std::string found = schema.content != Content::numbers ? "strings"
                            : is_scalar(schema)
                                ? fmt::format("{} values", name_of(schema.dtype))
                                : fmt::format("{} samples of the shape {}", name_of(schema.kind),
                                              shape_text(schema.sample_shape));
  fail(ErrorCode::wrong_type, place_of(field), "{} needs {} for each sample, but this field has {}",
       option, wanted, found);
}

void scan_field(const Dataset& data, const Field& field,
                const std::function<void(std::int64_t, const Tensor&)>& visit) {
  scan(data.select({field.name()}),
       [&](std::int64_t first, const Batch& batch) { visit(first, batch.fields[0].second); },
       {.activity = "reading " + escaped(field.name())});
}

}  // namespace spmap::detail
