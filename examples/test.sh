#!/usr/bin/env bash
# Checks the C examples against coreutils, on clean, awkward and large input.
set -euo pipefail
export LC_ALL=C
bin=$PWD/target/examples
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/shuffle"
export TMPDIR=$work/shuffle

find src -name '*.rs' | sort | xargs cat >"$work/clean"
{ printf '\xef\xbb\xbf'; sed 's/$/\r/' "$work/clean"; } >"$work/windows"
{ seq 1500000 | awk '{ print $1 * 7919 % 400009 }'; head -c 3000000 /dev/zero | tr '\0' x; echo; } >"$work/large"
: >"$work/empty"

words() { tr -s ' \t\n\v\f\r' '\n' <"$1" | awk 'length { n[$0]++ } END { for (w in n) print n[w] "\t" w }' | sort -t$'\t' -k1,1nr -k2; }

for pair in clean:clean windows:clean large:large empty:empty; do
    input=$work/${pair%:*} model=$work/${pair#*:}
    "$bin/wordcount" -o "$work/counts" "$input" >/dev/null
    words "$model" | cmp - "$work/counts"
    "$bin/sort" -m 32m "$input" | cmp - <(sort "$model")
done

if "$bin/wordcount" "$work/clean" "$work/absent" 2>"$work/message"; then exit 1; fi
grep -q "absent: No such file" "$work/message"

# The README's program, built by the README's command.
sed -n '/^```c$/,/^```$/{/```/!p}' README.md >"$work/count.c"
build=$(grep '^cc count.c' README.md)
ln -s "$PWD/include" "$PWD/target" "$work"
(cd "$work" && cc -fsyntax-only -Wall -Wextra -Werror -Iinclude count.c && eval "$build") | cmp - <(printf '3: 1\n7: 3\n9: 1\n')

rmdir "$work/shuffle" # fails if a shuffle left anything
echo "ok the word count, sort and README examples"
