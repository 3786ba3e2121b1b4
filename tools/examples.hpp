#pragma once

// The ends of the --help pages.

namespace spmap::cli {

inline constexpr const char* kMainExamples = R"(Examples:
  spmap convert train.libsvm train.spmap
  spmap inspect train.spmap --spy
  spmap verify s3://bucket/train
  spmap convert --help

With the Python package and its extra spmap[remote], a path may be any fsspec
URL, except for clean. Credentials come from fsspec's own configuration.

Exit status: 0 fine, 1 bad data or I/O, 2 bad usage.)";

inline constexpr const char* kConvertExamples = R"(Examples:
  spmap convert train.libsvm.gz train.spmap
  spmap convert test.libsvm test.spmap --like train.spmap
  spmap convert images.txt images.spmap --shape 3,31,31 --dtype float32
  spmap convert table.csv table.spmap --label species
  spmap convert part-*.libsvm dataset --shard-size 200MB --pack
  spmap convert a.h5ad b.h5ad both.spmap --align union --source-field study
  spmap convert 's3://bucket/raw/*.libsvm.gz' s3://bucket/train --shard-size 1GB
  generate | spmap convert - dataset --append
  spmap convert train.spmap train.mtx)";

inline constexpr const char* kUpdateExamples = R"(Examples:
  spmap update dataset --field embedding=embedding.npy --drop old_label
  spmap update dataset --fields labels.spmap --column-data x=genes.spmap
  spmap update train.spmap --attrs '{"version": 2, "draft": null}')";

inline constexpr const char* kInspectExamples = R"(Examples:
  spmap inspect train.spmap
  spmap inspect dataset --json --stats
  spmap inspect s3://bucket/train
  spmap inspect 'part-*.spmap' --spy --plot pattern.svg)";

inline constexpr const char* kHeadExamples = R"(Examples:
  spmap head train.spmap
  spmap head train.spmap --rows 10:20
  spmap head dataset --rows -1 --max-values 0)";

inline constexpr const char* kVerifyExamples = R"(Examples:
  spmap verify train.spmap test.spmap
  spmap verify dataset)";

inline constexpr const char* kBenchExamples = R"(Examples:
  spmap bench train.spmap
  spmap bench dataset --cold --io pread --batch-size 256 --threads 2)";

inline constexpr const char* kCleanExamples = R"(Examples:
  spmap clean dataset)";

}  // namespace spmap::cli
