// The statistics of each column and of each sample.

#include <cmath>

#include "core/fail.hpp"
#include "core/prefetch.hpp"
#include "math/dot.hpp"
#include "math/matrix.hpp"

namespace spmap {
namespace detail {
namespace {

/// The sums over the stored entries of one column, or over their distances from a centre.
struct Moments {
  double sum;
  double squares;
  double count;  // Exact up to 2^53.

  /// With zeros for the samples that have no entry.
  double variance(double centre, double samples) const noexcept {
    if (count == 0) return 0 / samples;
    const double offset = sum / count;
    const double mean = centre + offset;
    const double among_entries = std::max(squares - sum * offset, 0.0);
    const double against_zeros = mean * (count / samples * (samples - count)) * mean;
    return (among_entries + against_zeros) / samples;
  }

  /// Whether the variance around 0 is a small difference of large numbers, or has overflowed.
  bool needs_centre(double samples) const noexcept {
    constexpr double kMostCancellation = 256;
    return std::isfinite(sum) &&
           (std::isinf(squares) || variance(0, samples) * samples < squares / kMostCancellation);
  }
};

Matrix real_matrix(const Field& field) {
  Matrix matrix(field, "statistics need");
  if (is_complex(field.dtype())) {
    fail(ErrorCode::wrong_type, matrix.place(), "statistics need real values, not {}",
         name_of(field.dtype()));
  }
  return matrix;
}

/// Calls `visitor(T{})` with a type that holds the values. The commonest need no conversion.
template <class Visitor>
auto visit_real_type(DType dtype, const Visitor& visitor) {
  if (dtype == DType::int32) return visitor(std::int32_t{});
  if (dtype == DType::float32 || size_of(dtype) <= 2) return visitor(float{});
  return visitor(double{});
}

/// `centre(column)` is taken from each value.
template <class Value, class Centre>
void add_moments(const MatrixChunk& chunk, const Centre& centre, Moments* columns) {
  // Fetching ahead pays only where the moments outgrow the core's own cache.
  constexpr std::int64_t kCachedColumns = 1 << 16;
  constexpr std::int64_t kEntriesAhead = 32;
  const bool is_wide = chunk.tensor.layout == Layout::csr && chunk.tensor.shape[1] > kCachedColumns;
  for_each_run<Value>(chunk, [=](auto indices, auto values, std::int64_t count) {
    const auto add = [=](std::int64_t i) {
      const double value = values[i] - centre(indices[i]);
      Moments& moments = columns[indices[i]];
      moments = {moments.sum + value, moments.squares + value * value, moments.count + 1};
    };
    std::int64_t i = 0;
    for (; is_wide && i + kEntriesAhead < count; ++i) {
      prefetch(columns + indices[i + kEntriesAhead]);
      add(i);
    }
    for (; i < count; ++i) add(i);
  });
}

template <class Centre>
Array column_moments(const Matrix& matrix, DType dtype, const Centre& centre, int threads) {
  return visit_real_type(dtype, [&]<class Value>(Value) {
    const auto add = [&centre](const MatrixChunk& chunk, Array& sums) {
      add_moments<Value>(chunk, centre, mutable_data_of<Moments>(sums));
    };
    return matrix.sum_columns({DType::float64, sizeof(Moments) / sizeof(double), add},
                              {"summing columns", dtype_of<Value>(), threads});
  });
}

template <class Value>
void sum_samples(const Matrix& matrix, int threads, SampleStats& stats) {
  auto* const counts = mutable_data_of<std::int64_t>(stats.count);
  auto* const sums = mutable_data_of<double>(stats.sum);
  const auto sum_chunk = [&](const MatrixChunk& chunk) {
    for_each_row<Value>(chunk, [&](auto row, auto /*indices*/, auto values, auto count) {
      counts[chunk.first_sample + row] = count;
      sums[chunk.first_sample + row] = dot<double>(values, count, [](auto /*i*/) { return 1.0; });
    });
  };
  matrix.for_each_chunk(sum_chunk, {"summing samples", dtype_of<Value>(), threads});
}

}  // namespace
}  // namespace detail

ColumnStats Field::column_stats(int threads) const {
  using namespace detail;
  const Matrix matrix = real_matrix(*this);
  matrix.require_memory(matrix.columns(), 2 * sizeof(Moments) + 4 * sizeof(double));
  const auto columns = static_cast<std::size_t>(matrix.columns());
  const auto samples = static_cast<double>(matrix.samples());
  const auto each_column = [columns](const auto& statistic) {
    using Number = decltype(statistic(0));
    Array numbers = Array::allocate(dtype_of<Number>(), columns);
    auto* const out = mutable_data_of<Number>(numbers);
    for (std::size_t i = 0; i < columns; ++i) out[i] = statistic(i);
    return numbers;
  };

  const auto zero = [](std::size_t /*column*/) { return 0.0; };
  const Array around_zero = column_moments(matrix, dtype(), zero, threads);
  const auto* const moments = data_of<Moments>(around_zero);
  ColumnStats stats{
      each_column([&](auto i) { return static_cast<std::int64_t>(moments[i].count); }),
      each_column([&](auto i) { return moments[i].sum; }),
      each_column([&](auto i) { return moments[i].sum / samples; }),
      each_column([&](auto i) { return moments[i].variance(0, samples); })};
  const auto needs_centre = [samples](const Moments& of) { return of.needs_centre(samples); };
  if (std::none_of(moments, moments + columns, needs_centre)) return stats;

  // Only a column with few zeros and a mean far beyond its spread costs this second pass.
  const Array centres = each_column([&](auto i) { return moments[i].sum / moments[i].count; });
  const auto centre = [of = data_of<double>(centres)](std::size_t column) { return of[column]; };
  const Array around_centres = column_moments(matrix, dtype(), centre, threads);
  for (std::size_t i = 0; i < columns; ++i) {
    if (!needs_centre(moments[i])) continue;
    const Moments& centred = data_of<Moments>(around_centres)[i];
    mutable_data_of<double>(stats.variance)[i] =
        std::isinf(centred.squares) ? centred.squares : centred.variance(centre(i), samples);
  }
  return stats;
}

SampleStats Field::sample_stats(int threads) const {
  using namespace detail;
  const Matrix matrix = real_matrix(*this);
  matrix.require_memory(matrix.samples(), sizeof(std::int64_t) + sizeof(double));
  const auto samples = static_cast<std::size_t>(matrix.samples());
  SampleStats stats{Array::allocate(DType::int64, samples),
                    Array::allocate(DType::float64, samples)};
  visit_real_type(dtype(), [&]<class Value>(Value) { sum_samples<Value>(matrix, threads, stats); });
  return stats;
}

}  // namespace spmap
