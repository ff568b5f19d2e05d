#!/usr/bin/env bash
# Checks the header with C and C++ compilers, and the shared library's exports and dynamic section.
set -euo pipefail
library=$1
header=include/cutdeck.h
strict=(-Wall -Wextra -Werror -pedantic -fsyntax-only)

"${CC:-cc}" -x c -std=c99 "${strict[@]}" $header
"${CXX:-c++}" -x c++ -std=c++17 "${strict[@]}" $header

declared=$(sed -nE 's/^[a-z][a-z0-9_ ]* \*?(cutdeck_[a-z0-9_]+)\(.*/\1/p' $header | sort)
diff -u --label "functions in $header" <(echo "$declared") \
    --label "exports of $library" <(nm -D --defined-only "$library" | awk '{print $3}' | sort)
diff -u --label "functions in $header" <(grep -vx cutdeck_get_api <<<"$declared") \
    --label "its function table" <(sed -nE '/^struct cutdeck_api \{/,/^\};/s/^[^(]*\(\*([a-z0-9_]+)\)\(.*/cutdeck_\1/p' $header | sort)

dynamic=$(readelf -d "$library")
for wanted in 'soname: \[libcutdeck\.so\.1\]' 'Flags:.* NODELETE'; do
    grep -q "$wanted" <<<"$dynamic" || { echo "$library lacks $wanted" >&2; exit 1; }
done
if grep NEEDED <<<"$dynamic" | grep -vE '\[(lib(c|m|dl|pthread|gcc_s)\.|ld-linux)'; then
    echo "$library needs more than the C runtime" >&2
    exit 1
fi
echo "ok header and exports"
