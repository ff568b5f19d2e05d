#!/usr/bin/env bash
# Fails unless each function in the table of cutdeck.h has a C++ wrapper, and a test of what a panic in it does.
set -euo pipefail
functions=$(sed -nE '/^struct cutdeck_api \{/,/^\};/s/^[^(]*\(\*([a-z0-9_]+)\)\(.*/\1/p' include/cutdeck.h)
[ -n "$functions" ]
wrappers=$(sed 's://.*::' include/*.hpp)
panics=$(grep -E 'PANICS\(|METRICS_PANIC\(|SURVIVES\(' tests/ffi/faults/panic.c)

status=0
for name in $functions; do
    if ! grep -qE "(api\(\)\.|&cutdeck_api::)$name\b" <<<"$wrappers"; then
        echo "wrap cutdeck_$name in include/cutdeck.hpp" >&2
        status=1
    fi
    # cutdeck_version returns a constant, and cannot panic.
    if [ "$name" != version ] && ! grep -qE "(, |api->)$name[,()]" <<<"$panics"; then
        echo "make cutdeck_$name panic in tests/ffi/faults/panic.c" >&2
        status=1
    fi
done
exit $status
