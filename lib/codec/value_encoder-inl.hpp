// Chooses how one sample's values are stored, and writes them. From the bottom up: a table of the
// distinct words, a mask around the usual word, and the choice among these and
// word_encoder-inl.hpp.

#if defined(SPMAP_CODEC_VALUE_ENCODER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SPMAP_CODEC_VALUE_ENCODER_INL
#undef SPMAP_CODEC_VALUE_ENCODER_INL
#else
#define SPMAP_CODEC_VALUE_ENCODER_INL
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "codec/word_encoder-inl.hpp"

#include "codec/simd_targets.hpp"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace spmap::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A form that is slower to read is taken only if it saves an eighth.
constexpr bool saves_enough(std::size_t size_bytes, std::size_t other_size_bytes) {
  return size_bytes < other_size_bytes - other_size_bytes / 8;
}

/// Room for `size` values in a buffer that only grows.
template <class T>
T* room_for(std::vector<T>& buffer, std::size_t size) {
  if (buffer.size() < size) buffer.resize(size);
  return buffer.data();
}

/// Writes a list of words by WordEncoder or, if that is shorter, as ValueMode::table.
template <class Word>
class ListEncoder {
 public:
  using Bits = typename Word::Bits;

  explicit ListEncoder(DType dtype) : direct_(dtype), table_encoder_(dtype) {}

  /// Returns the size in bytes. `words` must stay valid until write(), and must not be empty.
  std::size_t plan(WordList<Bits> words, bool may_tabulate) {
    words_ = words;
    has_table_ = false;
    const std::size_t direct_size = direct_.plan(words, true);
    // A table seldom beats a byte for each word, and looking for one would slow every write.
    constexpr std::size_t kParameterBytes = 4;
    if (!may_tabulate || direct_size <= words.count + words.count / 8 + kParameterBytes ||
        !find_distinct()) {
      return direct_size;
    }
    sort_by_frequency();
    const std::size_t table_size =
        table_encoder_.plan({reinterpret_cast<const std::byte*>(table_.data()), distinct_}, false) +
        varint_size_bytes(distinct_ << kValueModeBits) + places_.plan(words.count, places());
    has_table_ = saves_enough(table_size, direct_size);
    return has_table_ ? table_size : direct_size;
  }

  ValueMode mode() const { return has_table_ ? ValueMode::table : direct_.mode(); }

  std::byte* write(std::byte* out) {
    if (!has_table_) return direct_.write(out);
    out = table_encoder_.write(write_head({distinct_, table_encoder_.mode()}, out));
    return places_.write(places(), out);
  }

 private:
  using Place = std::uint16_t;

  struct Distinct {
    Bits word;
    std::uint32_t uses;
  };

  /// Numbers the distinct words by first appearance. False if there are too many for a table to
  /// pay.
  bool find_distinct() {
    const WordList<Bits> words = words_;
    const std::size_t most = std::min(kMaxTableWords, words.count * 2 / 3);
    // An open hash table that is at most half full. A slot is 0, or a word's number plus 1.
    const std::size_t slot_count = std::bit_ceil(2 * most + 2);
    const int shift = 64 - std::countr_zero(slot_count);
    Place* const slots = room_for(slots_, slot_count);
    std::fill_n(slots, slot_count, Place{0});
    Distinct* const found = room_for(found_, most);
    Place* const numbers = room_for(numbers_, words.count);
    std::size_t distinct = 0;
    for (std::size_t i = 0; i < words.count; ++i) {
      const Bits word = words[i];
      // The high bits of a float64 may be all that differs.
      const std::uint64_t folded = word ^ std::uint64_t{word} >> 32;
      std::size_t slot = folded * 0x9e3779b97f4a7c15 >> shift;
      while (slots[slot] != 0 && found[slots[slot] - 1].word != word) {
        slot = (slot + 1) & (slot_count - 1);
      }
      if (slots[slot] == 0) {
        if (distinct == most) return false;
        found[distinct] = {word, 0};
        slots[slot] = static_cast<Place>(++distinct);
      }
      numbers[i] = static_cast<Place>(slots[slot] - 1);
      ++found[numbers[i]].uses;
    }
    distinct_ = distinct;
    return true;
  }

  /// Frequent words come first, so that most groups of places are narrow.
  void sort_by_frequency() {
    std::uint64_t* const keys = room_for(keys_, distinct_);
    for (std::size_t i = 0; i < distinct_; ++i) keys[i] = std::uint64_t{~found_[i].uses} << 16 | i;
    std::sort(keys, keys + distinct_);
    Bits* const table = room_for(table_, distinct_);
    Place* const place_of = room_for(place_of_, distinct_);
    for (std::size_t place = 0; place < distinct_; ++place) {
      const auto number = static_cast<Place>(keys[place]);
      table[place] = found_[number].word;
      place_of[number] = static_cast<Place>(place);
    }
  }

  /// What StreamWriter takes its numbers from.
  auto places() const {
    return [numbers = numbers_.data(), place_of = place_of_.data()](std::size_t first,
                                                                    std::size_t size, Place* out) {
      for (std::size_t i = 0; i < size; ++i) out[i] = place_of[numbers[first + i]];
    };
  }

  WordList<Bits> words_;
  WordEncoder<Word> direct_;
  bool has_table_ = false;

  std::size_t distinct_ = 0;
  std::vector<Place> slots_;
  std::vector<Distinct> found_;
  std::vector<Place> numbers_;  // For each word, its number in `found_`.
  std::vector<std::uint64_t> keys_;
  std::vector<Place> place_of_;  // For each of `found_`, its place in `table_`.
  std::vector<Bits> table_;
  WordEncoder<Word> table_encoder_;
  StreamWriter<Place> places_;
};

/// Writes words of which many are one usual word: a mask, and a list of the others.
template <class Word>
class MaskEncoder {
 public:
  using Bits = typename Word::Bits;

  explicit MaskEncoder(DType dtype) : one_(static_cast<Bits>(bits_of_one(dtype))), list_(dtype) {}

  /// Makes the mask, and returns how many words are the usual one. `words` must stay valid until
  /// plan().
  std::size_t mark(WordList<Bits> words, Bits usual) {
    words_ = words;
    usual_ = usual;
    std::uint64_t* const mask = room_for(mask_, words.count / 64 + 1);
    std::size_t listed = 0;
    for (std::size_t first = 0; first < words.count; first += 64) {
      mask[first / 64] = differing_bits(first, std::min<std::size_t>(words.count - first, 64));
      listed += hwy::PopCount(mask[first / 64]);
    }
    listed_count_ = listed;
    return words.count - listed;
  }

  /// Returns the size in bytes, with the head's form if one is needed. Some word must be marked.
  std::size_t plan() {
    const WordList<Bits> words = words_;
    Bits* next = room_for(listed_, listed_count_);
    for (std::size_t first = 0; first < words.count; first += 64) {
      for (std::uint64_t bits = mask_[first / 64]; bits != 0; bits &= bits - 1) {
        *next++ = words[first + std::countr_zero(bits)];
      }
    }
    const std::size_t mask_size = mask_size_bytes(words.count);
    const std::size_t counts_size = plan_counts();
    // A list spends 3 bytes or more on its stream, after the form and the usual word.
    are_counts_ = counts_size <= 1 + sizeof(Bits) + 3;
    if (are_counts_) return mask_size + counts_size;
    const std::size_t list_size =
        1 + sizeof(Bits) +
        list_.plan({reinterpret_cast<const std::byte*>(listed_.data()), listed_count_}, true);
    are_counts_ = counts_size <= list_size;
    return mask_size + std::min(counts_size, list_size);
  }

  ValueMode mode() const { return are_counts_ ? ValueMode::counts : list_.mode(); }

  std::byte* write(std::byte* out) {
    if (!are_counts_) out = store_unaligned(usual_, out);
    out = std::copy_n(reinterpret_cast<const std::byte*>(mask_.data()),
                      mask_size_bytes(words_.count), out);
    if (!are_counts_) return list_.write(out);
    *out++ = static_cast<std::byte>(count_width_);
    for (std::size_t first = 0; first < listed_count_; first += kGroupSize) {
      pack_group(&counts_[first], count_width_, out + first / kGroupSize * count_width_);
    }
    return out + group_size_bytes(listed_count_, count_width_);
  }

 private:
  /// A bit for each of up to 64 words from `first` on, set if it is not the usual one.
  std::uint64_t differing_bits(std::size_t first, std::size_t count) const {
    const hn::CappedTag<Bits, 32> tag;
    const auto* const words = reinterpret_cast<const Bits*>(words_.data) + first;
    std::uint64_t bits = 0;
    const auto add = [&](std::size_t i) HWY_ATTR {
      std::uint64_t some = 0;
      hn::StoreMaskBits(tag, hn::LoadU(tag, words + i) != hn::Set(tag, usual_),
                        reinterpret_cast<std::uint8_t*>(&some));
      bits |= some << i;
    };
    if (count < hn::Lanes(tag)) {
      for (std::size_t i = 0; i < count; ++i)
        bits |= std::uint64_t{words_[first + i] != usual_} << i;
      return bits;
    }
    // The last vector overlaps the one before, so that nothing is read past the words.
    for (std::size_t i = 0; i + hn::Lanes(tag) < count; i += hn::Lanes(tag)) add(i);
    add(count - hn::Lanes(tag));
    return bits;
  }

  /// The size after the mask in ValueMode::counts.
  std::size_t plan_counts() {
    if constexpr (Word::kHasWholeMode) {
      if (usual_ != one_ || listed_count_ > kMaxCountsListed) return GroupWidths::kImpossibleSize;
      const WholeMode<Word> mode{kLeastCount};
      unsigned any = 0;
      for (std::size_t i = 0; i < listed_count_; ++i) {
        counts_[i] =
            static_cast<std::uint8_t>(WordEncoder<Word>::whole_number_of(listed_[i]) - kLeastCount);
        if (mode.word_of(counts_[i]) != listed_[i]) return GroupWidths::kImpossibleSize;
        any |= counts_[i];
      }
      std::fill_n(&counts_[listed_count_], kGroupSize, std::uint8_t{0});
      count_width_ = static_cast<unsigned>(std::bit_width(any));
      return 1 + group_size_bytes(listed_count_, count_width_);
    }
    return GroupWidths::kImpossibleSize;
  }

  Bits one_;
  Bits usual_ = 0;
  WordList<Bits> words_;
  std::vector<std::uint64_t> mask_;
  std::vector<Bits> listed_;
  std::size_t listed_count_ = 0;
  ListEncoder<Word> list_;

  bool are_counts_ = false;
  std::array<std::uint8_t, kMaxCountsListed + kGroupSize> counts_{};
  unsigned count_width_ = 0;
};

struct ValuePlan {
  ValueMode mode = ValueMode::raw;
  bool has_mask = false;
  std::size_t size_bytes = 0;
};

/// Chooses the form of one sample's values, then writes them. No form takes more room than raw.
template <class Word>
class ValueEncoder {
 public:
  explicit ValueEncoder(DType dtype)
      : value_size_(size_of(dtype)),
        one_{static_cast<Bits>(bits_of_one(dtype)), 0},
        list_(dtype),
        mask_(dtype) {}

  /// `values` must stay valid until write(), and `count` must not be 0.
  ValuePlan plan(const std::byte* values, std::size_t count) {
    words_ = {values, count * value_size_ / sizeof(Bits)};
    uses_mask_ = false;
    if (std::memcmp(values, values + value_size_, (count - 1) * value_size_) == 0) {
      const bool are_ones = std::memcmp(values, one_, value_size_) == 0;
      return plan_ = {are_ones ? ValueMode::ones : ValueMode::constant, false,
                      are_ones ? 0 : value_size_};
    }
    const auto [usual, repeats] = probe();
    const std::size_t words = words_.count;
    const std::size_t usual_count = repeats ? mask_.mark(words_, usual) : 0;
    const std::size_t mask_size =
        usual_count * 8 > words ? mask_.plan() : GroupWidths::kImpossibleSize;
    // Here most groups of eight would be as wide as their listed words, so a mask is sure to pay.
    constexpr std::size_t kLongList = 256;
    const bool mask_pays = words >= kLongList && usual_count * 5 > words * 3 &&
                           usual_count * 8 < words * 7 && mask_size < words_.size_bytes();
    if (!mask_pays) {
      // A long list may have a short table although no word was probed twice. But where half of
      // the words are one, a mask over a table is shorter than a table.
      const bool may_tabulate = (repeats || words >= kLongList) && usual_count * 2 < words;
      const std::size_t list_size = list_.plan(words_, may_tabulate);
      if (!saves_enough(mask_size, list_size)) return plan_ = {list_.mode(), false, list_size};
    }
    uses_mask_ = true;
    const bool has_mask = mask_.mode() != ValueMode::counts;
    return plan_ = {mask_.mode(), has_mask, mask_size - (has_mask ? 1 : 0)};
  }

  std::byte* write(std::byte* out) {
    if (plan_.mode == ValueMode::ones || plan_.mode == ValueMode::constant) {
      return std::copy_n(words_.data, plan_.size_bytes, out);
    }
    return uses_mask_ ? mask_.write(out) : list_.write(out);
  }

 private:
  using Bits = typename Word::Bits;

  struct Probe {
    Bits usual;
    bool repeats;
  };

  /// The most frequent of 16 words from two places in the sample, and whether it came twice.
  Probe probe() const {
    constexpr std::size_t kProbes = 16;
    std::array<Bits, kProbes> probes{};
    const std::size_t count = std::min(kProbes, words_.count);
    if (count < kProbes) {
      std::memcpy(probes.data(), words_.data, words_.size_bytes());
    } else {
      const std::size_t skipped = (words_.count - kProbes) / 4;
      for (const std::size_t half : {0, 1}) {
        const std::size_t first = half == 0 ? skipped : words_.count - skipped - kProbes / 2;
        std::memcpy(&probes[half * kProbes / 2], words_.data + first * sizeof(Bits),
                    sizeof probes / 2);
      }
    }
    const hn::CappedTag<Bits, kProbes> tag;
    std::size_t best = 0;  // The matches, and below them the probe's position.
    for (std::size_t i = 0; i < count; ++i) {
      std::size_t matches = 0;
      for (std::size_t lane = 0; lane < kProbes; lane += hn::Lanes(tag)) {
        const auto same = hn::LoadU(tag, &probes[lane]) == hn::Set(tag, probes[i]);
        matches += hn::CountTrue(tag, same);
      }
      if (probes[i] == 0) matches -= kProbes - count;
      best = std::max(best, matches * kProbes + i);
    }
    return {probes[best % kProbes], best / kProbes > 1};
  }

  std::size_t value_size_;
  Bits one_[2];

  WordList<Bits> words_;
  ValuePlan plan_;
  bool uses_mask_ = false;
  ListEncoder<Word> list_;
  MaskEncoder<Word> mask_;
};

}  // namespace spmap::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SPMAP_CODEC_VALUE_ENCODER_INL
