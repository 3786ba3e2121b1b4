// Giving values another type, and categories other numbers.

#include "core/fail.hpp"
#include "steps/step.hpp"

namespace spmap::detail {
namespace {

void cast_in_place(Array& values, DType dtype, Array& spare) {
  if (values.dtype() == dtype) return;
  const std::size_t failed = cast_into(values, dtype, spare);
  if (failed != values.size()) {
    fail(ErrorCode::invalid_argument, "{}", cast_failure(values, failed, dtype));
  }
  std::swap(values, spare);
}

class Cast final : public Step {
 public:
  explicit Cast(DType dtype) : dtype_(dtype) {}

  Reach reach() const noexcept override { return Reach::value; }
  void apply(Tensor& samples, StepContext& context) const override {
    cast_in_place(samples.values, dtype_, context.spare_values);
  }

 private:
  DType dtype_;
};

class Recode final : public Step {
 public:
  Recode(std::vector<std::int64_t> codes, DType dtype) : codes_(std::move(codes)), dtype_(dtype) {}

  // It changes zeros too, so a choice of columns, which may add some, must not come before it.
  Reach reach() const noexcept override { return Reach::values; }

  void apply(Tensor& samples, StepContext& context) const override {
    cast_in_place(samples.values, DType::int64, context.spare_values);
    for (std::int64_t& code : samples.values.as_mutable<std::int64_t>()) {
      if (code >= std::ssize(codes_)) {
        fail(ErrorCode::invalid_argument, "the category {} has no name to match it by", code);
      }
      if (code >= 0) code = codes_[static_cast<std::size_t>(code)];
    }
    cast_in_place(samples.values, dtype_, context.spare_values);
  }

 private:
  std::vector<std::int64_t> codes_;
  DType dtype_;
};

}  // namespace

SharedStep cast_step(DType dtype) { return std::make_shared<Cast>(dtype); }

SharedStep recode_step(std::vector<std::int64_t> codes, DType dtype) {
  return std::make_shared<Recode>(std::move(codes), dtype);
}

}  // namespace spmap::detail
