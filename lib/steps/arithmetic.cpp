// The steps that change the values of real sparse samples. They work in float64, and round once.

#include <algorithm>
#include <cmath>

#include "core/schema.hpp"
#include "steps/kernels.hpp"
#include "steps/step.hpp"

namespace spmap::detail {
namespace {

/// Calls `visitor` with the values as a span of float or double.
template <class Visitor>
void visit_reals(Array& values, const Visitor& visitor) {
  if (values.dtype() == DType::float32) {
    visitor(values.as_mutable<float>());
  } else {
    visitor(values.as_mutable<double>());
  }
}

class Normalize final : public Step {
 public:
  Normalize(Norm norm, double total) : norm_(norm), total_(total) {}

  Reach reach() const noexcept override { return Reach::values; }

  void apply(Tensor& samples, StepContext& /*context*/) const override {
    const auto* const pointers = data_of<std::int64_t>(samples.indptr);
    visit_reals(samples.values, [&](auto values) {
      for (std::int64_t row = 0; row < samples.samples(); ++row) {
        normalize(values.subspan(static_cast<std::size_t>(pointers[row]),
                                 static_cast<std::size_t>(pointers[row + 1] - pointers[row])));
      }
    });
  }

 private:
  template <class Real>
  void normalize(std::span<Real> values) const {
    const double norm = norm_of(values, norm_);
    const double factor = total_ / norm;
    if (norm > 1e-140 && std::isnormal(factor)) return multiply_in_place(values, factor);

    // The sample is all zeros or not finite, or its norm is past what float64 holds.
    Real largest = 0;
    for (const Real value : values) largest = std::max(largest, std::abs(value));
    if (largest > 0 && std::isfinite(largest)) {
      for (Real& value : values) value /= largest;
    }
    const double scaled_norm = norm_of(values, norm_);
    for (Real& value : values) {
      if (value != 0) value = static_cast<Real>(value / scaled_norm * total_);
    }
  }

  Norm norm_;
  double total_;
};

class Log1p final : public Step {
 public:
  Reach reach() const noexcept override { return Reach::value; }
  void apply(Tensor& samples, StepContext& /*context*/) const override {
    visit_reals(samples.values, [](auto values) { log1p_in_place(values); });
  }
};

class Scale final : public Step {
 public:
  Scale(const FieldSchema& field, std::vector<double> factors)
      : factors_(std::move(factors)), column_size_(product(inner_sizes(field.sample_shape))) {}

  Reach reach() const noexcept override {
    return factors_.size() == 1 ? Reach::value : Reach::values;
  }

  void apply(Tensor& samples, StepContext& /*context*/) const override {
    visit_reals(samples.values, [&]<class Real>(std::span<Real> values) {
      if (factors_.size() == 1) return multiply_in_place(values, factors_[0]);
      visit_index_dtype(samples.indices.dtype(), [&]<class Index>(Index) {
        const auto* index = data_of<Index>(samples.indices);
        for (Real& value : values) {
          const std::int64_t column = column_size_ == 1 ? *index : *index / column_size_;
          value = static_cast<Real>(value * factors_[static_cast<std::size_t>(column)]);
          ++index;
        }
      });
    });
  }

 private:
  std::vector<double> factors_;
  std::int64_t column_size_;
};

}  // namespace

SharedStep normalize_step(Norm norm, double total) {
  return std::make_shared<Normalize>(norm, total);
}

SharedStep log1p_step() { return std::make_shared<Log1p>(); }

SharedStep scale_step(const FieldSchema& field, std::vector<double> factors) {
  return std::make_shared<Scale>(field, std::move(factors));
}

}  // namespace spmap::detail
