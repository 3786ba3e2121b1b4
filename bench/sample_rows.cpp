// Row X: single samples from the page cache.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <bit>

#include "epoch.hpp"
#include "spmap/spans.hpp"

namespace spmap::bench {
namespace {

using Indices = std::span<const std::int32_t>;
using Values = std::span<const float>;

/// Reads every entry of a sample, in integers so that the loop vectorises and costs little.
struct SumOfEntries {
  static constexpr const char* kWhat = "every entry";
  std::uint32_t operator()(Indices indices, Values values) const {
    std::uint32_t sum = 0;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      sum += static_cast<std::uint32_t>(indices[i]) ^ std::bit_cast<std::uint32_t>(values[i]);
    }
    return sum;
  }
};

struct SumOfFirstEntry {
  static constexpr const char* kWhat = "only the first entry";
  std::uint32_t operator()(Indices indices, Values values) const {
    return indices.empty() ? 0 : SumOfEntries()(indices.first(1), values.first(1));
  }
};

/// Adds three contenders that pass each sample of a shuffle to `Use`: Spans, view() and vectors.
template <class Use>
void add_sample_epochs(const std::string& workload, const Field& field, Trial& trial) {
  const auto epoch_of = [rows = Rows(shuffled_rows(workload))](auto use_sample) {
    return [rows, use_sample] {
      std::uint32_t sum = 0;
      for (const std::int64_t row : rows) sum += use_sample(row);
      return sum;
    };
  };
  const auto from_spans = epoch_of([samples = Spans<float>(field)](std::int64_t row) {
    const auto [indices, values] = samples[row];
    return Use()(indices, values);
  });
  const auto from_views = epoch_of([field](std::int64_t row) {
    const Tensor sample = field.view(row);
    return Use()(sample.indices.as<std::int32_t>(), sample.values.as<float>());
  });
  const auto from_vectors = epoch_of([&csr = workload_csr(workload)](std::int64_t row) {
    const std::size_t first = csr.indptr[row];
    const std::size_t count = csr.indptr[row + 1] - first;
    return Use()(Indices(csr.indices).subspan(first, count),
                 Values(csr.values).subspan(first, count));
  });
  require(from_spans() == from_vectors() && from_views() == from_vectors(),
          "spmap and the baseline read the same entries");
  const auto add = [&](const char* side, const auto& epoch) {
    trial.contenders.push_back({fmt::format("{}, {}", side, Use::kWhat), [epoch] {
                                  return seconds_of([&] { benchmark::DoNotOptimize(epoch()); });
                                }});
  };
  add("spans", from_spans);
  add("view", from_views);
  add("vectors", from_vectors);
}

Trial sample_trial(const std::string& workload) {
  const Field field = open(workload_file(workload))["x"];
  Trial trial;
  add_sample_epochs<SumOfEntries>(workload, field, trial);
  add_sample_epochs<SumOfFirstEntry>(workload, field, trial);
  trial.score = [workload](const std::vector<double>& seconds) -> std::vector<Score> {
    const auto samples = static_cast<double>(workload_csr(workload).samples());
    const auto score = [&](const char* way, const char* use, double own, double baseline,
                           Target target) {
      return Score{fmt::format("Time of `{}`, reading {}, against CSR in RAM", way, use),
                   fmt::format("{:.0f} ns", own / samples * 1e9),
                   fmt::format("{:.0f} ns", baseline / samples * 1e9), own / baseline, target};
    };
    const Target target{2, 1.2, true};
    return {score("Spans", SumOfEntries::kWhat, seconds[0], seconds[2], target),
            score("Spans", SumOfFirstEntry::kWhat, seconds[3], seconds[5], target),
            score("view(row)", SumOfEntries::kWhat, seconds[1], seconds[2], {}),
            score("view(row)", SumOfFirstEntry::kWhat, seconds[4], seconds[5], {})};
  };
  return trial;
}

const Registration kRowX({"X", all_workloads(), sample_trial});

}  // namespace
}  // namespace spmap::bench
