# The image in which cibuildwheel builds: the system on which spmap is tested, with the packages of
# scripts/packages.sh. docs/building.md has the commands.
FROM debian:12
COPY scripts/packages.sh /packages.sh
RUN bash -c 'source /packages.sh && require_packages build wheel'

# cibuildwheel looks for each Python where the manylinux images have it, and runs its own small
# scripts with the one that they call cp39.
RUN python3 -m venv /opt/python/cp311-cp311 \
 && /opt/python/cp311-cp311/bin/pip install auditwheel build patchelf \
 && ln -s cp311-cp311 /opt/python/cp39-cp39
