#include "support.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "support/process.hpp"

namespace spmap::test {
namespace {

/// A child's threads would get the stacks, and so the ids, of its parent's threads, which
/// ThreadSanitizer still takes to be alive.
void avoid_stacks_of_parent() {
  pthread_attr_t attributes;
  std::size_t stack_bytes = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &stack_bytes);
  pthread_attr_setstacksize(&attributes, 2 * stack_bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

}  // namespace

Dataset numbered(std::int64_t samples) {
  return restore(serialize(Batch{{"y", Tensor::dense({samples}, range(0, samples))}}));
}

Dataset with_values(const Numbers& values, Batch more) {
  const std::int64_t samples = std::ssize(values);
  more.fields.emplace_back("y", Tensor::dense({samples}, range(0, samples)));
  more.fields.emplace_back("value", Tensor::dense({samples}, values));
  return restore(serialize(more));
}

std::vector<Numbers> rows_of(const std::vector<Dataset>& parts) {
  std::vector<Numbers> rows;
  rows.reserve(parts.size());
  for (const Dataset& part : parts) rows.push_back(numbers_of(part["y"].load().values));
  return rows;
}

std::vector<Numbers> batches_of(Loader& loader) {
  std::vector<Numbers> batches;
  for (const Batch& batch : loader) batches.push_back(numbers_of(batch["y"].values));
  return batches;
}

Numbers joined(const std::vector<Numbers>& batches) {
  Numbers all;
  for (const Numbers& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

Numbers sorted(Numbers numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

Numbers take_batches(Loader::Pass& pass, std::int64_t count) {
  std::vector<Numbers> batches;
  Batch batch;
  while (count-- > 0 && pass.next(batch)) batches.push_back(numbers_of(batch["y"].values));
  return joined(batches);
}

testing::AssertionResult passes_in_child(const std::function<bool()>& action) {
  Child child([&] {
    alarm(300);  // A deadlock fails the test instead of hanging it.
    avoid_stacks_of_parent();
    EXPECT_TRUE(action());
  });
  const int status = child.wait();
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the child's status is " << status;
}

}  // namespace spmap::test
