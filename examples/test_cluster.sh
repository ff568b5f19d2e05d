#!/usr/bin/env bash
# Checks the cluster example's sums against awk, with and without push-merge and a killed worker.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TMPDIR=$work/shuffle
awk 'BEGIN { for (n = 0; n < 1200000; n++) sum[n % 8] += n; for (p = 0; p < 8; p++) printf "%d\t%.0f\n", p, sum[p] }' >"$work/sums"

for flags in "" -p -k -pk; do
    mkdir "$TMPDIR"
    target/examples/cluster $flags 2>"$work/messages" | cmp - "$work/sums" || { cat "$work/messages" >&2; exit 1; }
    if [[ $flags == *k ]]; then
        grep -q "lost 4 map outputs" "$work/messages"
        rm -r "$TMPDIR" # a killed merger leaves its blocks until their lease runs out
    else
        [ ! -s "$work/messages" ]
        rmdir "$TMPDIR" # fails if the shuffle left anything
    fi
done
echo "ok the cluster example"
