#include "loader/weights.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/fail.hpp"
#include "core/prefetch.hpp"
#include "core/structure.hpp"
#include "core/values.hpp"
#include "loader/groups.hpp"

namespace spmap::detail {
namespace {

constexpr int kUnitBits = 61;

int bits_of(std::int64_t number) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(number)));
}

/// `values` are not complex.
void copy_as_doubles(const Array& values, double* out) {
  visit_dtype(values.dtype(), [&]<class T>(T /*type*/) {
    if constexpr (!kIsComplex<T>) {
      std::transform(data_of<T>(values), data_of<T>(values) + values.size(), out,
                     [](T value) { return static_cast<double>(as_number(value)); });
    }
  });
}

/// `number_of` gives what errors call the sample at a position.
void check_weights(std::span<const double> weights, ErrorPlace place,
                   const std::function<std::int64_t(std::int64_t)>& number_of) {
  bool has_positive = false;
  for (const double& weight : weights) {
    if (!(weight >= 0 && weight < HUGE_VAL)) {
      place.sample = number_of(&weight - weights.data());
      fail(ErrorCode::invalid_argument, place, "weights must be finite and not negative, not {}",
           std::isnan(weight) ? "NaN" : fmt::format("{}", weight));
    }
    has_positive |= weight > 0;
  }
  if (!has_positive && !weights.empty()) {
    fail(ErrorCode::invalid_argument, place, "all weights are zero, so no sample can be drawn");
  }
}

/// Multiplies by a power of two and rounds up, exactly.
class UnitScale {
 public:
  /// The power itself may be beyond what a double holds.
  explicit UnitScale(int exponent)
      : first_(std::ldexp(1.0, exponent / 2)), second_(std::ldexp(1.0, exponent - exponent / 2)) {}

  std::int64_t operator()(double weight) const noexcept {
    const double scaled = weight * first_ * second_;
    const auto whole = static_cast<std::int64_t>(scaled);
    const auto rounded_up = whole + static_cast<std::int64_t>(static_cast<double>(whole) < scaled);
    return std::max(rounded_up, static_cast<std::int64_t>(weight > 0));  // It may have underflowed.
  }

 private:
  double first_;
  double second_;
};

/// The items that hold from `least` to `most` units, in order. It looks ahead without a branch,
/// since for random weights that would be mispredicted half the time.
class ItemsHolding {
 public:
  ItemsHolding(std::span<const std::int64_t> units, std::uint64_t least, std::uint64_t most)
      : units_(units), least_(least), range_(most - least) {}

  /// After the last one, the number of all items.
  std::int64_t next() noexcept {
    if (taken_ == found_) look_ahead();
    return items_[taken_++];
  }

 private:
  void look_ahead() noexcept {
    std::size_t found = 0;
    std::size_t item = looked_at_;
    for (; found < items_.size() && item < units_.size(); ++item) {
      items_[found] = static_cast<std::int64_t>(item);
      found +=
          static_cast<std::size_t>(static_cast<std::uint64_t>(units_[item]) - least_ <= range_);
    }
    if (found == 0) items_[found++] = std::ssize(units_);
    looked_at_ = item;
    found_ = found;
    taken_ = 0;
  }

  std::span<const std::int64_t> units_;
  std::uint64_t least_;
  std::uint64_t range_;
  std::size_t looked_at_ = 0;
  std::size_t found_ = 0;
  std::size_t taken_ = 0;
  std::array<std::int64_t, 64> items_{};
};

}  // namespace

Array read_weights(const Dataset& data, const LoaderOptions& options) {
  Array all = Array::allocate(DType::float64, data.size());
  const std::span weights = all.as_mutable<double>();
  if (const auto* given = std::get_if<Array>(&options.weights)) {
    if (given->size() != weights.size()) {
      fail(ErrorCode::invalid_argument,
           "weights needs one number for each of the {} samples, but its length is {}",
           weights.size(), given->size());
    }
    if (is_complex(given->dtype())) {
      fail(ErrorCode::wrong_type, "weights must be real numbers, not {}", name_of(given->dtype()));
    }
    copy_as_doubles(*given, weights.data());
    check_weights(weights, {}, std::identity());
    return all;
  }
  const Field field = data[std::get<std::string>(options.weights)];
  if (!is_scalar(field.schema()) || is_complex(field.dtype())) {
    fail_wrong_field(field, "weights", "one real number");
  }
  if (!field.category_names().empty()) {
    fail(ErrorCode::wrong_type, place_of(field),
         "its codes of categories are no weights; balance draws each category equally often");
  }
  scan_field(data, field, [&](std::int64_t first, const Tensor& chunk) {
    copy_as_doubles(chunk.values, weights.data() + first);
  });
  check_weights(weights, place_of(field), [&](std::int64_t position) {
    return data.slice(position, position + 1).source_samples()[0];
  });
  return all;
}

Array to_units(Array weights) {
  const std::span values = weights.as_mutable<double>();
  // Doubles that are not negative are ordered as their bits, which are quicker to compare.
  std::int64_t largest = 0;
  for (const double value : values) largest = std::max(largest, std::bit_cast<std::int64_t>(value));
  int largest_exponent = 0;
  std::frexp(std::bit_cast<double>(largest), &largest_exponent);
  // The first scale is safe for any weights. Its sum tells how much finer the units can be.
  const int safe_exponent = kUnitBits - bits_of(std::ssize(values)) - largest_exponent;
  const std::int64_t safe_sum = std::transform_reduce(values.begin(), values.end(), std::int64_t{0},
                                                      std::plus(), UnitScale(safe_exponent));
  const UnitScale scale(safe_exponent + kUnitBits - bits_of(safe_sum));
  for (double& value : values) new (&value) std::int64_t(scale(value));
  return Array::borrow_writable(DType::int64, values.data(), values.size(),
                                std::make_shared<const Array>(std::move(weights)));
}

AliasTable::AliasTable(std::span<std::int64_t> units)
    : slots_(units.data()), size_(std::ssize(units)), alias_bits_(bits_of(size_ - 1)) {
  const std::int64_t size = size_;
  const std::int64_t sum = std::reduce(units.begin(), units.end());
  const std::int64_t full = slot_units_ = (sum + size - 1) / size;
  *std::ranges::find_if(units, [](std::int64_t own) { return own > 0; }) += full * size - sum;

  // A heavy item has more than a slot holds. Finished slots are negative, so they count as neither
  // light nor heavy.
  const auto finish = [&, bits = alias_bits_](std::int64_t item, std::int64_t own,
                                              std::int64_t alias) {
    units[item] = ~(own << bits | alias);
  };
  ItemsHolding lights(units, 0, full);
  ItemsHolding heavies(units, full + 1, INT64_MAX);
  std::int64_t heavy = heavies.next();
  if (heavy == size) {
    for (std::int64_t item = 0; item < size; ++item) finish(item, full, item);
    return;
  }
  std::int64_t next_heavy = heavies.next();
  std::int64_t left = units[heavy];
  for (std::int64_t light = lights.next(); light < size; light = lights.next()) {
    const std::int64_t own = units[light];
    finish(light, own, heavy);
    left -= full - own;
    while (left <= full && next_heavy < size) {
      finish(heavy, left, next_heavy);
      left += units[next_heavy] - full;
      heavy = std::exchange(next_heavy, heavies.next());
    }
  }
  finish(heavy, full, heavy);
}

void AliasTable::fill(const RandomWords& words, std::int64_t first,
                      std::span<std::int64_t> out) const {
  const AliasTable table = *this;  // Writing to `out` cannot change a copy.
  for (std::int64_t& item : out) {
    const std::uint64_t word = words.at(first++);
    prefetch(table.slots_ + below(word, table.size_));
    item = static_cast<std::int64_t>(word);
  }
  for (std::int64_t& item : out) item = table.draw(item);
}

}  // namespace spmap::detail
