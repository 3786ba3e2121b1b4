// The four samplers, and the choice among them. format/ORDER.md freezes what they give.

#include "loader/sampler.hpp"

#include <algorithm>
#include <numeric>
#include <queue>

#include "core/fail.hpp"
#include "core/structure.hpp"
#include "loader/groups.hpp"
#include "loader/state.hpp"
#include "loader/weights.hpp"

namespace spmap::detail {
namespace {

constexpr std::uint64_t kSampleDrawStream = 3;
constexpr std::uint64_t kGroupDrawStream = 4;
constexpr std::uint64_t kBatchOrderStream = 5;
constexpr std::uint64_t kFirstGroupStream = std::uint64_t{1} << 62;

/// Part of saved states.
enum class SamplerKind : std::uint8_t { weights = 1, balance, within, drawn_within };

std::uint64_t sampler_hash(SamplerKind kind, std::initializer_list<std::uint64_t> parts) {
  StateHash hash;
  hash.add(static_cast<std::uint64_t>(kind));
  for (const std::uint64_t part : parts) hash.add(part);
  return hash.value();
}

std::uint64_t hash_of_units(const Array& units) {
  StateHash hash;
  for (const std::int64_t own : units.as<std::int64_t>()) hash.add(own);
  return hash.value();
}

/// The values of LoaderOptions::balance.
struct Classes {
  Classes(const Dataset& data, const std::string& field)
      : groups(read_groups(data, field, "balance")), missing(std::ssize(groups.sizes)) {
    if (!groups.minus_one || data[field].category_names().empty()) return;
    missing = *groups.minus_one;
    if (groups.sizes.size() == 1) {
      fail(ErrorCode::invalid_argument, place_of(data[field]),
           "all values are missing (-1), so balance can draw no sample");
    }
  }

  /// The weights with which each class is drawn equally often.
  Array weights() const {
    Array all = Array::allocate(DType::float64, groups.of_sample.size());
    std::int64_t sample = 0;
    for (double& weight : all.as_mutable<double>()) {
      const std::int64_t group = groups.of_sample[sample++];
      weight = group == missing ? 0 : 1 / static_cast<double>(groups.sizes[group]);
    }
    return all;
  }

  Groups groups;
  std::int64_t missing;  ///< The group that is never drawn; past the last if there is none.
};

/// `weights` alone.
class WeightedSampler final : public Sampler {
 public:
  WeightedSampler(Array units, std::int64_t draws) : slots_(std::move(units)) {
    length_ = draws;
    hash_ = sampler_hash(SamplerKind::weights, {hash_of_units(slots_), std::uint64_t(draws)});
    if (!slots_.empty()) table_ = AliasTable(slots_.as_mutable<std::int64_t>());
  }

  void fill(std::uint64_t seed, std::uint64_t epoch, Interval positions,
            std::vector<std::int64_t>& rows) const override {
    rows.resize(positions.size());
    table_.fill({seed, epoch, kSampleDrawStream}, positions.first, rows);
  }

 private:
  Array slots_;
  AliasTable table_;
};

/// `balance` alone: a class, then one of its samples.
class BalancedSampler final : public Sampler {
 public:
  BalancedSampler(const Classes& classes, std::int64_t draws)
      : members_(classes.groups), missing_(classes.missing) {
    length_ = draws;
    hash_ = sampler_hash(SamplerKind::balance,
                         {classes.groups.hash, std::uint64_t(missing_), std::uint64_t(draws)});
  }

  void fill(std::uint64_t seed, std::uint64_t epoch, Interval positions,
            std::vector<std::int64_t>& rows) const override {
    const RandomWords for_classes(seed, epoch, kGroupDrawStream);
    const RandomWords for_samples(seed, epoch, kSampleDrawStream);
    const std::int64_t missing = missing_;
    const std::int64_t classes = members_.groups() - (missing < members_.groups() ? 1 : 0);
    rows.resize(positions.size());
    std::int64_t position = positions.first;
    for (std::int64_t& place : rows) {
      const std::int64_t drawn = below(for_classes.at(position), classes);
      const Interval group = members_.places(drawn + static_cast<std::int64_t>(drawn >= missing));
      place = group.first + below(for_samples.at(position++), group.size());
    }
    members_.samples().look_up(rows);
  }

 private:
  Members members_;
  std::int64_t missing_;
};

/// With `within`, each batch takes batch_size positions, even a short one. So a position tells its
/// step without a look at the batches before it.
std::int64_t positions_of_steps(std::int64_t steps, const LoaderOptions& options) {
  std::int64_t positions = 0;
  if (__builtin_mul_overflow(steps, options.world_size, &positions) ||
      __builtin_mul_overflow(positions, options.batch_size, &positions)) {
    fail(ErrorCode::invalid_argument,
         "with within, {} steps of batch_size {} on {} ranks are too many samples to count", steps,
         options.batch_size, options.world_size);
  }
  return positions;
}

/// `within` alone. The batches are the same stretches of Members in every epoch. A shuffle changes
/// their order, and the order of the samples within each group.
class WithinSampler final : public Sampler {
 public:
  WithinSampler(const Groups& groups, const LoaderOptions& options)
      : members_(groups),
        batch_size_(options.batch_size),
        drops_last_(options.drop_last),
        shuffles_(options.shuffle == Shuffle::full) {
    std::int64_t batches = 0;
    for_each_whole_batch([&](std::int64_t /*group*/, Interval /*places*/) { ++batches; });
    const std::int64_t ranks = options.world_size;
    const std::int64_t lacking = drops_last_ ? 0 : (ranks - batches % ranks) % ranks;
    const std::int64_t samples = members_.samples().size();
    if (batches + lacking > samples) {
      fail(ErrorCode::invalid_argument,
           "{} samples in {} batches within {} cannot give {} ranks the same number of non-empty "
           "batches; set drop_last to leave some out",
           samples, batches, in_quotes(options.within), ranks);
    }
    list_batches(batches + lacking, cuts_for(lacking));
    length_ = positions_of_steps(batches_ / ranks, options);
    hash_ = sampler_hash(SamplerKind::within, {groups.hash, drops_last_ ? 1U : 0U});
  }

  void fill(std::uint64_t seed, std::uint64_t epoch, Interval positions,
            std::vector<std::int64_t>& rows) const override {
    std::int64_t batch = positions.first / batch_size_;
    if (shuffles_) batch = Permutation(batches_, seed, epoch, kBatchOrderStream).at(batch);
    const std::int64_t first = starts_and_groups_[2 * batch];
    const std::int64_t group = starts_and_groups_[2 * batch + 1];
    rows.resize(drops_last_ ? batch_size_ : starts_and_groups_[2 * batch + 2] - first);
    if (shuffles_) {
      members_.fill_shuffled(group, seed, epoch, kFirstGroupStream + group, first, rows);
    } else {
      members_.fill(first, rows);
    }
  }

 private:
  /// Calls `visit(group, places)` for the batches as they are before any is split.
  template <class Visit>
  void for_each_whole_batch(const Visit& visit) const {
    for (std::int64_t group = 0; group < members_.groups(); ++group) {
      for (Interval rest = members_.places(group);
           rest.size() >= (drops_last_ ? batch_size_ : 1);) {
        const std::int64_t end = rest.first + std::min(batch_size_, rest.size());
        visit(group, Interval{std::exchange(rest.first, end), end});
      }
    }
  }

  /// Where to cut, in order, so as to halve the largest batch `count` times; of equals, the last.
  std::vector<std::int64_t> cuts_for(std::int64_t count) const {
    if (count == 0) return {};
    using SizeAndStart = std::pair<std::int64_t, std::int64_t>;
    std::priority_queue<SizeAndStart, std::vector<SizeAndStart>, std::greater<>> kept;
    for_each_whole_batch([&](std::int64_t /*group*/, Interval places) {
      kept.emplace(places.size(), places.first);
      if (std::ssize(kept) > count) kept.pop();
    });
    std::priority_queue<SizeAndStart> largest;
    for (; !kept.empty(); kept.pop()) largest.push(kept.top());
    std::vector<std::int64_t> cuts;
    while (std::ssize(cuts) < count) {
      const auto [size, first] = largest.top();
      largest.pop();
      cuts.push_back(first + size - size / 2);
      largest.emplace(size - size / 2, first);
      largest.emplace(size / 2, cuts.back());
    }
    std::ranges::sort(cuts);
    return cuts;
  }

  void list_batches(std::int64_t batches, const std::vector<std::int64_t>& cuts) {
    const std::int64_t samples = members_.samples().size();
    starts_and_groups_ = NumberTable(2 * batches + 1, samples);
    const auto add = [this](std::int64_t first, std::int64_t group) {
      starts_and_groups_.set(2 * batches_, first);
      starts_and_groups_.set(2 * batches_++ + 1, group);
    };
    auto cut = cuts.begin();
    for_each_whole_batch([&](std::int64_t group, Interval places) {
      add(places.first, group);
      for (; cut != cuts.end() && *cut < places.end; ++cut) add(*cut, group);
    });
    starts_and_groups_.set(2 * batches, samples);
  }

  Members members_;
  std::int64_t batch_size_;
  bool drops_last_;
  bool shuffles_;
  std::int64_t batches_ = 0;
  /// For each batch its first place and its group, side by side; then the end of the last.
  NumberTable starts_and_groups_;
};

/// `within` with `weights` or `balance`: a group by its total weight, then a full batch from it.
class DrawnWithinSampler final : public Sampler {
 public:
  DrawnWithinSampler(const Groups& groups, const Array& units, std::int64_t draws,
                     const LoaderOptions& options)
      : members_(groups),
        batch_size_(options.batch_size),
        sample_slots_(Array::allocate(DType::int64, units.size())),
        group_slots_(groups.sizes.size()),
        samples_of_group_(groups.sizes.size()) {
    const std::int64_t steps = options.drop_last || draws == 0
                                   ? draws / batch_size_ / options.world_size
                                   : (draws - 1) / batch_size_ / options.world_size + 1;
    length_ = positions_of_steps(steps, options);
    hash_ = sampler_hash(SamplerKind::drawn_within,
                         {groups.hash, hash_of_units(units), std::uint64_t(draws)});
    const std::span slots = sample_slots_.as_mutable<std::int64_t>();
    for (std::int64_t place = 0; place < std::ssize(slots); ++place) {
      slots[place] = data_of<std::int64_t>(units)[members_.samples()[place]];
    }
    for (std::int64_t group = 0; group < members_.groups(); ++group) {
      const Interval places = members_.places(group);
      const std::span own = slots.subspan(places.first, places.size());
      group_slots_[group] = std::reduce(own.begin(), own.end());
      if (group_slots_[group] > 0) samples_of_group_[group] = AliasTable(own);
    }
    if (!group_slots_.empty()) groups_ = AliasTable(group_slots_);
  }

  void fill(std::uint64_t seed, std::uint64_t epoch, Interval positions,
            std::vector<std::int64_t>& rows) const override {
    const std::int64_t group =
        groups_.draw(RandomWords(seed, epoch, kGroupDrawStream).at(positions.first / batch_size_));
    rows.resize(positions.size());
    samples_of_group_[group].fill({seed, epoch, kSampleDrawStream}, positions.first, rows);
    const std::int64_t first = members_.places(group).first;
    for (std::int64_t& place : rows) place += first;
    members_.samples().look_up(rows);
  }

 private:
  Members members_;
  std::int64_t batch_size_;
  Array sample_slots_;
  std::vector<std::int64_t> group_slots_;
  AliasTable groups_;
  std::vector<AliasTable> samples_of_group_;
};

void check_sampler_options(const LoaderOptions& options, std::int64_t samples) {
  const char* drawing = drawing_option(options);
  if (options.shuffle == Shuffle::blocks && (drawing != nullptr || !options.within.empty())) {
    fail(ErrorCode::invalid_argument,
         "{} cannot be combined with shuffle 'blocks'; use the full shuffle (shuffle=True)",
         drawing != nullptr ? drawing : "within");
  }
  if (drawing != nullptr && options.shuffle == Shuffle::none) {
    fail(ErrorCode::invalid_argument,
         "{} draws samples at random, so it needs the full shuffle (shuffle=True)", drawing);
  }
  if (!options.samples_per_epoch) return;
  if (drawing == nullptr) {
    fail(ErrorCode::invalid_argument, "samples_per_epoch needs weights or balance");
  }
  if (*options.samples_per_epoch < 1) {
    fail(ErrorCode::invalid_argument, "samples_per_epoch must be at least 1, not {}",
         *options.samples_per_epoch);
  }
  if (samples == 0) {
    fail(ErrorCode::invalid_argument, "samples_per_epoch is {}, but there are no samples to draw",
         *options.samples_per_epoch);
  }
}

}  // namespace

std::shared_ptr<const Sampler> make_sampler(const Dataset& data, const LoaderOptions& options) {
  const bool has_weights = !std::holds_alternative<std::monostate>(options.weights);
  const bool balances = !options.balance.empty();
  if (has_weights && balances) {
    fail(ErrorCode::invalid_argument, "weights and balance exclude each other; give one of them");
  }
  check_sampler_options(options, data.size());
  const std::int64_t draws = options.samples_per_epoch.value_or(data.size());

  if (options.within.empty()) {
    if (balances) return std::make_shared<BalancedSampler>(Classes(data, options.balance), draws);
    if (!has_weights) return nullptr;
    return std::make_shared<WeightedSampler>(to_units(read_weights(data, options)), draws);
  }
  const Groups groups = read_groups(data, options.within, "within");
  if (!has_weights && !balances) return std::make_shared<WithinSampler>(groups, options);
  Array weights = balances ? Classes(data, options.balance).weights() : read_weights(data, options);
  return std::make_shared<DrawnWithinSampler>(groups, to_units(std::move(weights)), draws, options);
}

}  // namespace spmap::detail
