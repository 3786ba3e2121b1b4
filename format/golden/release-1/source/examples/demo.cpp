// Streams samples into a file in the current folder, reopens it, reads shuffled epochs, and
// removes it.
//
//   demo        200,000 generated [3, 31, 31] images with labels
//   demo FILE   the samples of an spmap file or dataset

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <random>
#include <spmap/spmap.hpp>

namespace {

constexpr std::int64_t kImages = 200'000;
constexpr std::int64_t kImagesPerBatch = 1000;
constexpr std::int32_t kPixels = 3 * 31 * 31;

template <class Action>
double seconds_of(Action&& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Images in which about one pixel in fifty is lit.
spmap::Batch generate_images(std::mt19937& random) {
  std::uniform_int_distribution<std::int32_t> gap(1, 100);
  std::uniform_real_distribution<float> brightness(0.01F, 1.0F);
  std::vector<std::int32_t> indptr{0};
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  std::vector<std::int32_t> labels;
  for (std::int64_t image = 0; image < kImagesPerBatch; ++image) {
    for (std::int32_t pixel = gap(random) - 1; pixel < kPixels; pixel += gap(random)) {
      indices.push_back(pixel);
      values.push_back(brightness(random));
    }
    indptr.push_back(static_cast<std::int32_t>(indices.size()));
    labels.push_back(gap(random) % 10);
  }
  return {{"x", spmap::Tensor::csr({kImagesPerBatch, 3, 31, 31}, std::move(indptr),
                                   std::move(indices), std::move(values))},
          {"y", spmap::Tensor::dense({kImagesPerBatch}, std::move(labels))}};
}

void write_images(const std::filesystem::path& path) {
  std::mt19937 random(0);
  spmap::Writer writer(path);
  while (writer.samples() < kImages) writer.extend(generate_images(random));
  writer.finish();
}

void write_copy(const std::filesystem::path& path, const spmap::Dataset& source) {
  spmap::Writer writer(path, {.schema = source.schema()});
  for (const spmap::Batch& batch : spmap::Loader(source, {.batch_size = 512})) writer.extend(batch);
  writer.finish();
}

void describe(const spmap::Field& field) {
  std::string shape;
  double dense_bytes = static_cast<double>(spmap::size_of(field.dtype()));
  for (const std::int64_t size : field.shape()) {
    shape += (shape.empty() ? "" : ", ") + (size == spmap::kAnySize ? "*" : std::to_string(size));
    dense_bytes *= static_cast<double>(size);
  }
  std::string name = field.name();
  std::ranges::replace_if(
      name, [](char c) { return c < ' ' || c > '~'; }, '?');
  std::printf("  %s: %s %s [%s], %" PRId64 " entries, %.2f MB", name.c_str(),
              std::string(name_of(field.kind())).c_str(),
              std::string(name_of(field.dtype())).c_str(), shape.c_str(), field.nnz(),
              static_cast<double>(field.size_bytes()) / 1e6);
  if (field.kind() == spmap::FieldKind::sparse) std::printf(" (dense: %.2f MB)", dense_bytes / 1e6);
  std::printf("\n");
}

void read_epochs(const std::filesystem::path& path) {
  std::optional<spmap::Dataset> data;
  const double open_seconds = seconds_of([&] { data = spmap::open(path); });
  std::printf("Reopened it in %.0f microseconds\n", open_seconds * 1e6);
  for (const spmap::Field& field : data->fields()) describe(field);

  spmap::Loader loader(*data, {.batch_size = 512, .shuffle = spmap::Shuffle::full});
  for (const char* epoch : {"first epoch, verifying checksums", "second epoch"}) {
    std::int64_t samples = 0;
    const double seconds = seconds_of([&] {
      for (const spmap::Batch& batch : loader) samples += batch.samples();
    });
    std::printf("Read %" PRId64 " samples in shuffled batches of 512 in %.1f ms: %.2f M/s (%s)\n",
                samples, seconds * 1e3, static_cast<double>(samples) / seconds / 1e6, epoch);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) {
    std::fprintf(stderr, "usage: demo [FILE.spmap]\n");
    return 2;
  }
  const std::filesystem::path path = "demo-" + std::to_string(getpid()) + ".spmap";
  int status = 0;
  try {
    const double seconds = seconds_of(
        [&] { argc == 2 ? write_copy(path, spmap::open(argv[1])) : write_images(path); });
    std::printf("%s and streamed them into a file of %.2f MB in %.2f s\n",
                argc == 2 ? "Read the samples" : "Generated the samples",
                static_cast<double>(std::filesystem::file_size(path)) / 1e6, seconds);
    read_epochs(path);
  } catch (const spmap::Error& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    status = 1;
  }
  std::filesystem::remove(path);
  return status;
}
