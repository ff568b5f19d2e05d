#!/bin/bash
# Runs the command, the C and C++ hosts and the pinned hosts on the AArch64 tarball, under QEMU.
set -euo pipefail
tarball=${1:?usage: arm_hosts.sh TARBALL}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar --extract --file "$tarball" --directory "$work" --strip-components 1
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu CUTDECK_LIBRARY=$work/lib/libcutdeck.so CUTDECK_TEST_SHORT=1

# run SOURCE OPTION...
run() {
    echo "$1"
    packaging/zig "$([[ $1 = *.c ]] && echo cc || echo c++)" -target aarch64-linux-gnu.2.34 -O1 "$@" -o "$work/host"
    qemu-aarch64-static "$work/host" ${argument:+"$argument"}
}

qemu-aarch64-static "$work/bin/cutdeck" --version
for source in tests/ffi/*.c tests/ffi/*.cpp; do run "$source" -I"$work/include" -Itests/ffi; done
for source in tests/pinned/*/host.c; do
    make --silent "target/$(dirname "${source#tests/}")/host"
    argument=$CUTDECK_LIBRARY run "$source" -I"target/$(dirname "${source#tests/}")"
done
