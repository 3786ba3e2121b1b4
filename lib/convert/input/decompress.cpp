// Decompresses gzip, bzip2, xz, zstd and bare deflate, each through its format's own library.
//
// Boost.Iostreams 1.74 wraps the same libraries, and was measured in their place. It took all of 20
// zstd streams that were cut off for whole ones, and it refused gzip, bzip2 and zstd data that is
// padded with zeros. It also has no setting that bounds the window of an xz stream.

#define ZLIB_CONST
#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <utility>

#include "convert/input/input.hpp"
#include "core/fail.hpp"

namespace spmap::detail {
namespace {

// A stream declares how much memory its decoder must take, so the declaration needs a bound.
constexpr int kMaxWindowBits = 28;
constexpr std::size_t kCompressionMagicBytes = 10;

/// Decodes one member of a compressed stream, and checks its checksum.
class Decoder {
 public:
  struct Step {
    std::size_t consumed = 0;
    std::size_t produced = 0;
    bool ended = false;           ///< The member is complete.
    const char* fault = nullptr;  ///< Why the data is invalid, if it is.
  };

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  /// Both sizes must fit 32 bits.
  virtual Step decode(std::string_view from, std::span<char> into) = 0;
};

/// zlib takes the kind of frame from `WindowBits`.
template <int WindowBits>
class DeflateDecoder final : public Decoder {
 public:
  DeflateDecoder() {
    if (inflateInit2(&state_, WindowBits) != Z_OK) throw std::bad_alloc();
  }
  ~DeflateDecoder() override { inflateEnd(&state_); }

  Step decode(std::string_view from, std::span<char> into) override {
    state_.next_in = reinterpret_cast<const Bytef*>(from.data());
    state_.avail_in = static_cast<uInt>(from.size());
    state_.next_out = reinterpret_cast<Bytef*>(into.data());
    state_.avail_out = static_cast<uInt>(into.size());
    const int status = inflate(&state_, Z_NO_FLUSH);
    Step step{from.size() - state_.avail_in, into.size() - state_.avail_out,
              status == Z_STREAM_END};
    if (!step.ended && status != Z_OK && status != Z_BUF_ERROR) {
      step.fault = state_.msg != nullptr ? state_.msg : zError(status);
    }
    return step;
  }

 private:
  z_stream state_{};
};

class Bzip2Decoder final : public Decoder {
 public:
  Bzip2Decoder() {
    if (BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&state_); }

  Step decode(std::string_view from, std::span<char> into) override {
    state_.next_in = const_cast<char*>(from.data());  // Only read; the C interface lacks const.
    state_.avail_in = static_cast<unsigned>(from.size());
    state_.next_out = into.data();
    state_.avail_out = static_cast<unsigned>(into.size());
    const int status = BZ2_bzDecompress(&state_);
    if (status == BZ_MEM_ERROR) throw std::bad_alloc();
    Step step{from.size() - state_.avail_in, into.size() - state_.avail_out,
              status == BZ_STREAM_END};
    if (!step.ended && status != BZ_OK) step.fault = "invalid data or checksum";
    return step;
  }

 private:
  bz_stream state_{};
};

class XzDecoder final : public Decoder {
 public:
  XzDecoder() {
    constexpr std::uint64_t kMemoryLimit = (std::uint64_t{1} << kMaxWindowBits) + (1U << 20U);
    if (lzma_stream_decoder(&state_, kMemoryLimit, 0) != LZMA_OK) throw std::bad_alloc();
  }
  ~XzDecoder() override { lzma_end(&state_); }

  Step decode(std::string_view from, std::span<char> into) override {
    state_.next_in = reinterpret_cast<const std::uint8_t*>(from.data());
    state_.avail_in = from.size();
    state_.next_out = reinterpret_cast<std::uint8_t*>(into.data());
    state_.avail_out = into.size();
    const lzma_ret status = lzma_code(&state_, LZMA_RUN);
    if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
    Step step{from.size() - state_.avail_in, into.size() - state_.avail_out,
              status == LZMA_STREAM_END};
    if (status == LZMA_MEMLIMIT_ERROR) {
      step.fault = "its window is past the limit of 256 MiB";
    } else if (!step.ended && status != LZMA_OK && status != LZMA_BUF_ERROR) {
      step.fault = "invalid data or checksum";
    }
    return step;
  }

 private:
  lzma_stream state_{};
};

class ZstdDecoder final : public Decoder {
 public:
  ZstdDecoder() : state_(ZSTD_createDCtx()) {
    if (state_ == nullptr) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(state_, ZSTD_d_windowLogMax, kMaxWindowBits);
  }
  ~ZstdDecoder() override { ZSTD_freeDCtx(state_); }

  Step decode(std::string_view from, std::span<char> into) override {
    ZSTD_inBuffer input{from.data(), from.size(), 0};
    ZSTD_outBuffer output{into.data(), into.size(), 0};
    const std::size_t status = ZSTD_decompressStream(state_, &output, &input);
    return {input.pos, output.pos, status == 0,
            ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  }

 private:
  ZSTD_DCtx* state_;
};

template <class Kind>
std::unique_ptr<Decoder> make_decoder_of() {
  return std::make_unique<Kind>();
}

// "BZh" could start a line of text, so the mark of the first block, or of the end, counts too.
bool starts_bzip2(std::string_view head) {
  if (head.size() < kCompressionMagicBytes || !head.starts_with("BZh")) return false;
  const std::string_view mark = head.substr(4, 6);
  return mark == "1AY&SY" || mark == "\x17\x72\x45\x38\x50\x90";
}

// pzstd starts its output with a skippable frame.
bool starts_zstd(std::string_view head) {
  return head.starts_with("\x28\xb5\x2f\xfd") ||
         (head.size() >= 4 && (head[0] & 0xf0) == 0x50 && head.substr(1, 3) == "\x2a\x4d\x18");
}

struct Compression {
  std::string_view name;
  std::unique_ptr<Decoder> (*make_decoder)();
  /// Whether compression_of() recognises the start of a member.
  bool has_magic = true;
};

/// Null unless `head` starts a member.
const Compression* compression_of(std::string_view head) {
  static constexpr Compression kGzip{"gzip", make_decoder_of<DeflateDecoder<MAX_WBITS + 16>>};
  static constexpr Compression kBzip2{"bzip2", make_decoder_of<Bzip2Decoder>};
  static constexpr Compression kXz{"xz", make_decoder_of<XzDecoder>};
  static constexpr Compression kZstd{"zstd", make_decoder_of<ZstdDecoder>};
  if (head.starts_with("\x1f\x8b\x08")) return &kGzip;
  if (starts_bzip2(head)) return &kBzip2;
  if (head.starts_with("\xfd\x37zXZ")) return &kXz;
  if (starts_zstd(head)) return &kZstd;
  return nullptr;
}

class DecompressingSource final : public ByteSource {
 public:
  DecompressingSource(InputStream stream, const Compression& compression)
      : stream_(std::move(stream)), compression_(&compression) {}

  std::size_t read_some(std::span<char> into) override {
    if (into.empty()) return 0;
    into = into.first(std::min(into.size(), kMaxStepBytes));
    while (decoder_ != nullptr || start_member()) {
      if (pending_.empty()) pending_ = stream_.peek(kReadBytes);
      const Decoder::Step step = decoder_->decode(pending_, into);
      consume(step.consumed);
      if (step.fault != nullptr) refuse(fmt::format("is damaged ({})", step.fault));
      if (step.ended) {
        decoder_.reset();
      } else if (step.consumed == 0 && step.produced == 0) {
        refuse("is cut off");
      }
      if (step.produced != 0) return step.produced;
    }
    return 0;
  }

 private:
  static constexpr std::size_t kReadBytes = std::size_t{64} << 10;
  static constexpr std::size_t kMaxStepBytes = std::size_t{1} << 30;

  void consume(std::size_t count) {
    stream_.skip(count);
    pending_.remove_prefix(count);
    offset_ += count;
  }

  /// False at the end of the stream. Skips the zeros with which tapes and xz pad a member.
  bool start_member() {
    for (;;) {
      pending_ = stream_.peek(kCompressionMagicBytes);
      if (pending_.empty()) return false;
      if (pending_.front() != '\0' || !compression_->has_magic) break;
      consume(std::min(pending_.find_first_not_of('\0'), pending_.size()));
    }
    if (compression_->has_magic && compression_of(pending_) != compression_) {
      refuse("is followed by other data");
    }
    decoder_ = compression_->make_decoder();
    return true;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    fail(ErrorCode::format, stream_.place(), "the {} stream {} at byte {}", compression_->name,
         cause, offset_);
  }

  InputStream stream_;
  const Compression* compression_;
  std::unique_ptr<Decoder> decoder_;
  std::string_view pending_;  // Peeked from stream_, and not yet decoded.
  std::uint64_t offset_ = 0;
};

InputStream decoded_as(const Compression& compression, InputStream stream) {
  ErrorPlace place = stream.place();
  return {std::make_unique<DecompressingSource>(std::move(stream), compression), std::move(place)};
}

}  // namespace

bool is_compressed(InputStream& stream) {
  return compression_of(stream.peek(kCompressionMagicBytes)) != nullptr;
}

InputStream decompressed(InputStream stream) {
  // Twice, because downloads are sometimes compressed again on their way.
  for (int layer = 0; layer < 2; ++layer) {
    const Compression* compression = compression_of(stream.peek(kCompressionMagicBytes));
    if (compression == nullptr) break;
    stream = decoded_as(*compression, std::move(stream));
  }
  return stream;
}

InputStream inflated(InputStream stream, DeflateFrame frame) {
  static constexpr Compression kBare{"deflate", make_decoder_of<DeflateDecoder<-MAX_WBITS>>, false};
  static constexpr Compression kZlib{"zlib", make_decoder_of<DeflateDecoder<MAX_WBITS>>, false};
  return decoded_as(frame == DeflateFrame::zlib ? kZlib : kBare, std::move(stream));
}

}  // namespace spmap::detail
