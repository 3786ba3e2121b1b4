// Rows A, B, C, K, L and S: opening, size, and random batches from the page cache.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <cstring>

#include "epoch.hpp"
#include "spmap/writer.hpp"

namespace spmap::bench {
namespace {

Contender open_and_first_row(std::string name, const std::filesystem::path& path, const Csr& csr) {
  static constexpr std::int64_t kFirstRow[] = {0};
  require_same_batches(open(path)["x"], CopyLoop(csr), kFirstRow);
  return {std::move(name), [path] {
            constexpr int kOpens = 1000;
            double seconds = 0;
            for (int i = 0; i < kOpens; ++i) {
              std::optional<Dataset> data;
              seconds += seconds_of([&] { data.emplace(open(path))["x"].gather(kFirstRow); });
            }
            return seconds / kOpens;
          }};
}

Trial open_trial(const std::string& workload) {
  const Csr& csr = workload_csr(workload);
  const auto tenth = scratch_path(workload + ".tenth.spmap");
  save(tenth, csr.head(csr.samples() / 10));
  return {{open_and_first_row("whole", workload_file(workload), csr),
           open_and_first_row("tenth", tenth, csr)},
          [](const std::vector<double>& seconds) -> std::vector<Score> {
            return {{"Open and first row, against a tenth of the rows",
                     time_text(seconds[0]),
                     time_text(seconds[1]),
                     seconds[0] / seconds[1],
                     {1.5, {}, true}},
                    {"Open and first row",
                     time_text(seconds[0]),
                     "",
                     seconds[0] * 1e6,
                     {{}, 25, true},
                     " µs"}};
          }};
}

Contender copy_loop_epoch(const std::string& workload) {
  return {"loop",
          [loop = CopyLoop(workload_csr(workload)), rows = shuffled_rows(workload)]() mutable {
            return seconds_of([&] { gather_all(loop, rows); });
          }};
}

Contender sequential_copy(const Csr& csr) {
  return {"memcpy", [&csr, copy = std::make_shared<Csr>(csr)] {
            return seconds_of([&] {
              std::memcpy(copy->indices.data(), csr.indices.data(),
                          std::span(csr.indices).size_bytes());
              std::memcpy(copy->values.data(), csr.values.data(),
                          std::span(csr.values).size_bytes());
              benchmark::ClobberMemory();
            });
          }};
}

Trial gather_trial(const std::string& workload) {
  return {{later_epoch("spmap", open(workload_file(workload))["x"], workload),
           copy_loop_epoch(workload), sequential_copy(workload_csr(workload))},
          [workload](const std::vector<double>& seconds) -> std::vector<Score> {
            return {
                epoch_score("Random batches, against a copy loop in RAM", workload, seconds[0],
                            seconds[1], {.must_reach = for_workload(workload, 1.3, 1.3, 1.1)}),
                epoch_score("Random batches, against one sequential memcpy", workload, seconds[0],
                            seconds[2], {.goal = for_workload(workload, 0.8, 0.5, 0.95)})};
          }};
}

Contender first_epoch(std::string name, const std::string& workload, bool verify) {
  return {std::move(name), [=, batch = Tensor()]() mutable {
            const Field field = open(workload_file(workload), {.verify = verify})["x"];
            return seconds_of([&] { gather_all(field, shuffled_rows(workload), batch); });
          }};
}

Trial checksum_trial(const std::string& workload) {
  const auto path = workload_file(workload);
  return {{first_epoch("first", workload, true), first_epoch("first_unverified", workload, false),
           later_epoch("later", open(path)["x"], workload),
           later_epoch("later_unverified", open(path, {.verify = false})["x"], workload)},
          [workload](const std::vector<double>& seconds) -> std::vector<Score> {
            return {epoch_score("First epoch, against `verify=false`", workload, seconds[0],
                                seconds[1], {0.6, 0.85}),
                    epoch_score("Later epoch, against `verify=false`", workload, seconds[2],
                                seconds[3], {0.9, 1})};
          }};
}

Contender bytes_per_entry(const std::string& workload, Encoding encoding) {
  return {
      std::string(name_of(encoding)), [=] {
        return static_cast<double>(std::filesystem::file_size(workload_file(workload, encoding))) /
               static_cast<double>(workload_csr(workload).values.size());
      }};
}

Trial size_trial(const std::string& workload) {
  require_same_batches(open(workload_file(workload, Encoding::packed))["x"],
                       CopyLoop(workload_csr(workload)), shuffled_rows(workload));
  return {{bytes_per_entry(workload, Encoding::packed), bytes_per_entry(workload, Encoding::plain)},
          [workload](const std::vector<double>& sizes) -> std::vector<Score> {
            const Target target{for_workload(workload, 5.3, 2.6, 1.3),
                                for_workload(workload, 4.4, 2.1, 1.0), true};
            return {{"Packed bytes per entry, beside plain", fmt::format("{:.2f} B", sizes[0]),
                     fmt::format("{:.2f} B", sizes[1]), sizes[0], target, " B"}};
          }};
}

/// Later epochs over `path`, against the workload's plain file.
Trial against_plain_file(const std::string& what, const std::filesystem::path& path,
                         const std::string& workload, Target target) {
  return {{later_epoch("spmap", open(path)["x"], workload),
           later_epoch("plain_file", open(workload_file(workload))["x"], workload)},
          [=](const std::vector<double>& seconds) -> std::vector<Score> {
            return {epoch_score(what, workload, seconds[0], seconds[1], target)};
          }};
}

Trial packed_trial(const std::string& workload) {
  return against_plain_file("Packed random batches, against plain",
                            workload_file(workload, Encoding::packed), workload, {0.9, 1.5});
}

Trial shards_trial(const std::string& workload) {
  constexpr std::size_t kShards = 1000;
  const Csr& csr = workload_csr(workload);
  const auto path = scratch_path(workload + ".shards");
  // A shard ends with the sample that fills it, so aim one sample short.
  const std::uint64_t size_bytes = std::filesystem::file_size(workload_file(workload));
  const std::uint64_t shard_size =
      size_bytes / kShards - size_bytes / 300'000 - size_bytes / csr.samples();
  const std::size_t shards =
      save(path, csr.head(csr.samples()), {.sync = false, .shard_size_bytes = shard_size})
          .shards.size();
  require(shards >= kShards, fmt::format("there are {} shards, not {}", kShards, shards));
  return against_plain_file(fmt::format("Random batches over {} shards, against one file", shards),
                            path, workload, {0.8, 1});
}

const Registration kRowA({"A", {"clicks"}, open_trial});
const Registration kRowB({"B", all_workloads(), gather_trial});
const Registration kRowC({"C", all_workloads(), checksum_trial});
const Registration kRowK(
    {.row = "K", .workloads = all_workloads(), .prepare = size_trial, .rounds = 1});
const Registration kRowL({"L", all_workloads(), packed_trial});
const Registration kRowS({"S", all_workloads(), shards_trial});

}  // namespace
}  // namespace spmap::bench
