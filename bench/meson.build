benchmark_dep = dependency('benchmark', required: get_option('benchmarks'), include_type: 'system')
if not benchmark_dep.found()
  subdir_done()
endif

# Built by bench/run, or with everything else if -Dbenchmarks=enabled.
bench_by_default = get_option('benchmarks').enabled()
bench_deps = [spmap_dep, fmt_dep, benchmark_dep, uring_dep]

bench_support_lib = static_library('bench_support',
  files('cold.cpp', 'cold_disk.cpp', 'generate.cpp', 'harness.cpp', 'loader_epoch.cpp', 'workload.cpp'),
  dependencies: bench_deps,
  build_by_default: bench_by_default,
)

executable('spmap_bench',
  files(
    'cold_direct_rows.cpp',
    'cold_rows.cpp',
    'epoch.cpp',
    'gather_rows.cpp',
    'loader_rows.cpp',
    'main.cpp',
    'memory_rows.cpp',
    'sample_rows.cpp',
    'shuffle_quality.cpp',
  ),
  link_with: bench_support_lib,
  dependencies: bench_deps,
  build_by_default: bench_by_default,
)

executable('spmap_memory_task', 'memory_task.cpp',
  link_with: bench_support_lib,
  dependencies: [bench_deps, spmap_convert_dep],
  build_by_default: bench_by_default,
)

executable('larger_than_ram', 'larger_than_ram.cpp',
  link_with: bench_support_lib,
  dependencies: bench_deps,
  build_by_default: bench_by_default,
)
