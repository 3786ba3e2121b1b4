# Each folder of Python tests has a process of its own, since the frameworks do not mix.
pytest_environment = environment({
  'MALLOC_PERTURB_': '0',  # Meson's default would fill every array that a framework allocates.
  'PYTHONPATH': meson.project_build_root() / 'python',
  # The frameworks are imported many times, and take three times as long without bytecode.
  'PYTHONDONTWRITEBYTECODE': '',
  'SPMAP_BUILD_DIR': meson.project_build_root(),
})
pytest_environment.prepend('PATH', import('fs').parent(py.full_path()))

test_folders = run_command('sh', '-c',
  'cd ../.. && find tests -name "test_*.py" -printf "%h\\n" | sort -u',
  check: true,
)
foreach folder : test_folders.stdout().strip().split('\n')
  name = folder.replace('tests/', '').underscorify()
  test(name, py,
    args: ['-m', 'pytest', '-q', '--junitxml', meson.project_build_root() / name + '.xml', folder],
    workdir: meson.project_source_root(),
    env: pytest_environment,
    depends: [linked_package, spmap_exe, example_programs],
    suite: 'python',
    # The slowest start first, so that the others fill the gaps at the end.
    priority: folder.endswith('install') ? 3 : 2,
    timeout: 900,
  )
endforeach
