# Each folder of Python tests has a process of its own, since the frameworks do not mix.
pytest_environment = environment({
  'PYTHONPATH': meson.project_build_root() / 'python',
  # The frameworks are imported many times, and take three times as long without bytecode.
  'PYTHONDONTWRITEBYTECODE': '',
  'SPMAP_BUILD_DIR': meson.project_build_root(),
})
pytest_environment.prepend('PATH', import('fs').parent(py.full_path()))

foreach folder : [
  'python/install',
  'install',
  'python/tensorflow',
  'python/torch',
  'python/keras_jax',
  'python/keras_torch',
  'python/core',
  'python/formats',
  'python/dask',
  'python/sklearn',
  'python/spec',
  'manual',
]
  name = folder.underscorify()
  report = meson.project_build_root() / 'meson-logs' / name + '.pytest.xml'
  test(name, py,
    args: ['-m', 'pytest', '-q', '--junitxml', report, 'tests' / folder],
    workdir: meson.project_source_root(),
    env: pytest_environment,
    depends: [linked_package, spmap_exe],
    suite: 'python',
    priority: 2,  # They are the slowest, so the others fill the gaps at the end.
    timeout: 1800,
  )
endforeach
