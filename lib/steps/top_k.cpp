// Keeping the entries of each sample that have the largest magnitudes.

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "steps/step.hpp"

namespace spmap::detail {
namespace {

/// A number that orders values as their magnitudes do. It is exact for 64-bit integers too.
template <class Number>
std::uint64_t magnitude_rank(Number value) {
  if constexpr (std::is_unsigned_v<Number>) {
    return value;
  } else if constexpr (std::is_integral_v<Number>) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number.
    const auto bits = static_cast<std::uint64_t>(std::int64_t{value});
    return value < 0 ? 0 - bits : bits;
  } else {
    const double magnitude = std::abs(value);
    return std::isnan(magnitude) ? UINT64_MAX : std::bit_cast<std::uint64_t>(magnitude);
  }
}

class TopK final : public Step {
 public:
  explicit TopK(std::int64_t k) : k_(k) {}

  Reach reach() const noexcept override { return Reach::entries; }

  void apply(Tensor& samples, StepContext& context) const override {
    const bool is_sparse = samples.layout == Layout::csr;
    const std::vector<std::uint64_t> ranks = ranks_of(samples.values);
    std::vector<std::uint64_t> scratch;
    std::vector<std::int64_t> kept;
    for (std::int64_t row = 0, first = 0; row < samples.samples(); ++row) {
      const std::int64_t end = is_sparse ? integer_at(samples.indptr, row + 1)
                                         : first + std::ssize(ranks) / samples.samples();
      add_largest(ranks, std::exchange(first, end), end, scratch, kept);
      if (is_sparse) mutable_data_of<std::int64_t>(samples.indptr)[row + 1] = std::ssize(kept);
    }
    if (!is_sparse) return clear_all_but(kept, samples.values);
    take_positions<std::int64_t>(samples.indices, kept, context.spare_indices);
    take_positions<std::int64_t>(samples.values, kept, context.spare_values);
  }

 private:
  static std::vector<std::uint64_t> ranks_of(const Array& values) {
    std::vector<std::uint64_t> ranks(values.size());
    visit_dtype(values.dtype(), [&]<class Value>(Value) {
      std::transform(data_of<Value>(values), data_of<Value>(values) + values.size(), ranks.begin(),
                     [](Value value) { return magnitude_rank(as_number(value)); });
    });
    return ranks;
  }

  /// Adds the positions of the sample that lies from `first` to `end`, in ascending order.
  void add_largest(const std::vector<std::uint64_t>& ranks, std::int64_t first, std::int64_t end,
                   std::vector<std::uint64_t>& scratch, std::vector<std::int64_t>& kept) const {
    const std::int64_t count = std::min(k_, end - first);
    if (count == 0) return;
    scratch.assign(ranks.begin() + first, ranks.begin() + end);
    const auto last = scratch.begin() + (count - 1);
    std::nth_element(scratch.begin(), last, scratch.end(), std::greater());
    const std::uint64_t least = *last;
    std::int64_t equals = std::count(scratch.begin(), last + 1, least);
    for (std::int64_t position = first; position < end; ++position) {
      const std::uint64_t rank = ranks[static_cast<std::size_t>(position)];
      if (rank > least || (rank == least && equals-- > 0)) kept.push_back(position);
    }
  }

  static void clear_all_but(const std::vector<std::int64_t>& kept, Array& values) {
    visit_value_size(values.dtype(), [&]<class Value>(Value) {
      auto* const all = mutable_data_of<Value>(values);
      Value* next = all;
      for (const std::int64_t position : kept) {
        std::fill(next, all + position, Value{});
        next = all + position + 1;
      }
      std::fill(next, all + values.size(), Value{});
    });
  }

  std::int64_t k_;
};

}  // namespace

SharedStep top_k_step(std::int64_t k) { return std::make_shared<TopK>(k); }

}  // namespace spmap::detail
