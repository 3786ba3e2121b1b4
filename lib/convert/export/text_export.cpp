#include "convert/export/text_export.hpp"

#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "convert/format.hpp"
#include "core/threads.hpp"

namespace spmap::detail {
namespace {

/// About what a part and its text take.
constexpr std::size_t kTextPartBytes = std::size_t{8} << 20;
constexpr std::size_t kPartsPerThread = 4;

/// Appends a whole gzip member. Members may follow one another, so threads can each make one.
void append_gzip_member(std::string_view text, TextBuffer& out) {
  constexpr int kGzipWindowBits = 15 + 16;
  constexpr int kMemoryLevel = 8;
  constexpr std::size_t kStepBytes = std::size_t{1} << 20;
  z_stream state{};
  if (deflateInit2(&state, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_streamp)> cleanup(&state, deflateEnd);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    const std::size_t offered = std::min(text.size(), kStepBytes);
    state.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(text.data()));
    state.avail_in = offered;
    state.next_out = reinterpret_cast<Bytef*>(out.room_for(kStepBytes));
    state.avail_out = kStepBytes;
    status = deflate(&state, offered == text.size() ? Z_FINISH : Z_NO_FLUSH);
    text.remove_prefix(offered - state.avail_in);
    out.end_at(reinterpret_cast<char*>(state.next_out));
  }
}

/// Formats a few parts at a time on all threads, and writes them in order.
class TextExport {
 public:
  TextExport(const ExportJob& job, const PartFormatter& format)
      : file_(job.file),
        format_(format),
        threads_(thread_count(job.options.threads)),
        gzip_(compression_extension(file_.name()) == ".gz") {
    slots_.resize(std::clamp<std::size_t>(job.options.memory_bytes / kTextPartBytes, 1,
                                          kPartsPerThread * threads_));
  }

  void write_head(std::string_view head) {
    slots_[0].text.append(head);
    compress(slots_[0]);
    write(slots_[0]);
  }

  void add(ExportPart part) {
    slots_[waiting_++].part = std::move(part);
    if (waiting_ == slots_.size()) flush();
  }

  void flush() {
    parallel_for(waiting_, threads_, [this](std::size_t number) {
      Slot& slot = slots_[number];
      format_(std::exchange(slot.part, {}), slot.text);
      compress(slot);
    });
    for (std::size_t number = 0; number < waiting_; ++number) write(slots_[number]);
    waiting_ = 0;
  }

 private:
  // Aligned, since threads update their buffers' sizes for every entry.
  struct alignas(128) Slot {
    ExportPart part;
    TextBuffer text;
    TextBuffer gzipped;
  };

  void compress(Slot& slot) const {
    if (gzip_) append_gzip_member(slot.text.text(), slot.gzipped);
  }

  void write(Slot& slot) {
    const std::string_view bytes = (gzip_ ? slot.gzipped : slot.text).text();
    file_.write_at(offset_, std::as_bytes(std::span(bytes)));
    offset_ += bytes.size();
    slot.text.clear();
    slot.gzipped.clear();
  }

  const File& file_;
  const PartFormatter& format_;
  int threads_;
  bool gzip_;
  std::vector<Slot> slots_;
  std::size_t waiting_ = 0;
  std::uint64_t offset_ = 0;
};

}  // namespace

void export_text(const ExportJob& job, const ExportSource& source, const std::vector<Field>& others,
                 std::string_view head, const PartFormatter& format) {
  TextExport output(job, format);
  output.write_head(head);
  source.for_each_part(others, [&](ExportPart part) { output.add(std::move(part)); });
  output.flush();
}

}  // namespace spmap::detail
